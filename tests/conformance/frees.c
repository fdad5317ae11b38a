/* What a free waits for, what it accepts and what it reports. */
#include "conformance/conformance.h"

#define SLOW_NS 40000000

static const size_t sizes[] = {SMALL, LARGE};

CASE(free_waits_for_every_stream)
{
    use_device(0);
    for (size_t index = 0; index < COUNT(sizes); index++) {
        struct gate gate;
        CUdeviceptr block = vp_alloc(sizes[index]);
        gate_close(&gate, new_stream(), EXPECT_A_WAIT);
        VP_CHECK(cuMemFree(block));
        gate_open(&gate, sizes[index] == SMALL ? "a small free" : "a large free");
    }
}

CASE(late_kernel_spares_the_next_owner)
{
    use_device(0);
    CUdeviceptr block = vp_alloc(LARGE);
    VP_CHECK(VP_LAUNCH(vp_kernel("vp_fill"), new_stream(), block, 16, 7, SLOW_NS));
    VP_CHECK(cuMemFree(block));
    block = vp_alloc(LARGE);
    VP_CHECK(cuMemsetD32(block, MARK, 16));
    SHOW(cuCtxSynchronize());
    printf("the block holds %#x\n", vp_word_at(block));
}

CASE(free_is_a_host_barrier)
{
    use_device(0);
    uint32_t *result = NULL;
    CUdeviceptr block = vp_alloc(LARGE);
    CUstream stream = new_stream();
    VP_CHECK(cuMemAllocHost((void **)&result, sizeof *result));
    *result = 0;
    VP_CHECK(VP_LAUNCH(vp_kernel("vp_fill"), stream, block, 1, MARK, SLOW_NS));
    VP_CHECK(cuMemcpyDtoHAsync(result, block, sizeof *result, stream));
    VP_CHECK(cuMemFree(block));
    printf("the host reads %#x\n", *result);
}

static void finish_slowly(void *finished)
{
    pause_ms(EXPECT_A_WAIT);
    *(atomic_bool *)finished = true;
}

CASE(free_waits_for_a_host_function)
{
    static atomic_bool finished;
    use_device(0);
    CUdeviceptr block = vp_alloc(LARGE);
    VP_CHECK(cuLaunchHostFunc(new_stream(), finish_slowly, &finished));
    VP_CHECK(cuMemFree(block));
    say_whether("the free waited", finished);
    VP_CHECK(cuCtxSynchronize());
}

static void free_beside_busy_device(CUcontext owner, CUcontext busy, int timeout_ms,
                                    const char *what)
{
    struct gate gate;
    VP_CHECK(cuCtxSetCurrent(owner));
    CUdeviceptr block = vp_alloc(LARGE);
    VP_CHECK(cuCtxSetCurrent(busy));
    gate_close(&gate, new_stream(), timeout_ms);
    VP_CHECK(cuMemFree(block));
    gate_open(&gate, what);
    VP_CHECK(cuCtxSynchronize());
}

CASE(free_waits_for_peers_alone)
{
    CUcontext owner = use_device(0), other = use_device(1);
    free_beside_busy_device(owner, other, EXPECT_NO_WAIT, "before peer access, the free");
    enable_peer_access(owner);
    free_beside_busy_device(owner, other, EXPECT_A_WAIT, "with peer access, the free");
    VP_CHECK(cuCtxDisablePeerAccess(owner));
    free_beside_busy_device(owner, other, EXPECT_NO_WAIT, "after peer access, the free");
    enable_peer_access(owner);
    VP_CHECK(cuDevicePrimaryCtxReset(1));
    free_beside_busy_device(owner, use_device(1), EXPECT_NO_WAIT, "after a reset, the free");
}

static void free_with_current(CUcontext owner, CUcontext current)
{
    struct gate gate;
    CUcontext after = NULL;
    VP_CHECK(cuCtxSetCurrent(owner));
    CUdeviceptr block = vp_alloc(LARGE);
    gate_close(&gate, new_stream(), EXPECT_A_WAIT);
    VP_CHECK(cuCtxSetCurrent(current));
    SHOW(cuMemFree(block));
    gate_open(&gate, "the free");
    VP_CHECK(cuCtxGetCurrent(&after));
    say_whether("the current context is as it was", after == current);
}

CASE(free_with_no_context)
{
    free_with_current(use_device(0), NULL);
}

CASE(free_from_another_device)
{
    CUcontext owner = use_device(0);
    free_with_current(owner, use_device(1));
}

CASE(free_from_a_second_context)
{
    CUcontext owner = use_device(0);
    free_with_current(owner, create_context(0));
}

CASE(free_beside_a_second_context)
{
    CUcontext owner = use_device(0);
    free_beside_busy_device(owner, create_context(0), EXPECT_EITHER, "the free");
}

