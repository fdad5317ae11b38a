#include "sim/fixture.h"

#include <pthread.h>
#include <signal.h>
#include <unistd.h>

#define SIZE (16 * VP_MIB)

static double ns_between(CUevent first, CUevent last)
{
    float milliseconds = 0;
    OK(cuEventSynchronize(last));
    OK(cuEventElapsedTime(&milliseconds, first, last));
    return (double)milliseconds * VP_MS;
}

START_TEST(effects_land_when_work_ends)
{
    vp_use_device(0);
    CUstream stream = vp_stream(CU_STREAM_NON_BLOCKING);
    CUdeviceptr block = vp_alloc(SIZE);
    uint64_t *sum = pinned(sizeof *sum);
    OK(VP_LAUNCH(vp_kernel("vp_fill"), vp_stream(CU_STREAM_NON_BLOCKING), block, 1, 7,
                 3600 * VP_SECOND));
    ck_assert_uint_eq(vp_word_at(block), 0);
    OK(VP_LAUNCH(vp_kernel("vp_fill"), stream, block, 100000, 3, VP_MS));
    OK(VP_LAUNCH(vp_kernel("vp_sum"), stream, block, 100001, (uintptr_t)sum, 0));
    OK(cuStreamSynchronize(stream));
    ck_assert_uint_eq(*sum, 300000);
}
END_TEST

enum {
    H2D,
    D2H,
    D2D,
    P2P,
    ROUTES
};

START_TEST(copies_take_the_models_time_and_share_an_engine)
{
    static const double gb_s[] = {[H2D] = 50, [D2H] = 50, [D2D] = 1500, [P2P] = 400};
    vp_use_device(1);
    CUdeviceptr peer = vp_alloc(SIZE);
    vp_use_device(0);
    CUdeviceptr here = vp_alloc(SIZE), host = (uintptr_t)pinned(SIZE);
    CUdeviceptr to[] = {[H2D] = here, [D2H] = host, [D2D] = vp_alloc(SIZE), [P2P] = peer};
    CUstream first = vp_stream(0), second = vp_stream(0);
    atomic_uint *gate = gate_close(first);
    CUevent start = mark(first);
    OK(cuStreamWaitEvent(second, start, 0));
    OK(cuMemcpyAsync(to[_i], _i == H2D ? host : here, SIZE, first));
    OK(cuMemcpyAsync(to[_i], _i == H2D ? host : here, SIZE, second));
    CUevent ends[] = {mark(first), mark(second)};
    gate_open(gate);
    double both = ns_between(start, ends[0]) + ns_between(start, ends[1]);
    ck_assert_double_eq_tol(both, (_i == D2D ? 2 : 3) * (double)SIZE / gb_s[_i], 4);
}
END_TEST

START_TEST(kernels_overlap_between_streams)
{
    vp_use_device(0);
    CUstream first = vp_stream(0), second = vp_stream(0);
    CUfunction spin = vp_kernel("vp_spin");
    atomic_uint *gate = gate_close(NULL);
    CUevent start = mark(NULL);
    OK(VP_LAUNCH(spin, first, 2 * VP_MS));
    OK(VP_LAUNCH(spin, first, 2 * VP_MS));
    OK(VP_LAUNCH(spin, second, 3 * VP_MS));
    CUevent end = mark(NULL);
    float unknown;
    FAILS(NOT_READY, cuEventElapsedTime(&unknown, start, end));
    gate_open(gate);
    ck_assert_double_eq_tol(ns_between(start, end), 4 * VP_MS, 2);
}
END_TEST

START_TEST(only_blocking_streams_follow_the_legacy_stream)
{
    vp_use_device(0);
    gate_close(NULL);
    FAILS(NOT_READY, cuEventQuery(mark(vp_stream(0))));
    FAILS(NOT_READY, cuEventQuery(mark(CU_STREAM_PER_THREAD)));
    OK(cuEventSynchronize(mark(vp_stream(CU_STREAM_NON_BLOCKING))));
}
END_TEST

START_TEST(one_connection_puts_a_contexts_streams_in_one_queue)
{
    set("CUDA_DEVICE_MAX_CONNECTIONS", "1");
    vp_use_device(0);
    atomic_uint *gate = gate_close(vp_stream(CU_STREAM_NON_BLOCKING));
    CUevent behind = mark(vp_stream(CU_STREAM_NON_BLOCKING));
    FAILS(NOT_READY, cuEventQuery(behind));
    vp_use_device(1);
    OK(cuEventSynchronize(mark(vp_stream(CU_STREAM_NON_BLOCKING))));
    gate_open(gate);
    OK(cuEventSynchronize(behind));
}
END_TEST

