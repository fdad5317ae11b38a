#include "runtime/alloc/retry.h"

#include "runtime/alloc/device_pool.h"

bool vp_retry_after_reclaim(struct vp_retry *retry)
{
    if (retry->attempts_left-- <= 0)
        return false;
    struct vp_context *current = retry->devices == VP_ALL_DEVICES ? vp_context_current() : NULL;
    uint64_t needy = current ? current->device->bit : retry->devices;
    VP_EACH_DEVICE (device, VP_ALL_DEVICES) {
        /* The request's own size nearly always does it. Small blocks may free no whole page. */
        bool is_needy = needy & device->bit;
        bool takes_all = !is_needy || !retry->bytes || retry->has_retried;
        struct vp_demand demand = {VP_IDLE_OURS, .bytes = takes_all ? VP_ALL_BYTES : retry->bytes};
        demand.may_wait = is_needy && vp_reclaim_could_make_room(device, retry->bytes);
        vp_reclaim(device, demand);
        if (is_needy)
            vp_reclaim_await(device);
    }
    /* What another thread has released since the call began counts too. */
    uint64_t before = retry->release_count;
    retry->release_count = vp_release_count;
    retry->has_retried = true;
    return retry->release_count != before;
}
