/* scenarios STEP...: a program with call sites that a report should, or should not, remark on. Each
 * step is a name from the table below, with =NUMBER if it takes one. */
#include "support/program.h"
#include "support/steps.h"

#include <fcntl.h>
#include <pthread.h>
#include <stdatomic.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>
#include <vrampool.h>

#define MIB ((size_t)1 << 20)
#define THREADS 4

CUdeviceptr holder_take(size_t bytes);

static CUcontext context;

SCENARIO load_weights(long count)
{
    while (count--)
        vp_alloc(2 * MIB);
}

SCENARIO use_library(long mib)
{
    holder_take((size_t)mib * MIB);
}

SCENARIO use_scratch(long times)
{
    while (times--)
        VP_CHECK(cuMemFree(vp_alloc(4096)));
}

SCENARIO spike(long mib)
{
    VP_CHECK(cuMemFree(vp_alloc((size_t)mib * MIB)));
}

/* With 0, until memory runs out. */
SCENARIO leak_each_step(long steps)
{
    CUdeviceptr block;
    for (long step = 0; (!steps || step < steps) && !cuMemAlloc(&block, 3 * MIB + 1); step++)
        use_scratch(2);
}

SCENARIO leak_pinned(long steps)
{
    for (void *host; steps--; usleep(20000))
        VP_CHECK(cuMemAllocHost(&host, 1000));
}

SCENARIO be_refused(long times)
{
    CUdeviceptr block;
    while (times--)
        cuMemAlloc(&block, MIB << 30);
}

SCENARIO free_behind_work(long times)
{
    CUfunction spin = vp_kernel("vp_spin");
    while (times--) {
        CUdeviceptr block = vp_alloc(MIB);
        uint64_t ns = 50000000;
        VP_CHECK(cuLaunchKernel(spin, 1, 1, 1, 1, 1, 1, 0, NULL, (void *[]){&ns}, NULL));
        VP_CHECK(cuMemFree(block));
    }
}

static void copy_from(const void *host)
{
    CUdeviceptr block = vp_alloc(40 * MIB);
    VP_CHECK(cuMemcpyHtoD(block, host, 40 * MIB));
    VP_CHECK(cuMemFree(block));
}

SCENARIO copy_pinned(long unused)
{
    void *host = NULL;
    (void)unused;
    VP_CHECK(cuMemAllocHost(&host, 40 * MIB));
    copy_from(host);
}

SCENARIO create_handle(long maps)
{
    CUmemAllocationProp properties = {.type = CU_MEM_ALLOCATION_TYPE_PINNED,
                                      .location.type = CU_MEM_LOCATION_TYPE_DEVICE};
    CUmemGenericAllocationHandle handle = 0;
    CUdeviceptr address = 0;
    VP_CHECK(cuMemCreate(&handle, 8 * MIB, &properties, 0));
    VP_CHECK(cuMemAddressReserve(&address, 8 * MIB, 0, 0, 0));
    if (maps)
        VP_CHECK(cuMemMap(address, 8 * MIB, 0, handle, 0));
}

/* Each bit of the number picks one of two calls, and so each number has a stack of its own. */
SCENARIO branch(long bits)
{
    static volatile int side;
    if (bits <= 1) {
        vp_alloc(512);
    } else if (bits & 1) {
        branch(bits >> 1);
        side = 1;
    } else {
        side = 0;
        branch(bits >> 1);
    }
    (void)side;
}

SCENARIO many_stacks(long count)
{
    for (long number = 0; number < count; number++)
        branch(number | 1 << 20);
}

/* Counts each allocation that has returned in the file "completed", which outlives a kill. */
static void *race_on(void *completed)
{
    VP_CHECK(cuCtxSetCurrent(context));
    for (;;) {
        vp_alloc(512);
        atomic_fetch_add((atomic_long *)completed, 1);
        use_scratch(1);
    }
    return NULL;
}

SCENARIO race(long unused)
{
    void *completed =
        mmap(NULL, sizeof(long), PROT_READ | PROT_WRITE, MAP_SHARED, open("completed", O_RDWR), 0);
    (void)unused;
    for (int thread = 0; thread < THREADS; thread++)
        pthread_create(&(pthread_t){0}, NULL, race_on, completed);
    pause();
}

SCENARIO hold(long unused)
{
    (void)unused;
    puts("holding");
    fflush(stdout);
    getchar();
}

SCENARIO mark(long unused)
{
    (void)unused;
    vrampool_mark("=<i>mark</i>");
}

/* clang-format off */
static const struct step steps[] = {
    STEP(load_weights), STEP(use_library), STEP(use_scratch), STEP(spike), STEP(leak_each_step),
    STEP(leak_pinned), STEP(be_refused), STEP(free_behind_work),
    STEP(copy_pinned), STEP(create_handle), STEP(many_stacks), STEP(race), STEP(sleep_ms),
    STEP(hold), STEP(mark), STEP(die),
};
/* clang-format on */

int main(int argc, char **argv)
{
    vp_use_device(0);
    VP_CHECK(cuCtxGetCurrent(&context));
    RUN_STEPS(steps, argc, argv);
    return 0;
}