START_TEST(a_function_can_be_made_to_wait_for_the_device)
{
    set("VPSIM_BLOCKING", "cuMemUnmap,cuStreamCreate");
    vp_use_device(0);
    CUstream busy = vp_stream(CU_STREAM_NON_BLOCKING);
    OK(VP_LAUNCH(vp_kernel("vp_spin"), busy, SLOW));
    vp_stream(CU_STREAM_NON_BLOCKING);
    OK(cuStreamQuery(busy));
}
END_TEST

START_TEST(a_prefetch_takes_time_in_its_stream)
{
    vp_use_device(0);
    CUdeviceptr managed = 0;
    OK(cuMemAllocManaged(&managed, SIZE, CU_MEM_ATTACH_GLOBAL));
    atomic_uint *gate = gate_close(NULL);
    CUevent start = mark(NULL);
    OK(cuMemPrefetchAsync(managed, SIZE, on_device(0).location, 0, NULL));
    CUevent end = mark(NULL);
    gate_open(gate);
    ck_assert_double_eq_tol(ns_between(start, end), SIZE / 50.0, 2);
}
END_TEST

START_TEST(a_threads_waits_are_counted)
{
    vp_use_device(0);
    CUdeviceptr block = vp_alloc(SIZE);
    OK(cuMemsetD8(block, 1, SIZE));
    CUevent event = mark(NULL);
    OK(on_other_thread(cuCtxSynchronize));
    ck_assert_uint_eq(vpsim_waits(), 0);
    OK(cuEventSynchronize(event));
    OK(cuStreamSynchronize(NULL));
    OK(cuCtxSynchronize());
    vp_word_at(block);
    OK(cuMemFree(block));
    ck_assert_uint_eq(vpsim_waits(), 5);
}
END_TEST

static CUresult query_stream_zero_per_thread(void)
{
    void *query = NULL;
    OK(cuGetProcAddress("cuStreamQuery", &query, 12000,
                        CU_GET_PROC_ADDRESS_PER_THREAD_DEFAULT_STREAM, NULL));
    return ((__typeof__(cuStreamQuery) *)query)(NULL);
}

START_TEST(each_thread_has_its_own_default_stream)
{
    vp_use_device(0);
    gate_close(CU_STREAM_PER_THREAD);
    FAILS(NOT_READY, query_stream_zero_per_thread());
    OK(on_other_thread(query_stream_zero_per_thread));
}
END_TEST

START_TEST(a_context_event_covers_and_holds_back_every_stream)
{
    vp_use_device(1);
    CUstream held = vp_stream(CU_STREAM_NON_BLOCKING);
    CUevent after = mark(held);
    CUcontext context = vp_use_device(0);
    CUevent fence = mark(NULL);
    atomic_uint *gate = gate_close(vp_stream(CU_STREAM_NON_BLOCKING));
    OK(cuCtxRecordEvent(context, fence));
    FAILS(INVALID_HANDLE, cuCtxRecordEvent(context, after));
    FAILS(INVALID_HANDLE, cuEventRecord(fence, held));
    OK(cuCtxWaitEvent(vp_use_device(1), fence));
    OK(cuEventRecord(after, held));
    FAILS(NOT_READY, cuEventQuery(after));
    gate_open(gate);
    OK(cuEventSynchronize(after));
    OK(cuEventQuery(fence));
}
END_TEST

static void try_the_driver(void *result)
{
    *(CUresult *)result = cuCtxSynchronize();
}

START_TEST(a_host_function_runs_in_order_and_may_not_call_the_driver)
{
    vp_use_device(0);
    CUresult result = CUDA_ERROR_UNKNOWN;
    atomic_uint *gate = gate_close(NULL);
    OK(cuLaunchHostFunc(NULL, try_the_driver, &result));
    FAILS(NOT_READY, cuStreamQuery(NULL));
    FAILS(UNKNOWN, result);
    gate_open(gate);
    OK(cuCtxSynchronize());
    FAILS(NOT_PERMITTED, result);
}
END_TEST

START_TEST(a_stream_can_wait_for_a_word)
{
    vp_use_device(0);
    CUstream waiter = vp_stream(0), writer = vp_stream(0);
    CUdeviceptr word = vp_alloc(SIZE);
    OK(cuStreamWaitValue32(waiter, word, 5, CU_STREAM_WAIT_VALUE_GEQ));
    OK(cuStreamWriteValue32(writer, word, 4, 0));
    OK(cuStreamSynchronize(writer));
    FAILS(NOT_READY, cuStreamQuery(waiter));
    OK(cuStreamWriteValue32(writer, word, 6, 0));
    OK(cuStreamSynchronize(waiter));
}
END_TEST

