#include "runtime/alloc/limit.h"

#include "runtime/alloc/reclaim.h"
#include "runtime/track/driver_pools.h"

#define DRIVER_POOL_STEP (32 * VP_MIB)
#define MOST_ROUNDS 256 /* other threads can take the room that we have made */

static VP_THREAD_LOCAL struct {
    struct vp_device *device;
    uint64_t bytes, *total;
} claim;

static VP_THREAD_LOCAL struct vp_free_in_flight *departing;

struct standing {
    uint64_t lacking;
    uint64_t our_idle, drivers_idle; /* that could go back */
};

static uint64_t taken_bytes(const struct vp_device *device)
{
    return device->account.gauges.owned + device->claimed_bytes + device->leaving_bytes +
           device->returning_bytes + vp_driver_pools_growth(device);
}

uint64_t vp_limit_room(const struct vp_device *device)
{
    return vp_excess(device->facts.limit_bytes, taken_bytes(device));
}

/* Under the device's lock. */
static struct standing weigh(const struct vp_device *device, uint64_t bytes,
                             struct vp_reserve *reserve)
{
    const struct vp_gauges *gauges = &device->account.gauges;
    uint64_t limit = device->facts.limit_bytes;
    /* A pool that has overshot may be too fragmented to use what it has, and would grow again. */
    bool may_reuse = reserve && gauges->owned <= limit + DRIVER_POOL_STEP;
    uint64_t reusable = may_reuse ? vp_excess(reserve->bytes, reserve->used + reserve->claimed) : 0;
    return (struct standing){vp_excess(taken_bytes(device) + bytes, limit + reusable),
                             vp_device_idle_bytes(device) + device->returning_bytes,
                             vp_excess(vp_driver_idle(gauges), reusable)};
}

bool vp_limit_claim(struct vp_device *device, uint64_t bytes, struct vp_reserve *reserve)
{
    if (device->facts.limit_bytes == VP_NO_LIMIT)
        return true;
    bool trimmed = false;
    uint64_t *total = reserve ? &reserve->claimed : &device->claimed_bytes;
    for (int round = 0; bytes <= device->facts.limit_bytes && round < MOST_ROUNDS; round++) {
        vp_lock(&device->lock);
        struct standing now = weigh(device, bytes, reserve);
        *total += now.lacking ? 0 : bytes;
        vp_unlock(&device->lock);
        if (!now.lacking) {
            claim.device = device;
            claim.bytes = bytes;
            claim.total = total;
            return true;
        }
        if (now.lacking <= now.our_idle) {
            vp_give_back_bytes(device, now.lacking);
        } else if (!trimmed && now.lacking <= now.our_idle + now.drivers_idle) {
            vp_driver_pools_trim(device);
            trimmed = true;
        } else {
            break;
        }
    }
    return false;
}

static void end_claim(void)
{
    *claim.total -= claim.bytes;
    claim.device = NULL;
}

void vp_limit_release(void)
{
    struct vp_device *device = claim.device;
    if (!device)
        return;
    vp_lock(&device->lock);
    end_claim();
    vp_unlock(&device->lock);
}

void vp_free_in_flight_begin(struct vp_free_in_flight *departure)
{
    departure->devices = 0;
    departing = departure;
}

void vp_free_in_flight_end(struct vp_free_in_flight *departure)
{
    departing = NULL;
    VP_EACH_DEVICE (device, departure->devices) {
        vp_lock(&device->lock);
        device->leaving_bytes -= departure->bytes[device->facts.ordinal];
        vp_unlock(&device->lock);
    }
}

void vp_limit_observe(struct vp_device *device, const struct vp_change *change)
{
    if (change->cause == VP_CAUSE_DRIVER_ALLOC && claim.device == device)
        end_claim();
    uint64_t fall = vp_excess(change->before.owned, change->after.owned);
    if (!fall || !departing)
        return;
    uint64_t *bytes = &departing->bytes[device->facts.ordinal];
    *bytes = fall + (departing->devices & device->bit ? *bytes : 0);
    departing->devices |= device->bit;
    device->leaving_bytes += fall;
}
