#include "sim/fixture.h"

#include <unistd.h>

#define SIZE (4 * VP_MIB)
#define READ_WRITE CU_MEM_ACCESS_FLAGS_PROT_READWRITE

START_TEST(memory_lives_until_the_last_mapping_and_reference_go)
{
    vp_use_device(0);
    CUmemGenericAllocationHandle handle = create(SIZE, 0), retained = 0;
    CUdeviceptr first = map(handle, SIZE), alias = map(handle, SIZE);
    allow(first, SIZE, 0, READ_WRITE);
    allow(alias, SIZE, 0, READ_WRITE);
    OK(kernel_writes(first + 8));
    OK(cuMemRelease(handle));
    FAILS(INVALID_VALUE, cuMemRelease(handle));
    ck_assert(counted(0).owned_bytes == SIZE && counted(0).mapped_bytes == 2 * SIZE);

    OK(cuMemUnmap(first, SIZE));
    OK(cuDevicePrimaryCtxReset(0));
    vp_use_device(0);
    ck_assert_uint_eq(vp_word_at(alias + 8), MARK);
    OK(cuMemRetainAllocationHandle(&retained, (void *)(alias + 100)));
    ck_assert_uint_eq(retained, handle);
    OK(cuMemUnmap(alias, SIZE));
    ck_assert(counted(0).owned_bytes == SIZE && counted(0).mapped_bytes == 0);
    OK(cuMemRelease(retained));
    ck_assert_uint_eq(counted(0).owned_bytes, 0);
    ck_assert_uint_eq(create(2 * SIZE, 1), handle);
}
END_TEST

START_TEST(sizes_and_ranges_are_checked)
{
    vp_use_device(0);
    CUmemAllocationProp properties = on_device(0);
    CUmemGenericAllocationHandle handle = create(SIZE, 0), other = 0;
    CUdeviceptr base = 0;
    FAILS(INVALID_VALUE, cuMemCreate(&other, VP_MIB, &properties, 0));
    FAILS(INVALID_VALUE, cuMemRetainAllocationHandle(&other, (void *)vp_alloc(SIZE)));
    OK(cuMemAddressReserve(&base, 3 * SIZE, VP_GIB, 0, 0));
    ck_assert_uint_eq(base % VP_GIB, 0);
    FAILS(INVALID_VALUE, cuMemMap(base + VP_MIB, SIZE, 0, handle, 0));
    FAILS(INVALID_VALUE, cuMemMap(base + 3 * SIZE - SIZE / 2, SIZE, 0, handle, 0));
    FAILS(NOT_SUPPORTED, cuMemMap(base, SIZE / 2, SIZE / 2, handle, 0));
    OK(cuMemMap(base, SIZE, 0, handle, 0));
    OK(cuMemMap(base + SIZE, SIZE, 0, handle, 0));
    FAILS(INVALID_VALUE, cuMemMap(base, SIZE, 0, handle, 0));
    FAILS(INVALID_VALUE, cuMemFree(base));
    FAILS(INVALID_VALUE, cuMemAddressFree(base, 3 * SIZE));
    FAILS(INVALID_VALUE, cuMemUnmap(base, SIZE + SIZE / 2));
    FAILS(INVALID_VALUE, cuMemUnmap(base, 3 * SIZE));
    OK(cuMemUnmap(base, 2 * SIZE));
    OK(cuMemAddressFree(base, 3 * SIZE));
}
END_TEST

enum {
    NO_RIGHTS,
    READ_ONLY,
    OTHER_DEVICE,
    MAPPED_AGAIN,
    LACKS
};

START_TEST(access_rights_are_enforced)
{
    CUcontext owner = vp_use_device(0);
    CUmemGenericAllocationHandle handle = create(SIZE, 0);
    CUdeviceptr base = map(handle, SIZE);
    if (_i != NO_RIGHTS)
        allow(base, SIZE, 0, _i == READ_ONLY ? CU_MEM_ACCESS_FLAGS_PROT_READ : READ_WRITE);
    if (_i == OTHER_DEVICE) {
        vp_use_device(1);
        OK(cuCtxEnablePeerAccess(owner, 0));
    } else if (_i == MAPPED_AGAIN) {
        OK(cuMemUnmap(base, SIZE));
        OK(cuMemMap(base, SIZE, 0, handle, 0));
    }
    FAILS(ILLEGAL_ADDRESS, kernel_writes(base));
}
END_TEST

START_TEST(unmap_does_not_wait)
{
    vp_use_device(0);
    CUdeviceptr base = map(create(SIZE, 0), SIZE);
    allow(base, SIZE, 0, READ_WRITE);
    atomic_uint *gate = gate_close(NULL);
    OK(cuMemsetD8Async(base, 1, SIZE, NULL));
    OK(cuMemUnmap(base, SIZE));
    gate_open(gate);
    FAILS(ILLEGAL_ADDRESS, cuCtxSynchronize());
}
END_TEST

START_TEST(mappings_side_by_side_are_one_range)
{
    vp_use_device(0);
    CUdeviceptr base = 0;
    OK(cuMemAddressReserve(&base, 3 * SIZE, 0, 0, 0));
    OK(cuMemMap(base, SIZE, 0, create(SIZE, 0), 0));
    OK(cuMemMap(base + SIZE, SIZE, 0, create(SIZE, 0), 0));
    allow(base, 2 * SIZE, 0, READ_WRITE);
    OK(cuMemcpyHtoD(base + SIZE - 4, (uint32_t[]){1, 2}, 8));
    ck_assert_uint_eq(vp_word_at(base + SIZE), 2);
    FAILS(INVALID_VALUE, cuMemsetD8(base, 0, 2 * SIZE + 1));

    size_t size = 0;
    CUcontext context = (CUcontext)1;
    OK(cuPointerGetAttribute(&size, CU_POINTER_ATTRIBUTE_RANGE_SIZE, base + SIZE));
    OK(cuPointerGetAttribute(&context, CU_POINTER_ATTRIBUTE_CONTEXT, base));
    ck_assert(size == 3 * SIZE && !context);
    FAILS(NOT_SUPPORTED, cuPointerSetAttribute(&(int){1}, CU_POINTER_ATTRIBUTE_SYNC_MEMOPS, base));
}
END_TEST

