/* trainer STEP...: reports tensors as PyTorch's allocator does, as fast as it can. The file
 * "levels" outlives a kill, and holds the total before and after the latest report, and their
 * count. */
#include "runtime/track/mock_pytorch.h"
#include "support/program.h"
#include "support/steps.h"

#include <fcntl.h>
#include <sys/mman.h>

#define RESERVED ((size_t)1 << 30)
#define SIZES 1009

static volatile int64_t *levels;

static void report(uintptr_t address, int64_t bytes)
{
    levels[0] = levels[1];
    levels[1] += bytes;
    report_usage((void *)address, bytes, (size_t)levels[1], RESERVED, (struct c10_device){1, 0});
    levels[2]++;
}

SCENARIO make_weights(long count)
{
    static uintptr_t next = RESERVED;
    while (count--)
        report(next += 1 << 20, 1 << 20);
}

/* Each size differs from those around it, so a lost event shows in the total. */
SCENARIO train(long steps)
{
    static int64_t step;
    for (; steps--; step++) {
        report(4 * RESERVED, 512 * (1 + step % SIZES));
        report(4 * RESERVED, -512 * (1 + step % SIZES));
    }
}

SCENARIO use_scratch(long times)
{
    while (times--)
        VP_CHECK(cuMemFree(vp_alloc(4096)));
}

SCENARIO hold(long unused)
{
    (void)unused;
    puts("holding");
    fflush(stdout);
    getchar();
}

static const struct step steps[] = {STEP(make_weights), STEP(train),    STEP(use_scratch),
                                    STEP(hold),         STEP(sleep_ms), STEP(die)};

int main(int argc, char **argv)
{
    levels = mmap(NULL, 3 * sizeof *levels, PROT_READ | PROT_WRITE, MAP_SHARED,
                  open("levels", O_RDWR), 0);
    vp_use_device(0);
    vp_alloc(512);
    RUN_STEPS(steps, argc, argv);
    return 0;
}
