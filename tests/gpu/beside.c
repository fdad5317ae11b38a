/* Whether the calls that the pools make return while one of the program's kernels waits.
 *
 * The device has a few hardware queues, and streams share them. A lone kernel has left its queue,
 * but work that follows it blocks the queue for every stream on it. So both are tried. */
#include "gpu/probes.h"

#define GATE_MS 400
#define BLOCK (64 * MIB)
#define MANY_STREAMS 32

static CUstream private_stream;
static CUdeviceptr block;
static struct mapping mapping;

static CUresult clear(void)
{
    CUresult result = cuMemsetD8Async(block, 0, BLOCK, private_stream);
    return result ? result : cuStreamSynchronize(private_stream);
}

static CUresult give_back(void)
{
    size_t before = free_memory();
    CUresult result = cuMemFreeAsync(block, private_stream);
    if (!result)
        result = cuStreamSynchronize(private_stream);
    if (!result)
        say_whether("the block's memory came back", free_memory() >= before + BLOCK / 2);
    return result;
}

static CUresult unmap_handle(void)
{
    return cuMemUnmap(mapping.address, mapping.bytes);
}

static CUresult release_handle(void)
{
    return cuMemRelease(mapping.handle);
}

static CUresult map_handle(void)
{
    return map_new(CU_MEM_LOCATION_TYPE_DEVICE, BLOCK, &mapping);
}

static CUresult create_streams(void)
{
    CUresult result = CUDA_SUCCESS;
    for (int index = 0; index < MANY_STREAMS && !result; index++)
        result = cuStreamCreate(&(CUstream){0}, CU_STREAM_NON_BLOCKING);
    return result;
}

static void try_call(const char *what, CUresult (*call)(void), int queued_streams)
{
    static CUstream streams[MANY_STREAMS];
    static CUfunction spin;
    struct gate gate;
    if (!spin) {
        spin = vp_kernel("vp_spin");
        for (int index = 0; index == 0 || index < queued_streams; index++)
            VP_CHECK(VP_LAUNCH(spin, streams[index] = new_stream(), 1000));
        VP_CHECK(cuCtxSynchronize());
    }
    gate_close(&gate, streams[0], GATE_MS);
    CUevent passed = queued_streams ? record_event(streams[0]) : NULL;
    for (int index = 0; index < queued_streams; index++) {
        VP_CHECK(cuStreamWaitEvent(streams[index], passed, 0));
        VP_CHECK(VP_LAUNCH(spin, streams[index], 1000));
    }
    CUresult result = call();
    gate_open(&gate, what);
    if (result)
        show(what, result);
    VP_CHECK(cuCtxSynchronize());
}

static void try_each_call(int queued_streams)
{
    use_device(0);
    private_stream = new_stream(); /* first, as ours is made with the context */
    block = vp_alloc(BLOCK);
    /* The first may have to load the driver's own kernel. */
    try_call("the first clear", clear, queued_streams);
    try_call("a later clear", clear, queued_streams);
    try_call("cuMemFreeAsync with a synchronize", give_back, queued_streams);
    if (map_handle() == CUDA_SUCCESS) {
        try_call("cuMemUnmap", unmap_handle, queued_streams);
        try_call("cuMemRelease", release_handle, queued_streams);
        try_call("cuMemCreate, Map and SetAccess", map_handle, queued_streams);
    }
    try_call("cuStreamCreate", create_streams, queued_streams);
}

CASE(beside_a_lone_kernel)
{
    try_each_call(0);
}

CASE(beside_a_kernel_and_one_queue)
{
    try_each_call(1);
}

CASE(beside_a_kernel_and_32_queues)
{
    try_each_call(MANY_STREAMS);
}

/* Leaves idle memory in the program's own stream-ordered pool, with no wait that could trim it. */
static void leave_in_own_pool(CUstream stream)
{
    CUdeviceptr ordered = 0;
    VP_CHECK(cuMemAllocAsync(&ordered, BLOCK, stream));
    VP_CHECK(cuMemFreeAsync(ordered, stream));
    pause_ms(PAUSE_MS);
}

static void say_whether_trimmed(const char *by)
{
    printf("%s trimmed the program's pool: %s\n", by,
           reserved_by(default_pool()) < BLOCK ? "yes" : "no");
}

CASE(what_trims_the_programs_pool)
{
    use_device(0);
    need_attribute(CU_DEVICE_ATTRIBUTE_MEMORY_POOLS_SUPPORTED, "stream-ordered pools");
    private_stream = new_stream();
    block = vp_alloc(BLOCK);
    CUstream stream = new_stream();

    leave_in_own_pool(stream);
    say_whether_trimmed("time alone");
    VP_CHECK(cuEventSynchronize(record_event(private_stream)));
    say_whether_trimmed("a wait for another stream's event");
    leave_in_own_pool(stream);
    VP_CHECK(give_back());
    say_whether_trimmed("another stream's synchronize");
    leave_in_own_pool(stream);
    VP_CHECK(cuStreamSynchronize(stream));
    say_whether_trimmed("its own stream's synchronize");
}
