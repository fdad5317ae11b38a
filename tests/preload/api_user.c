/* A program that uses vrampool.h, and must run with or without the library. */
#include <cuda.h>
#include <stdio.h>
#include <vrampool.h>

static void show(const char *when)
{
    struct vrampool_stats stats = {0};
    int status = vrampool_device_stats(0, &stats, sizeof stats);
    printf("%s: %d, live %d, cached %d, hits %d\n", when, status, (int)(stats.live_bytes >> 20),
           (int)(stats.cached_bytes >> 20), (int)stats.pool_hits);
}

int main(void)
{
    CUcontext context;
    CUdeviceptr kept, freed;
    printf("api %d, version %s\n", vrampool_api_version(), vrampool_version() ? "known" : "none");
    printf("early mark: %d\n", vrampool_mark("too early"));
    show("early");
    if (cuInit(0) || cuDevicePrimaryCtxRetain(&context, 0) || cuCtxSetCurrent(context) ||
        cuMemAlloc(&kept, 4 << 20))
        return 1;
    for (int left = 3; left--;) {
        if (cuMemAlloc(&freed, 8 << 20) || cuMemFree(freed))
            return 1;
    }
    printf("mark: %d\n", vrampool_mark("<b>\"step\" 1\033[2J"));
    show("busy");
    printf("trim: %d\n", vrampool_trim(VRAMPOOL_ALL_DEVICES));
    show("trimmed");
    return 0;
}