CASE(free_takes_other_kinds_of_memory)
{
    CUdeviceptr pitched = 0, managed = 0, pooled = 0;
    size_t pitch = 0;
    use_device(0);
    leave_idle(LARGE);
    VP_CHECK(cuMemAllocPitch(&pitched, &pitch, 1000, 4096, 4));
    VP_CHECK(cuMemAllocManaged(&managed, LARGE, CU_MEM_ATTACH_GLOBAL));
    VP_CHECK(cuMemAllocAsync(&pooled, LARGE, NULL));
    VP_CHECK(cuStreamSynchronize(NULL));
    printf("the pitch is %zu\n", pitch);
    SHOW(cuMemFree(pitched));
    SHOW(cuMemFree(managed));
    SHOW(cuMemFree(pooled));
    SHOW(cuMemFree((uintptr_t)&pitch));
    SHOW(cuMemFree(0));
}

CASE(free_async_takes_a_plain_block)
{
    use_device(0);
    CUstream stream = new_stream();
    leave_idle(LARGE);
    CUdeviceptr block = vp_alloc(LARGE), freed = leave_idle(SMALL);
    SHOW(cuMemFreeAsync(freed, stream));
    SHOW(cuMemFreeAsync(block, stream));
    VP_CHECK(cuStreamSynchronize(stream));
    SHOW(cuMemFree(block));
    CUdeviceptr first = vp_alloc(LARGE), second = vp_alloc(LARGE);
    say_whether("new blocks differ", first != second);
    SHOW(cuMemsetD8(first, 1, LARGE));
    SHOW(cuMemsetD8(vp_alloc(SMALL), 1, SMALL));
    SHOW(cuCtxSynchronize());
}

CASE(mistakes_are_refused)
{
    use_device(0);
    CUdeviceptr out = 0, live = vp_alloc(SMALL), freed = leave_idle(SMALL);
    SHOW(cuMemFree(freed));
    SHOW(cuMemFree(live + 256));
    SHOW(cuMemAlloc(&out, 0));
    SHOW(cuMemAlloc(NULL, SMALL));
    SHOW(cuMemAlloc(&out, SIZE_MAX));
    SHOW(cuMemsetD8(live, 1, SMALL));
    SHOW(cuMemsetD8(vp_alloc(SMALL), 1, SMALL));
    SHOW(cuCtxSynchronize());
    leave_idle(SMALL);
    VP_CHECK(cuCtxSetCurrent(NULL));
    SHOW(cuMemAlloc(&out, SMALL));
}

CASE(copies_outside_a_block_are_refused)
{
    uint32_t word = MARK;
    use_device(0);
    CUdeviceptr freed = leave_idle(2 * LARGE);
    SHOW(cuMemsetD32(freed, MARK, 1));
    SHOW(cuMemcpyHtoD(freed, &word, sizeof word));
    SHOW(cuMemcpyDtoH(&word, freed, sizeof word));
    CUdeviceptr borrower = vp_alloc(LARGE);
    SHOW(cuMemsetD8(borrower + 4, 1, LARGE));
    printf("the next block holds %#x\n", vp_word_at(borrower));
}

static void fail_a_kernel(bool free_is_first_to_know)
{
    use_device(0);
    CUdeviceptr out = 0, block = vp_alloc(SMALL), freed = leave_idle(LARGE);
    CUstream stream = new_stream();
    VP_CHECK(VP_LAUNCH(vp_kernel("vp_fill"), stream, 4096, 1, 0, SLOW_NS));
    if (free_is_first_to_know)
        SHOW(cuMemFree(block));
    else
        SHOW(cuStreamSynchronize(stream));
    SHOW(cuMemAlloc(&out, LARGE));
    SHOW(cuMemFree(block));
    SHOW(cuMemFree(freed));
}

CASE(sticky_error_found_by_a_free)
{
    fail_a_kernel(true);
}

CASE(sticky_error_found_by_a_wait)
{
    fail_a_kernel(false);
}

static void churn(void *self)
{
    unsigned *wrong = self, seed = *wrong;
    CUstream stream = new_stream();
    *wrong = 0;
    for (int step = 0; step < 200; step++) {
        size_t words = (size_t)(1 + rand_r(&seed) % 3) << (rand_r(&seed) % 2 ? 8 : 19);
        uint32_t stamp = (uint32_t)rand_r(&seed);
        CUdeviceptr block = vp_alloc(4 * words), last = block + 4 * (words - 1);
        VP_CHECK(cuMemsetD32Async(last, stamp, 1, stream));
        VP_CHECK(cuStreamSynchronize(stream));
        *wrong += vp_word_at(last) != stamp;
        VP_CHECK(cuMemsetD32Async(last, 0, 1, stream));
        VP_CHECK(cuMemFree(block));
    }
}

CASE(threads_never_share_a_block)
{
    pthread_t threads[4];
    unsigned wrong[COUNT(threads)] = {1, 2, 3, 4};
    use_device(0);
    for (size_t index = 0; index < COUNT(threads); index++)
        threads[index] = start_thread(churn, &wrong[index]);
    for (size_t index = 0; index < COUNT(threads); index++) {
        pthread_join(threads[index], NULL);
        printf("thread %zu read %u wrong words\n", index, wrong[index]);
    }
}
