#include "runtime/pools/setup.h"

#include "runtime/alloc/allocation.h"
#include "runtime/pools/backend.h"
#include "runtime/sync/events.h"

#include <stdlib.h>

/* A pool of whole blocks keeps one only if it can both fence it and release it with no new wait. */
static const char *why_keep_no_block(const struct vp_device *device)
{
    const char *connections = getenv("CUDA_DEVICE_MAX_CONNECTIONS");
    if (vp_settings.cache_bytes == 0)
        return "VRAMPOOL_CACHE is 0";
    if (vp_settings.decay_ns == 0)
        return "VRAMPOOL_DECAY is 0";
    if (!vp_driver_has_context_events())
        return VP_POOL_WOULD_WAIT "the driver is older than 12.5";
    if (!vp_device_attribute(device->facts.ordinal, CU_DEVICE_ATTRIBUTE_MEMORY_POOLS_SUPPORTED))
        return VP_POOL_WOULD_WAIT "it has no stream-ordered frees";
    if (connections && atoi(connections) == 1) /* NOLINT(cert-err34-c): as the driver reads it */
        return VP_POOL_WOULD_WAIT "CUDA_DEVICE_MAX_CONNECTIONS is 1";
    return NULL;
}

static struct vp_pool *create(struct vp_device *device, const struct vp_pool_ops *ops)
{
    return ops->create(&(struct vp_pool_setup){
        .blocks = vp_blocks_of(device),
        .backend = vp_driver_backend(device),
        .record_bytes = sizeof(struct vp_allocation),
        .card_bytes = device->facts.total_bytes,
        .most_idle = vp_settings.cache_bytes,
        .decay = vp_settings.decay_ns,
    });
}

void vp_pool_set_up(struct vp_context *context)
{
    static atomic_uint_fast64_t done;
    struct vp_device *device = context->device;
    const struct vp_pool_ops *ops = vp_pool_ops_of(vp_settings.pool);
    if (!ops || atomic_fetch_or(&done, device->bit) & device->bit)
        return;

    struct vp_pool *pool = ops->suballocates && device->facts.vmm ? create(device, ops) : NULL;
    if (ops->suballocates && !pool) {
        VP_WARN_ONCE("device %d %s; it gets VRAMPOOL_POOL=cache", device->facts.ordinal,
                     device->facts.vmm ? "could not reserve addresses for pages of 2 MiB"
                                       : "has no virtual memory management");
        ops = &vp_cache_pool;
    }
    const char *reason = pool ? NULL : why_keep_no_block(device);
    if (!pool && !reason && !(pool = create(device, ops)))
        vp_reuse_disable_for_no_memory();
    vp_pool_install(device, pool, reason);
}