START_TEST(any_image_and_kernel_load_and_do_nothing)
{
    vp_use_device(0);
    CUlibrary library = NULL;
    CUkernel kernel = NULL;
    OK(cuLibraryLoadData(&library, "no code", NULL, NULL, 0, NULL, NULL, 0));
    OK(cuLibraryGetKernel(&kernel, library, "_Z6gemm"));
    OK(cuLaunchKernel((CUfunction)kernel, 9, 1, 1, 32, 32, 1, 0, NULL, NULL, NULL));
    FAILS(INVALID_VALUE,
          cuLaunchKernel((CUfunction)kernel, 1, 1, 1, 32, 32, 2, 0, NULL, NULL, NULL));
    FAILS(INVALID_VALUE, cuLaunchKernel((CUfunction)kernel, 0, 1, 1, 1, 1, 1, 0, NULL, NULL, NULL));
    OK(cuCtxSynchronize());

    CUfunction foreign = vp_kernel("vp_spin");
    vp_use_device(1);
    FAILS(INVALID_HANDLE, VP_LAUNCH(foreign, NULL, 0));
    OK(VP_LAUNCH((CUfunction)kernel, NULL, 0));
    OK(cuLibraryUnload(library));
    FAILS(INVALID_HANDLE, VP_LAUNCH((CUfunction)kernel, NULL, 0));
}
END_TEST

START_TEST(the_drivers_threads_take_no_signal)
{
    vp_use_device(0);
    sigset_t one;
    sigemptyset(&one);
    sigaddset(&one, SIGUSR1);
    pthread_sigmask(SIG_BLOCK, &one, NULL);
    kill(getpid(), SIGUSR1); /* fatal, if any thread takes it */
    CUresult result;
    OK(cuLaunchHostFunc(NULL, try_the_driver, &result));
    OK(cuCtxSynchronize());
    ck_assert_int_eq(sigwaitinfo(&one, NULL), SIGUSR1);
}
END_TEST

static void *churn(void *context)
{
    VP_CHECK(cuCtxSetCurrent(context));
    CUfunction fill = vp_kernel("vp_fill");
    for (unsigned i = 0; i < 200; i++) {
        CUstream stream = vp_stream(i % 2);
        CUdeviceptr block = vp_alloc(4 << i % 22);
        VP_CHECK(VP_LAUNCH(fill, stream, block, 1, i, i * VP_US / 2));
        VP_CHECK(cuStreamDestroy(stream));
        VP_CHECK(cuMemFree(block));
    }
    return NULL;
}

START_TEST(threads_share_the_driver)
{
    CUcontext context = vp_use_device(0);
    pthread_t threads[4];
    for (int i = 0; i < COUNT(threads); i++)
        ck_assert_int_eq(pthread_create(&threads[i], NULL, churn, context), 0);
    for (int i = 0; i < COUNT(threads); i++)
        pthread_join(threads[i], NULL);
    OK(cuCtxSynchronize());
    ck_assert(counted(0).owned_bytes == 0 && vpsim_live_streams() == 0);
}
END_TEST

void vp_test_add(TCase *tests)
{
    add_fixture(tests);
    tcase_add_test(tests, effects_land_when_work_ends);
    tcase_add_loop_test(tests, copies_take_the_models_time_and_share_an_engine, 0, ROUTES);
    tcase_add_test(tests, kernels_overlap_between_streams);
    tcase_add_test(tests, only_blocking_streams_follow_the_legacy_stream);
    tcase_add_test(tests, one_connection_puts_a_contexts_streams_in_one_queue);
    tcase_add_test(tests, a_function_can_be_made_to_wait_for_the_device);
    tcase_add_test(tests, a_prefetch_takes_time_in_its_stream);
    tcase_add_test(tests, a_threads_waits_are_counted);
    tcase_add_test(tests, each_thread_has_its_own_default_stream);
    tcase_add_test(tests, a_context_event_covers_and_holds_back_every_stream);
    tcase_add_test(tests, a_host_function_runs_in_order_and_may_not_call_the_driver);
    tcase_add_test(tests, a_stream_can_wait_for_a_word);
    tcase_add_test(tests, any_image_and_kernel_load_and_do_nothing);
    tcase_add_test(tests, the_drivers_threads_take_no_signal);
    tcase_add_test(tests, threads_share_the_driver);
}
