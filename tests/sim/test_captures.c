#include "sim/fixture.h"

#define GLOBAL CU_STREAM_CAPTURE_MODE_GLOBAL
#define LOCAL CU_STREAM_CAPTURE_MODE_THREAD_LOCAL
#define RELAXED CU_STREAM_CAPTURE_MODE_RELAXED

static CUstream stream;
static CUdeviceptr block;
static CUevent old_event;
static CUgraph graph;

static void begin(CUstreamCaptureMode mode, unsigned stream_flags)
{
    vp_use_device(0);
    block = vp_alloc(8);
    OK(cuMemsetD32(block, 0, 2));
    old_event = mark(NULL);
    OK(cuCtxSynchronize());
    stream = vp_stream(stream_flags);
    OK(cuStreamBeginCapture(stream, mode));
    OK(cuMemsetD32Async(block, MARK, 1, stream));
}

static CUresult end(void)
{
    return cuStreamEndCapture(stream, &graph);
}

static CUstreamCaptureMode callers_mode;
static int which_call;

enum {
    ALLOC,
    FREE,
    QUERY,
    UNSAFE_CALLS,
    SYNCHRONIZE = UNSAFE_CALLS,
    FENCE,
    CALLS
};

static CUresult make_call(void)
{
    CUstreamCaptureMode mode = callers_mode;
    OK(cuThreadExchangeStreamCaptureMode(&mode));
    ck_assert_int_eq(mode, GLOBAL);
    switch (which_call) {
    case ALLOC:
        return cuMemAlloc(&block, 8);
    case FREE:
        return cuMemFree(block);
    case QUERY:
        return cuEventQuery(old_event);
    case SYNCHRONIZE:
        return cuCtxSynchronize();
    default:
        return cuCtxRecordEvent(NULL, old_event);
    }
}

static const struct {
    CUstreamCaptureMode capture, caller;
    bool same_thread, unsafe_calls_allowed;
} cases[] = {
    {GLOBAL, GLOBAL, true, false},  {GLOBAL, GLOBAL, false, false}, {GLOBAL, LOCAL, true, false},
    {GLOBAL, LOCAL, false, true},   {GLOBAL, RELAXED, true, true},  {GLOBAL, RELAXED, false, true},
    {LOCAL, GLOBAL, true, false},   {LOCAL, GLOBAL, false, true},   {RELAXED, GLOBAL, true, true},
    {RELAXED, GLOBAL, false, true},
};

START_TEST(calls_break_a_capture_as_the_modes_say)
{
    int row = _i / CALLS;
    which_call = _i % CALLS;
    callers_mode = cases[row].caller;
    begin(cases[row].capture, CU_STREAM_NON_BLOCKING);
    CUresult result = cases[row].same_thread ? make_call() : on_other_thread(make_call);
    bool allowed = which_call < UNSAFE_CALLS && cases[row].unsafe_calls_allowed;
    ck_assert_int_eq(result, allowed ? CUDA_SUCCESS : CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED);
    ck_assert_int_eq(end(), allowed ? CUDA_SUCCESS : CUDA_ERROR_STREAM_CAPTURE_INVALIDATED);
}
END_TEST

START_TEST(a_broken_capture_lasts_until_its_end)
{
    begin(GLOBAL, 0);
    FAILS(STREAM_CAPTURE_UNSUPPORTED, cuStreamQuery(stream));
    CUstreamCaptureStatus status;
    OK(cuStreamIsCapturing(stream, &status));
    ck_assert_int_eq(status, CU_STREAM_CAPTURE_STATUS_INVALIDATED);
    FAILS(STREAM_CAPTURE_INVALIDATED, cuMemsetD8Async(block, 0, 1, stream));
    FAILS(STREAM_CAPTURE_UNSUPPORTED, cuMemFree(block));
    FAILS(STREAM_CAPTURE_WRONG_THREAD, on_other_thread(end));
    FAILS(STREAM_CAPTURE_INVALIDATED, end());
    OK(cuMemFree(block));
}
END_TEST

START_TEST(the_legacy_stream_is_unusable_while_a_blocking_one_captures)
{
    begin(RELAXED, _i ? CU_STREAM_NON_BLOCKING : 0);
    ck_assert_int_eq(cuEventRecord(old_event, NULL),
                     _i ? CUDA_SUCCESS : CUDA_ERROR_STREAM_CAPTURE_IMPLICIT);
    ck_assert_int_eq(end(), _i ? CUDA_SUCCESS : CUDA_ERROR_STREAM_CAPTURE_INVALIDATED);
}
END_TEST

START_TEST(a_captured_event_cannot_be_queried)
{
    begin(RELAXED, 0);
    FAILS(CAPTURED_EVENT, cuEventQuery(mark(stream)));
    FAILS(STREAM_CAPTURE_INVALIDATED, end());
}
END_TEST

START_TEST(a_branch_must_be_joined)
{
    begin(GLOBAL, 0);
    CUstream branch = vp_stream(0);
    OK(cuStreamWaitEvent(branch, mark(stream), 0));
    CUevent too_early = mark(branch);
    OK(cuMemsetD8Async(block, 0, 1, branch));
    OK(cuStreamWaitEvent(stream, too_early, 0));
    FAILS(STREAM_CAPTURE_UNJOINED, end());
    OK(cuStreamQuery(branch));
}
END_TEST

START_TEST(captured_work_runs_at_each_launch_alone)
{
    begin(GLOBAL, 0);
    CUstream branch = vp_stream(0);
    CUdeviceptr scratch = 0;
    OK(cuStreamWaitEvent(branch, mark(stream), 0));
    OK(cuMemAllocAsync(&scratch, 4, branch));
    OK(cuMemcpyDtoDAsync(scratch, block, 4, branch));
    OK(cuMemcpyDtoDAsync(block + 4, scratch, 4, branch));
    OK(cuMemFreeAsync(scratch, branch));
    FAILS(INVALID_VALUE, cuMemFreeAsync(block, branch));
    OK(cuStreamWaitEvent(stream, mark(branch), 0));
    OK(end());
    CUgraphExec runnable = NULL;
    OK(cuGraphInstantiate(&runnable, graph, 0));
    OK(cuGraphDestroy(graph));
    for (int i = 0; i < 2; i++) {
        ck_assert_uint_eq(vp_word_at(block + 4), 0);
        OK(cuGraphLaunch(runnable, stream));
        ck_assert_uint_eq(vp_word_at(block + 4), MARK);
        OK(cuMemsetD32(block, 0, 2));
    }
    OK(cuGraphExecDestroy(runnable));
    ck_assert_uint_gt(counted(0).owned_bytes, 512);
    OK(cuDeviceGraphMemTrim(0));
    ck_assert_uint_eq(counted(0).owned_bytes, 512);
}
END_TEST

void vp_test_add(TCase *tests)
{
    add_fixture(tests);
    tcase_add_loop_test(tests, calls_break_a_capture_as_the_modes_say, 0, COUNT(cases) * CALLS);
    tcase_add_test(tests, a_broken_capture_lasts_until_its_end);
    tcase_add_loop_test(tests, the_legacy_stream_is_unusable_while_a_blocking_one_captures, 0, 2);
    tcase_add_test(tests, a_captured_event_cannot_be_queried);
    tcase_add_test(tests, a_branch_must_be_joined);
    tcase_add_test(tests, captured_work_runs_at_each_launch_alone);
}
