#include "runtime/track/memory_info.h"

#include "runtime/alloc/device_pool.h"
#include "runtime/track/driver_pools.h"

#define RELEASE_TIMEOUT (10 * VP_MS)

CUresult vp_memory_info(vp_cuMemGetInfo_v2_fn *real, size_t *free_bytes, size_t *total_bytes)
{
    struct vp_context *context = vp_context_current();
    if (!context)
        return real(free_bytes, total_bytes);

    struct vp_device *device = context->device;
    uint64_t limit = device->facts.limit_bytes, idle, allowed;
    if (limit != VP_NO_LIMIT)
        vp_driver_pools_refresh(device);
    /* Memory that is being released could be counted twice, or not at all. So we ask again after
     * it, for a short while. */
    int64_t deadline = vp_clock_now() + RELEASE_TIMEOUT;
    for (bool is_steady = false; !is_steady;) {
        uint64_t release_count = vp_release_count;
        CUresult result = real(free_bytes, total_bytes);
        if (result != CUDA_SUCCESS)
            return result;
        vp_lock(&device->lock);
        allowed = vp_excess(limit, device->account.gauges.owned - vp_idle_bytes(device));
        idle = vp_idle_bytes(device) + vp_releasing_bytes(device);
        is_steady = (!vp_releasing_bytes(device) && release_count == vp_release_count) ||
                    vp_clock_now() >= deadline;
        while (vp_releasing_bytes(device) &&
               vp_wait_until(&device->changed, &device->lock, deadline))
            continue;
        vp_unlock(&device->lock);
    }
    uint64_t total = total_bytes ? *total_bytes : device->facts.total_bytes;
    if (free_bytes)
        *free_bytes = vp_min(vp_min(*free_bytes + idle, vp_max(total, *free_bytes)), allowed);
    if (total_bytes)
        *total_bytes = vp_min(total, limit);
    return CUDA_SUCCESS;
}
