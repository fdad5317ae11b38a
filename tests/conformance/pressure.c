/* Idle memory costs the program neither room nor a wait. */
#include "conformance/conformance.h"

#define CHUNK (32 * MIB)

CASE(freed_memory_counts_as_free)
{
    use_device(0);
    leave_idle(LARGE); /* whatever is set up lazily */
    size_t before = free_memory();
    CUdeviceptr block = vp_alloc(4 * CHUNK);
    printf("%zu MiB taken\n", (before - free_memory()) / MIB);
    VP_CHECK(cuMemFree(block));
    printf("%zu MiB taken\n", (before - free_memory()) / MIB);
}

static void take_all_memory(void)
{
    CUdeviceptr filler;
    for (size_t size = 1024 * MIB; size >= MIB / 4; size /= 2) {
        while (cuMemAlloc(&filler, size) == CUDA_SUCCESS)
            ;
    }
}

/* The card is full, but for 7 chunks that have just been freed. */
static void fill_card(void)
{
    CUdeviceptr chunks[7];
    for (size_t index = 0; index < COUNT(chunks); index++)
        chunks[index] = vp_alloc(CHUNK);
    take_all_memory();
    for (size_t index = 0; index < COUNT(chunks); index++)
        VP_CHECK(cuMemFree(chunks[index]));
}

#define ON_A_FULL_CARD(name, call)                                                                 \
    CASE(name)                                                                                     \
    {                                                                                              \
        use_device(0);                                                                             \
        fill_card();                                                                               \
        show("the call", call);                                                                    \
    }

#define WANTED (4 * CHUNK)
#define OUT(type) (&(type){0})

static const CUmemAllocationProp on_device = {
    .type = CU_MEM_ALLOCATION_TYPE_PINNED,
    .location = {.type = CU_MEM_LOCATION_TYPE_DEVICE, .id = 0}};
static const CUDA_ARRAY_DESCRIPTOR image = {8192, WANTED / 8192 / 4, CU_AD_FORMAT_FLOAT, 1};

/* clang-format off */
ON_A_FULL_CARD(room_for_a_block, cuMemAlloc(OUT(CUdeviceptr), WANTED))
ON_A_FULL_CARD(room_for_a_pitched_block,
               cuMemAllocPitch(OUT(CUdeviceptr), OUT(size_t), 8192, WANTED / 8192, 4))
ON_A_FULL_CARD(room_for_a_handle,
               cuMemCreate(OUT(CUmemGenericAllocationHandle), WANTED, &on_device, 0))
ON_A_FULL_CARD(room_for_a_stream_ordered_block, cuMemAllocAsync(OUT(CUdeviceptr), WANTED, NULL))
ON_A_FULL_CARD(room_for_an_array, cuArrayCreate(OUT(CUarray), &image))
ON_A_FULL_CARD(no_room_for_too_much, cuMemAlloc(OUT(CUdeviceptr), 2 * WANTED))
/* clang-format on */

CASE(room_for_code)
{
    use_device(0);
    CUfunction spin = vp_lazy_kernel("vp_spin");
    fill_card();
    show("the launch", VP_LAUNCH(spin, NULL, 1000));
    SHOW(cuCtxSynchronize());
}

CASE(room_for_a_function)
{
    CUmodule module = NULL;
    use_device(0);
    VP_CHECK(cuModuleLoadData(&module, vp_kernels_ptx));
    fill_card();
    show("the lookup", cuModuleGetFunction(OUT(CUfunction), module, "vp_spin"));
}

CASE(launch_can_be_repeated_after_a_free)
{
    use_device(0);
    CUfunction spin = vp_lazy_kernel("vp_spin");
    CUdeviceptr block = vp_alloc(7 * CHUNK);
    take_all_memory();
    show("on a full card", VP_LAUNCH(spin, NULL, 1000));
    VP_CHECK(cuMemFree(block));
    show("after a free", VP_LAUNCH(spin, NULL, 1000));
    SHOW(cuCtxSynchronize());
}

CASE(room_for_a_context)
{
    CUcontext primary = NULL;
    create_context(0);
    fill_card();
    SHOW(cuDevicePrimaryCtxRetain(&primary, 0));
}

CASE(room_during_a_relaxed_capture)
{
    use_device(0);
    CUstream stream = new_stream();
    fill_card();
    VP_CHECK(cuStreamBeginCapture(stream, CU_STREAM_CAPTURE_MODE_RELAXED));
    SHOW(cuMemAlloc(OUT(CUdeviceptr), WANTED));
    SHOW(cuStreamEndCapture(stream, OUT(CUgraph)));
}

