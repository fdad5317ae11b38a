#include "conformance/conformance.h"

#include <err.h>
#include <unistd.h>

CUresult show(const char *what, CUresult result)
{
    printf("%s: %s\n", what, vp_result_name(result));
    return result;
}

void say_whether(const char *claim, bool holds)
{
    printf("%s: %s\n", claim, holds ? "yes" : "no");
}

void skip(const char *reason)
{
    printf("needs %s\n", reason);
    exit(77);
}

void need_driver(int version)
{
    int found = 0;
    VP_CHECK(cuDriverGetVersion(&found));
    if (found < version)
        skip("a newer driver");
}

void need_devices(int count)
{
    int found = 0;
    VP_CHECK(cuInit(0));
    VP_CHECK(cuDeviceGetCount(&found));
    if (found < count)
        skip("more devices");
}

void need_attribute(CUdevice_attribute attribute, const char *name)
{
    int value = 0;
    VP_CHECK(cuInit(0));
    if (cuDeviceGetAttribute(&value, attribute, 0) != CUDA_SUCCESS || !value)
        skip(name);
}

CUcontext use_device(int ordinal)
{
    need_devices(ordinal + 1);
    return vp_use_device(ordinal);
}

CUcontext create_context(unsigned flags)
{
    /* The header's own version is newer than the oldest driver. */
    CUresult (*create)(CUcontext *, unsigned, CUdevice) = NULL;
    CUcontext context = NULL;
    VP_CHECK(cuInit(0));
    VP_CHECK(cuGetProcAddress("cuCtxCreate", (void **)&create, 3020, 0, NULL));
    VP_CHECK(create(&context, flags, 0));
    return context;
}

void enable_peer_access(CUcontext peer)
{
    CUresult result = cuCtxEnablePeerAccess(peer, 0);
    if (result == CUDA_ERROR_PEER_ACCESS_UNSUPPORTED)
        skip("peer access");
    VP_CHECK(result);
}

CUdeviceptr leave_idle(size_t bytes)
{
    /* The default pool keeps a block only once its size has been asked for again after a free. */
    VP_CHECK(cuMemFree(vp_alloc(bytes)));
    CUdeviceptr block = vp_alloc(bytes);
    VP_CHECK(cuMemFree(block));
    return block;
}

CUstream new_stream(void)
{
    return vp_stream(CU_STREAM_NON_BLOCKING);
}

size_t free_memory(void)
{
    size_t free_bytes = 0, total = 0;
    VP_CHECK(cuMemGetInfo(&free_bytes, &total));
    return free_bytes;
}

void pause_ms(int ms)
{
    usleep((useconds_t)ms * 1000);
}

static void *open_in_time(void *self)
{
    struct gate *gate = self;
    for (int waited = 0; waited < gate->timeout_ms && !gate->flags[1]; waited++)
        pause_ms(1);
    gate->flags[1] = 1;
    return NULL;
}

void gate_prepare(struct gate *gate, int timeout_ms)
{
    /* A real driver may wait where the simulator does not, and time on a GPU is short. */
    const char *setting = getenv("CONFORMANCE_LONGEST_GATE_MS");
    long longest_ms = setting ? strtol(setting, NULL, 10) : timeout_ms;
    gate->timeout_ms = longest_ms < timeout_ms ? (int)longest_ms : timeout_ms;
    VP_CHECK(cuMemHostAlloc((void **)&gate->flags, 2 * sizeof *gate->flags,
                            CU_MEMHOSTALLOC_PORTABLE | CU_MEMHOSTALLOC_DEVICEMAP));
    gate->flags[0] = 0;
    gate->flags[1] = 0;
}

void gate_launch(struct gate *gate, CUfunction kernel, CUstream stream)
{
    VP_CHECK(VP_LAUNCH(kernel, stream, (uintptr_t)gate->flags, (uintptr_t)(gate->flags + 1)));
    while (!gate->flags[0])
        pause_ms(1);
    pthread_create(&gate->opener, NULL, open_in_time, gate);
}

void gate_close(struct gate *gate, CUstream stream, int timeout_ms)
{
    gate_prepare(gate, timeout_ms);
    gate_launch(gate, vp_kernel("vp_signal_wait"), stream);
}

void gate_open(struct gate *gate, const char *what)
{
    printf("%s waited: %s\n", what, atomic_exchange(&gate->flags[1], 1) ? "yes" : "no");
    pthread_join(gate->opener, NULL);
}

struct start {
    CUcontext context;
    void (*run)(void *);
    void *argument;
};

static void *thread_main(void *self)
{
    struct start start = *(struct start *)self;
    free(self);
    VP_CHECK(cuCtxSetCurrent(start.context));
    start.run(start.argument);
    return NULL;
}

pthread_t start_thread(void (*run)(void *), void *argument)
{
    pthread_t thread;
    struct start *start = malloc(sizeof *start);
    if (!start)
        err(EXIT_FAILURE, "malloc");
    *start = (struct start){NULL, run, argument};
    VP_CHECK(cuCtxGetCurrent(&start->context));
    if (pthread_create(&thread, NULL, thread_main, start) != 0)
        errx(EXIT_FAILURE, "cannot start a thread");
    return thread;
}
