#define VRAMPOOL_BUILDING_LIBRARY
#include "runtime/service/trim.h"

#include "base/quantity.h"
#include "runtime/alloc/reclaim.h"
#include "runtime/core/process.h"
#include "runtime/pools/handle_cache.h"
#include "runtime/sync/capture.h"
#include "runtime/sync/idle.h"

#include <vrampool.h>

#define RETRY_PAUSE VP_MS

static struct vp_gauges gauges_of(struct vp_device *device)
{
    vp_lock(&device->lock);
    struct vp_gauges gauges = device->account.gauges;
    vp_unlock(&device->lock);
    return gauges;
}

static uint64_t idle_bytes(struct vp_device *device)
{
    vp_lock(&device->lock);
    uint64_t bytes = vp_device_idle_bytes(device);
    vp_unlock(&device->lock);
    return bytes;
}

/* Adds to `released`. Returns false if the device is busy. Retained handles need no wait, so they
 * go back even then. */
static bool trim_device(struct vp_device *device, bool may_wait, uint64_t *released)
{
    *released += vp_handle_cache_reclaim(device, UINT64_MAX);
    struct vp_gauges before = gauges_of(device);
    if (!may_wait && !idle_bytes(device))
        return true;
    uint64_t held = may_wait ? 0 : vp_idle_hold(device);
    if (!may_wait && !held)
        return false;
    vp_give_back_bytes(device, UINT64_MAX);
    /* Other threads may allocate and free meanwhile, which moves either gauge alone. */
    *released += vp_min(before.cached, vp_excess(before.owned, gauges_of(device).owned));
    if (held)
        vp_idle_release(held);
    return true;
}

int vp_trim(uint64_t devices, int64_t timeout_ns, struct vp_text *report)
{
    if (vp_captures) {
        vp_text_add(report, "a stream capture is under way\n");
        return VRAMPOOL_BUSY;
    }
    int64_t start = vp_clock_now();
    uint64_t left = devices & vp_used_devices, released[VP_MOST_DEVICES] = {0};
    for (;;) {
        VP_EACH_DEVICE (device, left) {
            uint64_t *bytes = &released[device->facts.ordinal];
            if (!trim_device(device, timeout_ns == VP_TRIM_LIKE_A_FREE, bytes))
                continue;
            left &= ~device->bit;
            vp_text_add(report, "device %d: gave back %s, still owns %s\n", device->facts.ordinal,
                        vp_size_label(*bytes).text, vp_size_label(gauges_of(device).owned).text);
        }
        if (!left || vp_exiting || vp_clock_now() - start >= timeout_ns)
            break;
        vp_clock_sleep(RETRY_PAUSE);
    }
    VP_EACH_DEVICE (device, left)
        vp_text_add(report, "device %d: keeps %s, because it was never seen without running work\n",
                    device->facts.ordinal, vp_size_label(gauges_of(device).cached).text);
    return left ? VRAMPOOL_BUSY : VRAMPOOL_OK;
}
