/* Allocates and frees without a pause until its input ends. Then it prints how often NVML has
 * listed the card's processes, and how many seconds have passed. */
#include "support/program.h"

#include <dlfcn.h>
#include <inttypes.h>
#include <poll.h>
#include <time.h>

static double now(void)
{
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return (double)time.tv_sec + 1e-9 * (double)time.tv_nsec;
}

int main(void)
{
    double start = now();
    vp_use_device(0);
    while (poll(&(struct pollfd){.events = POLLIN}, 1, 0) == 0)
        VP_CHECK(cuMemFree(vp_alloc(64 << 20)));
    void *nvml = dlopen("libnvidia-ml.so.1", RTLD_LAZY);
    uint64_t (*listings)(void) = nvml ? dlsym(nvml, "vpsim_nvml_listings") : NULL;
    if (!listings)
        return EXIT_FAILURE;
    uint64_t count = listings();
    printf("%" PRIu64 " %f\n", count, now() - start);
    return 0;
}
