/* growers STEP...: ways of growing that are leaks, and ways that only look like one. Each step is a
 * name from the table below, with =NUMBER if it takes one. */
#include "support/program.h"
#include "support/steps.h"

#include <string.h>
#include <sys/resource.h>
#include <unistd.h>

#define MIB ((size_t)1 << 20)
#define MOST_KEPT 4096
#define PAUSE_US 20000
#define LAUNCHES 30
#define TWICE(call) ((call), (call))

static CUfunction spin;
static CUdeviceptr kept[MOST_KEPT];
static size_t kept_count;

SCENARIO keep(long mib)
{
    kept[kept_count++] = vp_alloc((size_t)mib * MIB);
}

SCENARIO free_all(long unused)
{
    (void)unused;
    while (kept_count)
        VP_CHECK(cuMemFree(kept[--kept_count]));
}

SCENARIO scratch(long times)
{
    while (times--)
        VP_CHECK(cuMemFree(vp_alloc(4096)));
}

SCENARIO work(long steps)
{
    for (; steps--; usleep(PAUSE_US)) {
        for (int launch = 0; launch < LAUNCHES; launch++)
            VP_CHECK(VP_LAUNCH(spin, NULL, 1000));
        VP_CHECK(cuCtxSynchronize());
    }
}

SCENARIO load(long layers)
{
    while (layers--) {
        keep(8);
        keep(1);
    }
}

SCENARIO load_staged(long layers)
{
    while (layers--) {
        load(1);
        scratch(1);
    }
}

SCENARIO load_slowly(long layers)
{
    for (; layers--; usleep(PAUSE_US))
        load_staged(1);
}

SCENARIO fill_arena(long unused)
{
    (void)unused;
    while (cuMemAlloc(&kept[kept_count], 64 * MIB) == CUDA_SUCCESS)
        kept_count++;
    VP_CHECK(cuMemFree(kept[--kept_count]));
}

SCENARIO leak(long steps)
{
    while (steps--) {
        keep(4);
        work(1);
    }
}

SCENARIO leak_twice(long steps)
{
    while (steps--) {
        keep(3);
        keep(2);
        work(1);
    }
}

SCENARIO walk(long depth)
{
    if (depth)
        walk(depth - 1);
    else
        keep(2);
    __asm__ volatile(""); /* or the recursion becomes a loop */
}

SCENARIO leak_at_depths(long depths)
{
    for (long step = 0; step < 60; step++) {
        walk(step % depths);
        work(1);
    }
}

SCENARIO leak_by_many_callers(long rounds)
{
    while (rounds--) {
        leak(1);
        leak(1);
        leak(1);
        leak(1);
    }
}

SCENARIO leak_on_one_line(long steps)
{
    for (; steps--; usleep(PAUSE_US))
        TWICE(vp_alloc(4 * MIB));
}

SCENARIO churn_on_one_line(long times)
{
    while (times--)
        TWICE(scratch(1));
}

static char pageable[16 * MIB];

SCENARIO upload_model(long layers)
{
    while (layers--) {
        keep(16);
        VP_CHECK(cuMemcpyHtoD(kept[kept_count - 1], pageable, sizeof pageable));
    }
}

SCENARIO upload_batches(long batches)
{
    for (keep(16); batches--;)
        VP_CHECK(cuMemcpyHtoD(kept[kept_count - 1], pageable, sizeof pageable));
}

SCENARIO free_behind_work(long times)
{
    while (times--) {
        CUdeviceptr block = vp_alloc(MIB);
        VP_CHECK(VP_LAUNCH(spin, NULL, 50000000));
        VP_CHECK(cuMemFree(block));
    }
}

SCENARIO limit_files(long bytes)
{
    struct rlimit limit = {(rlim_t)bytes, (rlim_t)bytes};
    signal(SIGXFSZ, SIG_IGN);
    setrlimit(RLIMIT_FSIZE, &limit);
}

/* clang-format off */
static const struct step steps[] = {
    STEP(keep), STEP(free_all), STEP(scratch), STEP(work), STEP(load), STEP(load_staged),
    STEP(load_slowly), STEP(fill_arena), STEP(leak), STEP(leak_twice), STEP(leak_at_depths),
    STEP(leak_by_many_callers), STEP(leak_on_one_line), STEP(churn_on_one_line), STEP(limit_files),
    STEP(upload_model), STEP(upload_batches), STEP(free_behind_work), STEP(sleep_ms), STEP(die),
};
/* clang-format on */

int main(int argc, char **argv)
{
    vp_use_device(0);
    spin = vp_kernel("vp_spin");
    RUN_STEPS(steps, argc, argv);
    return 0;
}
