/* Stream captures fare as they would without a pool, whichever thread allocates and frees. */
#include "conformance/conformance.h"

static const char *const mode_names[] = {"global", "thread-local", "relaxed"};

enum action {
    ALLOCATE,
    FREE,
    FREE_TWICE,
    ACTIONS
};

struct attempt {
    enum action action;
    CUdeviceptr live, freed;
    CUresult result;
};

static void act(void *self)
{
    struct attempt *attempt = self;
    if (attempt->action == ALLOCATE)
        attempt->result = cuMemAlloc(&attempt->freed, LARGE);
    else
        attempt->result = cuMemFree(attempt->action == FREE ? attempt->live : attempt->freed);
}

static CUresult end_capture(CUstream stream, size_t *nodes)
{
    CUgraph graph = NULL;
    CUresult result = cuStreamEndCapture(stream, &graph);
    *nodes = 0;
    if (result == CUDA_SUCCESS) {
        VP_CHECK(cuGraphGetNodes(graph, NULL, nodes));
        VP_CHECK(cuGraphDestroy(graph));
    }
    return result;
}

static void show_end(CUstream stream)
{
    size_t nodes;
    CUresult result = end_capture(stream, &nodes);
    printf("the capture: %s, %zu nodes\n", vp_result_name(result), nodes);
}

static void try_each_mode(bool from_another_thread)
{
    static const char *const action_names[] = {"alloc", "free", "second free"};
    use_device(0);
    CUstream stream = new_stream();
    CUdeviceptr target = vp_alloc(LARGE);
    for (int mode = 0; mode < (int)COUNT(mode_names); mode++) {
        for (int action = 0; action < ACTIONS; action++) {
            struct attempt attempt = {action, vp_alloc(LARGE), 0, CUDA_SUCCESS};
            attempt.freed = leave_idle(LARGE);
            VP_CHECK(cuStreamBeginCapture(stream, mode));
            VP_CHECK(cuMemsetD8Async(target, 1, LARGE, stream));
            if (from_another_thread)
                pthread_join(start_thread(act, &attempt), NULL);
            else
                act(&attempt);
            printf("%s, %s: %s; ", mode_names[mode], action_names[action],
                   vp_result_name(attempt.result));
            show_end(stream);
        }
    }
}

CASE(capture_modes_on_the_capturing_thread)
{
    try_each_mode(false);
}

CASE(capture_modes_on_another_thread)
{
    try_each_mode(true);
}

CASE(capture_binds_other_devices)
{
    CUdeviceptr out = 0;
    CUcontext other = use_device(1);
    leave_idle(LARGE);
    use_device(0);
    CUstream stream = new_stream();
    VP_CHECK(cuStreamBeginCapture(stream, CU_STREAM_CAPTURE_MODE_GLOBAL));
    VP_CHECK(cuCtxSetCurrent(other));
    SHOW(cuMemAlloc(&out, LARGE));
    show_end(stream);
}

CASE(broken_capture_lasts_until_its_end)
{
    CUdeviceptr out = 0;
    use_device(0);
    CUstream stream = new_stream(), bystander = new_stream();
    leave_idle(LARGE);
    VP_CHECK(cuStreamBeginCapture(stream, CU_STREAM_CAPTURE_MODE_GLOBAL));
    SHOW(cuStreamBeginCapture(stream, CU_STREAM_CAPTURE_MODE_GLOBAL));
    SHOW(cuCtxSynchronize());
    show_end(bystander);
    SHOW(cuMemAlloc(&out, LARGE));
    show_end(stream);
    SHOW(cuMemAlloc(&out, LARGE));
}

static void free_inside_capture(CUstream stream, CUdeviceptr block, CUdeviceptr target)
{
    VP_CHECK(cuMemsetD8Async(target, 1, LARGE, stream));
    SHOW(cuMemFree(block));
    pause_ms(PAUSE_MS);
    SHOW(cuMemsetD8Async(target, 2, LARGE, stream));
    show_end(stream);
}

