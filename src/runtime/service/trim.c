#define VRAMPOOL_BUILDING_LIBRARY
#include "runtime/service/trim.h"

#include "base/quantity.h"
#include "runtime/alloc/reclaim.h"
#include "runtime/sync/capture.h"

#include <vrampool.h>

#define TIME_BETWEEN_ATTEMPTS VP_MS

int vp_trim(uint64_t devices, int64_t timeout_ns, struct vp_text *report)
{
    if (vp_captures) {
        vp_text_add(report, "a stream capture is under way\n");
        return VRAMPOOL_BUSY;
    }
    struct vp_demand demand = {VP_IDLE_OURS, VP_ALL_BYTES, .is_background = true,
                               .may_wait = timeout_ns == VP_TRIM_LIKE_A_FREE};
    int64_t deadline = vp_clock_now() + timeout_ns;
    uint64_t left = devices & vp_used_devices, released[VP_MOST_DEVICES] = {0};
    for (;;) {
        VP_EACH_DEVICE (device, left) {
            int ordinal = device->facts.ordinal;
            struct vp_reclaimed reclaimed = vp_reclaim(device, demand);
            released[ordinal] += reclaimed.bytes;
            if (!reclaimed.is_complete)
                continue;
            vp_reclaim_await(device);
            left &= ~device->bit;
            vp_text_add(report, "device %d: gave back %s, still owns %s\n", ordinal,
                        vp_size_label(released[ordinal]).text,
                        vp_size_label(vp_device_gauges(device).owned).text);
        }
        if (!left || vp_exiting || vp_clock_now() >= deadline)
            break;
        vp_clock_sleep(TIME_BETWEEN_ATTEMPTS);
    }
    VP_EACH_DEVICE (device, left)
        vp_text_add(report, "device %d: keeps %s, because it was never seen without running work\n",
                    device->facts.ordinal, vp_size_label(vp_device_gauges(device).cached).text);
    return left ? VRAMPOOL_BUSY : VRAMPOOL_OK;
}