START_TEST(host_memory_needs_no_context_and_is_no_devices)
{
    OK(cuInit(0));
    CUmemGenericAllocationHandle handle = 0;
    CUmemAllocationProp properties = on_device(0);
    properties.location.type = CU_MEM_LOCATION_TYPE_HOST_NUMA_CURRENT;
    FAILS(INVALID_VALUE, cuMemCreate(&handle, SIZE, &properties, 0));
    properties.location.type = CU_MEM_LOCATION_TYPE_HOST;
    FAILS(INVALID_VALUE, cuMemCreate(&handle, SIZE, &properties, 0));
    properties.requestedHandleTypes = CU_MEM_HANDLE_TYPE_NONE;
    OK(cuMemCreate(&handle, SIZE, &properties, 0));
    CUdeviceptr base = map(handle, SIZE);
    allow(base, SIZE, 0, READ_WRITE);
    vp_use_device(0);
    OK(kernel_writes(base));
    ck_assert_uint_eq(vp_word_at(base), MARK);
    ck_assert(counted(0).owned_bytes == 0 && counted(0).mapped_bytes == 0);
}
END_TEST

START_TEST(an_export_keeps_the_bytes)
{
    if (_i)
        share_machine();
    vp_use_device(0);
    size_t empty = free_bytes();
    CUmemGenericAllocationHandle handle = create(SIZE, 0);
    CUdeviceptr base = map(handle, SIZE);
    allow(base, SIZE, 0, READ_WRITE);
    OK(cuMemsetD32(base, MARK, SIZE / 4));
    int file = -1;
    OK(cuMemExportToShareableHandle(&file, handle, CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR, 0));
    OK(cuMemsetD8(base + 4, 0, SIZE - 8));
    OK(cuCtxSynchronize());
    OK(cuMemUnmap(base, SIZE));
    OK(cuMemRelease(handle));
    ck_assert_uint_eq(empty - free_bytes(), _i ? SIZE : 0);

    OK(cuMemImportFromShareableHandle(&handle, (void *)(intptr_t)file,
                                      CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR));
    close(file);
    base = map(handle, SIZE);
    allow(base, SIZE, 0, READ_WRITE);
    ck_assert(vp_word_at(base) == MARK && vp_word_at(base + SIZE - 4) == MARK);
    ck_assert(vp_word_at(base + 4) == 0 && vp_word_at(base + SIZE / 2) == 0);
    ck_assert(counted(0).owned_bytes == 0 && counted(0).imported_bytes == SIZE);
    OK(cuMemRelease(handle));
    ck_assert_uint_eq(empty - free_bytes(), _i ? SIZE : 0);
    OK(cuMemUnmap(base, SIZE));
    ck_assert_uint_eq(free_bytes(), empty);
}
END_TEST

START_TEST(a_locality_domain_is_memory_of_its_device)
{
    set("VPSIM_DRIVER_VERSION", _i ? "13040" : "13030");
    vp_use_device(0);
    CUmemAllocationProp properties = on_device(0);
    properties.location = (CUmemLocation){.type = 6, .id = 1 | 1 << 8}; /* device 1, domain 1 */
    CUmemGenericAllocationHandle handle = 0;
    ck_assert_int_eq(cuMemCreate(&handle, 2 * VP_MIB, &properties, 0),
                     _i ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE);
    if (!_i)
        return;
    CUmemoryPool pool = NULL;
    CUdeviceptr block = 0;
    int domain = -1;
    OK(cuMemGetDefaultMemPool(&pool, &properties.location, CU_MEM_ALLOCATION_TYPE_PINNED));
    OK(cuMemAllocFromPoolAsync(&block, 512, pool, NULL));
    OK(cuPointerGetAttribute(&domain, 22, block));
    ck_assert(domain == 1 && counted(1).owned_bytes == 34 * VP_MIB && !counted(0).owned_bytes);
    FAILS(INVALID_VALUE,
          cuMemGetDefaultMemPool(&pool, &properties.location, CU_MEM_ALLOCATION_TYPE_MANAGED));
    properties.location.id = 1 | 2 << 8;
    FAILS(INVALID_VALUE, cuMemCreate(&handle, 2 * VP_MIB, &properties, 0));
}
END_TEST

void vp_test_add(TCase *tests)
{
    add_fixture(tests);
    tcase_add_loop_test(tests, a_locality_domain_is_memory_of_its_device, 0, 2);
    tcase_add_test(tests, memory_lives_until_the_last_mapping_and_reference_go);
    tcase_add_test(tests, sizes_and_ranges_are_checked);
    tcase_add_loop_test(tests, access_rights_are_enforced, 0, LACKS);
    tcase_add_test(tests, unmap_does_not_wait);
    tcase_add_test(tests, mappings_side_by_side_are_one_range);
    tcase_add_test(tests, host_memory_needs_no_context_and_is_no_devices);
    tcase_add_loop_test(tests, an_export_keeps_the_bytes, 0, 2);
}
