/* What the GPU is, and whether the other cases can run on it. */
#include "gpu/probes.h"

#include <unistd.h>

CASE(describe_the_machine)
{
    char name[256];
    int count = 0, version = 0;
    size_t free_bytes = 0, total = 0;
    VP_CHECK(cuInit(0));
    nvml_figures(); /* before our own context, so that any process is another's */
    use_device(0);
    VP_CHECK(cuDeviceGetName(name, sizeof name, 0));
    VP_CHECK(cuDeviceGetCount(&count));
    VP_CHECK(cuDriverGetVersion(&version));
    VP_CHECK(cuMemGetInfo(&free_bytes, &total));
    puts(name);
    figure("devices", count);
    figure("driver", version);
    figure("total_bytes", (double)total);
    figure("free_bytes", (double)free_bytes);
    figure("major", device_attribute(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR));
    figure("minor", device_attribute(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR));
    figure("processors", device_attribute(CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT));
    figure("integrated", device_attribute(CU_DEVICE_ATTRIBUTE_INTEGRATED));
    figure("exclusive", device_attribute(CU_DEVICE_ATTRIBUTE_COMPUTE_MODE));
    figure("pools", device_attribute(CU_DEVICE_ATTRIBUTE_MEMORY_POOLS_SUPPORTED));
    figure("vmm", device_attribute(CU_DEVICE_ATTRIBUTE_VIRTUAL_MEMORY_MANAGEMENT_SUPPORTED));

    CUdeviceptr block = vp_alloc(SMALL);
    VP_CHECK(VP_LAUNCH(vp_kernel("vp_fill"), NULL, block, 1, MARK, 1000));
    figure("kernels_work", vp_word_at(block) == MARK);
}

/* Without persistence mode, the kernel driver starts the card anew for each process that finds it
 * unused, which takes seconds. This keeps it open, and takes no context and no memory. */
CASE(keep_the_driver_open)
{
    VP_CHECK(cuInit(0));
    alarm(0);
    pause_at("open");
}