CASE(stream_ordered_room_during_a_capture)
{
    use_device(0);
    CUstream stream = new_stream();
    fill_card();
    VP_CHECK(cuStreamBeginCapture(stream, CU_STREAM_CAPTURE_MODE_RELAXED));
    SHOW(cuMemAllocAsync(OUT(CUdeviceptr), WANTED, new_stream()));
    SHOW(cuStreamEndCapture(stream, OUT(CUgraph)));
}

static void allocate_late(void)
{
    SHOW(cuMemAlloc(OUT(CUdeviceptr), WANTED));
}

CASE(room_during_exit)
{
    VP_CHECK(cuInit(0));
    atexit(allocate_late);
    use_device(0);
    fill_card();
}

CASE(room_after_another_device_has_failed)
{
    CUcontext healthy = use_device(1);
    fill_card();
    use_device(0);
    VP_CHECK(VP_LAUNCH(vp_kernel("vp_fill"), NULL, 4096, 1));
    SHOW(cuCtxSynchronize());
    VP_CHECK(cuCtxSetCurrent(healthy));
    SHOW(cuMemAlloc(OUT(CUdeviceptr), WANTED));
}

CASE(hopeless_request_fails_without_a_wait)
{
    struct gate gate;
    use_device(0);
    size_t too_much = 2 * free_memory();
    leave_idle(LARGE);
    gate_close(&gate, new_stream(), EXPECT_NO_WAIT);
    SHOW(cuMemAlloc(OUT(CUdeviceptr), too_much));
    SHOW(cuMemAllocAsync(OUT(CUdeviceptr), too_much, new_stream()));
    gate_open(&gate, "a request");
}

CASE(lack_of_memory_waits_for_no_other_device)
{
    struct gate gate;
    CUcontext full = use_device(1);
    take_all_memory();
    use_device(0);
    leave_idle(LARGE);
    gate_close(&gate, new_stream(), EXPECT_NO_WAIT);
    VP_CHECK(cuCtxSetCurrent(full));
    SHOW(cuArrayCreate(OUT(CUarray), &image));
    gate_open(&gate, "the request");
}

/* More than a pool may keep beside a block of 10 chunks: the second round earns it the room. */
static void leave_much_idle(void)
{
    CUdeviceptr chunks[14];
    for (int round = 0; round < 2; round++) {
        for (size_t index = 0; index < COUNT(chunks); index++)
            chunks[index] = vp_alloc(CHUNK);
        for (size_t index = 0; index < COUNT(chunks); index++)
            VP_CHECK(cuMemFree(chunks[index]));
    }
}

static void allocate_beside(CUcontext busy)
{
    struct gate gate;
    CUcontext owner = use_device(0);
    CUstream stream = new_stream();
    leave_much_idle();
    VP_CHECK(cuCtxSetCurrent(busy));
    gate_close(&gate, new_stream(), EXPECT_NO_WAIT);
    VP_CHECK(cuCtxSetCurrent(owner));
    CUdeviceptr block = vp_alloc(14 * CHUNK);
    pause_ms(PAUSE_MS);
    VP_CHECK(cuMemsetD8Async(block, 1, SMALL, stream));
    vp_alloc(14 * CHUNK);
    VP_CHECK(cuMemCreate(OUT(CUmemGenericAllocationHandle), CHUNK, &on_device, 0));
    gate_open(&gate, "an allocation or a memset");
}

CASE(allocation_returns_while_a_kernel_runs)
{
    allocate_beside(use_device(0));
}

CASE(allocation_returns_while_a_peer_runs)
{
    CUcontext owner = use_device(0), peer = use_device(1);
    enable_peer_access(owner);
    allocate_beside(peer);
}

/* Each kernel ends only when the other has started, so a wait between the launches never ends. */
CASE(collective_in_one_process)
{
    CUcontext contexts[] = {use_device(0), use_device(1)};
    CUfunction kernels[2];
    CUdeviceptr flags[2];
    for (int rank = 0; rank < 2; rank++) {
        VP_CHECK(cuCtxSetCurrent(contexts[rank]));
        enable_peer_access(contexts[!rank]);
        kernels[rank] = vp_kernel("vp_signal_wait");
        flags[rank] = vp_alloc(SMALL);
        VP_CHECK(cuMemsetD32(flags[rank], 0, 1));
        leave_much_idle();
    }
    for (int rank = 0; rank < 2; rank++) {
        VP_CHECK(cuCtxSetCurrent(contexts[rank]));
        vp_alloc(14 * CHUNK);
        VP_CHECK(VP_LAUNCH(kernels[rank], NULL, flags[rank], flags[!rank]));
        pause_ms(PAUSE_MS);
    }
    SHOW(cuCtxSynchronize());
}
