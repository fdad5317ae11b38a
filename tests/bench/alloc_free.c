/* alloc_free plain|async: prints the device, then "BYTES MICROSECONDS" for each size, the median
 * time of one allocation and its free on an idle device. The async pair includes a wait for its
 * stream, as a plain free does, and its pool is told to keep its memory. */
#include "support/program.h"

#include <stdbool.h>
#include <string.h>
#include <time.h>

enum {
    WARM_UP = 10,
    PAIRS = 201
};

static double now_us(void)
{
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return (double)time.tv_sec * 1e6 + (double)time.tv_nsec / 1e3;
}

static double time_pair(size_t bytes, CUstream stream)
{
    CUdeviceptr block = 0;
    double start = now_us();
    if (stream) {
        VP_CHECK(cuMemAllocAsync(&block, bytes, stream));
        VP_CHECK(cuMemFreeAsync(block, stream));
        VP_CHECK(cuStreamSynchronize(stream));
    } else {
        VP_CHECK(cuMemFree(vp_alloc(bytes)));
    }
    return now_us() - start;
}

static int ascending(const void *a, const void *b)
{
    return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

static void describe_machine(void)
{
    char name[256];
    int count = 0, version = 0;
    size_t total = 0;
    VP_CHECK(cuDeviceGetName(name, sizeof name, 0));
    VP_CHECK(cuDeviceTotalMem(&total, 0));
    VP_CHECK(cuDeviceGetCount(&count));
    VP_CHECK(cuDriverGetVersion(&version));
    printf("%s, %zu MiB, 1 of %d devices, driver API %d\n", name, total >> 20, count, version);
}

static CUstream stream_with_lasting_pool(void)
{
    CUmemoryPool pool = NULL;
    cuuint64_t keep_all = UINT64_MAX;
    VP_CHECK(cuDeviceGetDefaultMemPool(&pool, 0));
    VP_CHECK(cuMemPoolSetAttribute(pool, CU_MEMPOOL_ATTR_RELEASE_THRESHOLD, &keep_all));
    return vp_stream(CU_STREAM_NON_BLOCKING);
}

int main(int argc, char **argv)
{
    static const size_t sizes[] = {4 << 10, 4 << 20, 64 << 20, 512 << 20};
    bool async = argc == 2 && strcmp(argv[1], "async") == 0;
    if (!async && (argc != 2 || strcmp(argv[1], "plain") != 0)) {
        fputs("Usage: alloc_free plain|async\n", stderr);
        return 2;
    }
    vp_use_device(0);
    describe_machine();
    CUstream stream = async ? stream_with_lasting_pool() : NULL;
    for (size_t index = 0; index < sizeof sizes / sizeof *sizes; index++) {
        double times[WARM_UP + PAIRS];
        for (int pair = 0; pair < WARM_UP + PAIRS; pair++)
            times[pair] = time_pair(sizes[index], stream);
        qsort(times + WARM_UP, PAIRS, sizeof *times, ascending);
        printf("%zu %.2f\n", sizes[index], times[WARM_UP + PAIRS / 2]);
    }
    return 0;
}
