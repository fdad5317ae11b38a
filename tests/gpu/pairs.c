/* The median time of one allocation and its free, in microseconds, for each scene and size. */
#include "gpu/probes.h"

#define WARM_UP 5
#define MOST_PAIRS 201
#define LEAST_PAIRS 5
#define SECONDS_EACH 0.1
#define BUSY_STREAMS 8
#define KERNEL_NS 20000

static CUstream ordered, busy[BUSY_STREAMS];
static CUfunction spin;

static double time_pair(size_t bytes, int busy_streams)
{
    for (int index = 0; index < busy_streams; index++)
        VP_CHECK(VP_LAUNCH(spin, busy[index], KERNEL_NS));
    double start = now_s();
    if (ordered) {
        CUdeviceptr block = 0;
        VP_CHECK(cuMemAllocAsync(&block, bytes, ordered));
        VP_CHECK(cuMemFreeAsync(block, ordered));
        VP_CHECK(cuCtxSynchronize()); /* as a plain free waits */
    } else {
        VP_CHECK(cuMemFree(vp_alloc(bytes)));
    }
    return now_s() - start;
}

static int ascending(const void *a, const void *b)
{
    return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

static void time_sizes(const char *scene, int busy_streams)
{
    static const size_t sizes[] = {SMALL, LARGE, 64 * MIB, 512 * MIB};
    for (size_t index = 0; index < COUNT(sizes); index++) {
        double times[MOST_PAIRS];
        size_t count = 0;
        for (int pair = 0; pair < WARM_UP; pair++)
            time_pair(sizes[index], busy_streams);
        double end = now_s() + SECONDS_EACH;
        while (count < LEAST_PAIRS || (count < MOST_PAIRS && now_s() < end))
            times[count++] = time_pair(sizes[index], busy_streams);
        qsort(times, count, sizeof *times, ascending);
        printf("# %s:%zu %.2f\n", scene, sizes[index], times[count / 2] * 1e6);
        VP_CHECK(cuCtxSynchronize());
    }
}

static void time_scenes(void)
{
    spin = vp_kernel("vp_spin");
    time_sizes("idle", 0);
    for (int index = 0; index < 10000; index++)
        vp_alloc(index % 50 ? 16 * KIB : 2 * MIB);
    time_sizes("crowded", 0);
    for (int index = 0; index < BUSY_STREAMS; index++)
        busy[index] = new_stream();
    time_sizes("busy", BUSY_STREAMS);
}

CASE(time_plain_pairs)
{
    use_device(0);
    time_scenes();
}

CASE(time_stream_ordered_pairs)
{
    cuuint64_t keep_all = UINT64_MAX;
    use_device(0);
    need_attribute(CU_DEVICE_ATTRIBUTE_MEMORY_POOLS_SUPPORTED, "stream-ordered pools");
    VP_CHECK(cuMemPoolSetAttribute(default_pool(), CU_MEMPOOL_ATTR_RELEASE_THRESHOLD, &keep_all));
    ordered = new_stream();
    time_scenes();
}
