/* Runs out of memory in the ways that its arguments name, each as STEP or STEP=NUMBER. Sizes are
 * in MiB. */
#include "closed_cache.h"
#include "support/program.h"

#include <signal.h>
#include <string.h>
#include <unistd.h>

#define MIB ((size_t)1 << 20)
#define STEP __attribute__((noinline)) static void
#define REFUSED(call) VP_EXPECT(CUDA_ERROR_OUT_OF_MEMORY, call)

static CUdeviceptr block;

STEP keep(size_t mib)
{
    VP_CHECK(cuMemAlloc(&block, mib * MIB));
}

STEP ask(size_t mib)
{
    REFUSED(cuMemAlloc(&block, mib * MIB));
}

STEP ask_often(size_t times)
{
    while (times--)
        REFUSED(cuMemAlloc(&block, MIB << 20));
}

STEP leak(size_t mib)
{
    for (CUdeviceptr scratch; cuMemAlloc(&block, mib * MIB) == CUDA_SUCCESS; usleep(20000)) {
        if (cuMemAlloc(&scratch, 256) == CUDA_SUCCESS)
            VP_CHECK(cuMemFree(scratch));
    }
}

STEP pin(size_t mib)
{
    void *host;
    REFUSED(cuMemHostAlloc(&host, mib * MIB, 0));
}

STEP cache_copes(size_t times)
{
    while (times--)
        VP_CHECK(closed_cache_grow(MIB << 20, 2 * MIB));
}

STEP cache_fails(size_t mib)
{
    REFUSED(closed_cache_grow(mib * MIB, mib * MIB));
}

STEP cache_keeps(size_t mib)
{
    VP_CHECK(closed_cache_grow(mib * MIB, mib * MIB));
}

static CUresult launch_from(CUmodule module)
{
    CUfunction kernel;
    CUresult result = cuModuleGetFunction(&kernel, module, "spin");
    return result ? result : VP_LAUNCH(kernel, NULL, 0);
}

STEP load_and_unload(size_t times)
{
    for (CUmodule module; times--;) {
        VP_CHECK(cuModuleLoadData(&module, vp_kernels_ptx));
        VP_CHECK(launch_from(module));
        VP_CHECK(cuCtxSynchronize());
        VP_CHECK(cuModuleUnload(module));
    }
}

STEP build_kernels(size_t most)
{
    for (CUmodule module; most--;) {
        VP_CHECK(cuModuleLoadData(&module, vp_kernels_ptx));
        if (launch_from(module) == CUDA_ERROR_OUT_OF_MEMORY)
            return;
    }
}

/* Goes on past any failure, so that VPSIM_FAIL can pick one. */
STEP call_all(size_t launches)
{
    CUmodule module;
    CUlibrary library;
    CUcontext context;
    CUgraph graph;
    CUgraphExec ready;
    CUstream stream;
    if (cuModuleLoadData(&module, vp_kernels_ptx) == CUDA_SUCCESS) {
        while (launches--)
            launch_from(module);
    }
    cuLibraryLoadData(&library, vp_kernels_ptx, NULL, NULL, 0, NULL, NULL, 0);
    VP_CHECK(cuGraphCreate(&graph, 0));
    cuGraphInstantiate(&ready, graph, 0);
    cuStreamCreate(&stream, 0);
    cuMemAllocManaged(&block, MIB, CU_MEM_ATTACH_GLOBAL);
    cuCtxCreate(&context, NULL, 0, 0);
}

STEP work(size_t times)
{
    for (CUfunction kernel = vp_kernel("spin"); times--;)
        VP_CHECK(VP_LAUNCH(kernel, NULL, 0));
}

STEP hold(size_t unused)
{
    (void)unused;
    puts("holding");
    fflush(stdout);
    getchar();
}

static void say_signal(int number)
{
    (void)number;
    _exit(99);
}

/* It would notice a child that is not its own, or an alarm. */
STEP watch_signals(size_t unused)
{
    (void)unused;
    signal(SIGCHLD, say_signal);
    signal(SIGALRM, say_signal);
    printf("unflushed");
}

STEP die(size_t unused)
{
    (void)unused;
    raise(SIGKILL);
}

STEP end(size_t status)
{
    exit((int)status);
}

/* clang-format off */
#define ENTRY(name) {#name, name}
static const struct {
    const char *name;
    void (*run)(size_t number);
} steps[] = {ENTRY(keep), ENTRY(ask), ENTRY(ask_often), ENTRY(leak), ENTRY(pin), ENTRY(cache_copes),
             ENTRY(cache_fails), ENTRY(cache_keeps), ENTRY(load_and_unload), ENTRY(build_kernels),
             ENTRY(call_all), ENTRY(work), ENTRY(hold), ENTRY(watch_signals), ENTRY(die), ENTRY(end),
             {0}};
/* clang-format on */

int main(int argc, char **argv)
{
    vp_use_device(0);
    for (int at = 1; at < argc; at++) {
        char *number = argv[at];
        const char *name = strsep(&number, "=");
        size_t step = 0;
        while (steps[step].name && strcmp(steps[step].name, name) != 0)
            step++;
        if (!steps[step].name)
            return EXIT_FAILURE;
        steps[step].run(number ? strtoull(number, NULL, 10) : 0);
    }
    return 0;
}
