/* The program's own physical handles, released and made again. */
#include "conformance/conformance.h"

static const CUmemAllocationProp on_device = {
    .type = CU_MEM_ALLOCATION_TYPE_PINNED,
    .location = {.type = CU_MEM_LOCATION_TYPE_DEVICE, .id = 0}};

static CUmemGenericAllocationHandle create(void)
{
    CUmemGenericAllocationHandle handle = 0;
    VP_CHECK(cuMemCreate(&handle, LARGE, &on_device, 0));
    return handle;
}

static CUdeviceptr map(CUmemGenericAllocationHandle handle)
{
    CUdeviceptr address = 0;
    CUmemAccessDesc access = {on_device.location, CU_MEM_ACCESS_FLAGS_PROT_READWRITE};
    VP_CHECK(cuMemAddressReserve(&address, LARGE, 0, 0, 0));
    VP_CHECK(cuMemMap(address, LARGE, 0, handle, 0));
    VP_CHECK(cuMemSetAccess(address, LARGE, &access, 1));
    return address;
}

CASE(handles_made_after_a_release_are_zero)
{
    use_device(0);
    for (int round = 0; round < 4; round++) {
        CUmemGenericAllocationHandle handle = create();
        CUdeviceptr address = map(handle);
        say_whether("it is zero", !vp_word_at(address) && !vp_word_at(address + LARGE - 4));
        VP_CHECK(cuMemsetD32(address, MARK, LARGE / 4));
        VP_CHECK(cuCtxSynchronize());
        if (round % 2)
            VP_CHECK(cuMemRelease(handle));
        VP_CHECK(cuMemUnmap(address, LARGE));
        if (round % 2 == 0)
            VP_CHECK(cuMemRelease(handle));
    }
}

CASE(a_released_handle_lasts_while_it_is_mapped)
{
    use_device(0);
    CUmemGenericAllocationHandle handle = create(), again = 0;
    CUdeviceptr address = map(handle);
    VP_CHECK(cuMemsetD32(address, MARK, LARGE / 4));
    VP_CHECK(cuCtxSynchronize());
    VP_CHECK(cuMemRelease(handle));
    say_whether("another is zero", !vp_word_at(map(create())));
    say_whether("the first has its data", vp_word_at(address) == MARK);
    SHOW(cuMemRetainAllocationHandle(&again, (void *)address));
    SHOW(cuMemUnmap(address, LARGE));
    say_whether("its reference keeps the data", vp_word_at(map(again)) == MARK);
}

CASE(a_handle_is_made_beside_a_running_kernel)
{
    struct gate gate;
    use_device(0);
    CUstream stream = new_stream();
    VP_CHECK(cuMemRelease(create()));
    gate_close(&gate, stream, EXPECT_NO_WAIT);
    CUmemGenericAllocationHandle handle = create();
    gate_open(&gate, "cuMemCreate");
    VP_CHECK(cuMemRelease(handle));
}