CASE(capture_on_the_per_thread_stream)
{
    CUresult (*begin)(CUstream, CUstreamCaptureMode) = NULL;
    use_device(0);
    VP_CHECK(cuGetProcAddress("cuStreamBeginCapture", (void **)&begin, 12000,
                              CU_GET_PROC_ADDRESS_PER_THREAD_DEFAULT_STREAM, NULL));
    CUdeviceptr block = vp_alloc(LARGE), target = vp_alloc(LARGE);
    VP_CHECK(begin(NULL, CU_STREAM_CAPTURE_MODE_RELAXED));
    free_inside_capture(CU_STREAM_PER_THREAD, block, target);
}

CASE(capture_into_a_graph)
{
    __typeof__(&cuStreamBeginCaptureToGraph) begin = NULL;
    CUgraph graph = NULL;
    need_driver(12030);
    use_device(0);
    VP_CHECK(cuGetProcAddress("cuStreamBeginCaptureToGraph", (void **)&begin, 12030, 0, NULL));
    VP_CHECK(cuGraphCreate(&graph, 0));
    CUstream stream = new_stream();
    CUdeviceptr block = vp_alloc(LARGE), target = vp_alloc(LARGE);
    VP_CHECK(begin(stream, graph, NULL, NULL, 0, CU_STREAM_CAPTURE_MODE_RELAXED));
    free_inside_capture(stream, block, target);
}

/* Idle blocks grow old and timed work ends, all during the capture. */
CASE(long_capture_is_left_alone)
{
    CUstream stream = NULL;
    CUgraph graph = NULL;
    CUgraphExec runnable = NULL;
    size_t nodes = 0;
    use_device(0);
    VP_CHECK(cuStreamCreate(&stream, CU_STREAM_DEFAULT));
    CUdeviceptr target = vp_alloc(LARGE);
    leave_idle(LARGE);
    VP_CHECK(cuMemsetD8Async(target, 0, LARGE, stream));
    VP_CHECK(cuStreamBeginCapture(stream, CU_STREAM_CAPTURE_MODE_GLOBAL));
    VP_CHECK(cuMemsetD32Async(target, MARK, LARGE / 4, stream));
    pause_ms(PAUSE_MS);
    VP_CHECK(cuStreamEndCapture(stream, &graph));
    VP_CHECK(cuGraphGetNodes(graph, NULL, &nodes));
    VP_CHECK(cuGraphInstantiate(&runnable, graph, 0));
    VP_CHECK(cuGraphLaunch(runnable, stream));
    printf("%zu nodes wrote %#x\n", nodes, vp_word_at(target));
}

static atomic_bool racing;

static void free_again_and_again(void *failures)
{
    CUstream stream = new_stream();
    while (racing) {
        CUdeviceptr block = 0;
        if (cuMemAlloc(&block, SMALL) || cuMemsetD8Async(block, 1, SMALL, stream) ||
            cuStreamSynchronize(stream) || cuMemFree(block))
            ++*(atomic_int *)failures;
    }
}

CASE(captures_race_with_frees)
{
    atomic_int failures = 0;
    int broken = 0;
    use_device(0);
    CUstream stream = new_stream();
    CUdeviceptr target = vp_alloc(SMALL);
    racing = true;
    pthread_t freers[] = {start_thread(free_again_and_again, &failures),
                          start_thread(free_again_and_again, &failures)};
    for (int round = 0; round < 200; round++) {
        size_t nodes;
        VP_CHECK(cuStreamBeginCapture(stream, CU_STREAM_CAPTURE_MODE_THREAD_LOCAL));
        CUresult captured = cuMemsetD8Async(target, 1, SMALL, stream);
        pause_ms(round % 2);
        broken += end_capture(stream, &nodes) || captured || nodes != 1;
        pause_ms(round % 3 == 0);
    }
    racing = false;
    for (size_t index = 0; index < COUNT(freers); index++)
        pthread_join(freers[index], NULL);
    printf("%d captures broke, and %d other calls failed\n", broken, failures);
}
