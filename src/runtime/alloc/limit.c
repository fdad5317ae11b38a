#include "runtime/alloc/limit.h"

#include "runtime/alloc/device_pool.h"

#define DRIVER_POOL_STEP (32 * VP_MIB)
#define MOST_ROUNDS 256 /* other threads can take the room that we have made */

/* Under the device's lock. */
static struct VP_OWN_CACHE_LINE state {
    struct vp_reserve plain; /* stands for all memory outside the driver's pools */
    struct vp_reserve *claimed;
    uint64_t freeing_bytes;
    struct vp_byte_range taken; /* since it was last asked for */
} states[VP_MOST_DEVICES];

static VP_THREAD_LOCAL struct claim {
    struct vp_device *device; /* NULL if this thread has none */
    struct vp_reserve *reserve;
    uint64_t bytes;
} claim;

static VP_THREAD_LOCAL struct vp_free_in_flight *own_free;

static struct state *state_of(const struct vp_device *device)
{
    return &states[device->facts.ordinal];
}

uint64_t vp_leaving_bytes(const struct vp_device *device)
{
    return state_of(device)->freeing_bytes + vp_releasing_bytes(device);
}

static uint64_t taken_bytes(const struct vp_device *device)
{
    uint64_t bytes = device->account.gauges.owned + vp_leaving_bytes(device);
    for (const struct vp_reserve *at = state_of(device)->claimed; at; at = at->next)
        bytes += vp_excess(at->claimed, vp_excess(at->bytes, at->used));
    return bytes;
}

static void note_taken(const struct vp_device *device)
{
    struct vp_byte_range *taken = &state_of(device)->taken;
    taken->least = vp_min(taken->least, device->account.gauges.owned);
    taken->most = vp_max(taken->most, taken_bytes(device));
}

struct vp_byte_range vp_taken_range(const struct vp_device *device)
{
    struct vp_byte_range past = state_of(device)->taken;
    state_of(device)->taken = (struct vp_byte_range){UINT64_MAX, 0};
    note_taken(device);
    return past;
}

uint64_t vp_limit_room(const struct vp_device *device)
{
    return vp_excess(device->facts.limit_bytes, taken_bytes(device));
}

static void add_claim(struct vp_device *device, uint64_t bytes, struct vp_reserve *reserve)
{
    claim = (struct claim){device, reserve ? reserve : &state_of(device)->plain, bytes};
    if (!claim.reserve->claimed)
        LL_PREPEND(state_of(device)->claimed, claim.reserve);
    claim.reserve->claimed += bytes;
    note_taken(device);
}

bool vp_limit_claim_locked(struct vp_device *device, uint64_t bytes)
{
    bool fits = bytes <= vp_limit_room(device);
    if (fits)
        add_claim(device, bytes, NULL);
    return fits;
}

void vp_limit_end_claim_locked(void)
{
    claim.reserve->claimed -= claim.bytes;
    if (!claim.reserve->claimed)
        LL_DELETE(state_of(claim.device)->claimed, claim.reserve);
    claim.device = NULL;
}

void vp_limit_end_claim(void)
{
    struct vp_device *device = claim.device;
    if (!device)
        return;
    vp_lock(&device->lock);
    vp_limit_end_claim_locked();
    vp_unlock(&device->lock);
}

struct shortfall {
    uint64_t bytes;
    uint64_t our_idle, drivers_idle; /* that could be reclaimed */
};

/* It makes the claim if nothing is short. */
static struct shortfall try_claim(struct vp_device *device, uint64_t bytes,
                                  struct vp_reserve *reserve)
{
    const struct vp_gauges *gauges = &device->account.gauges;
    uint64_t limit = device->facts.limit_bytes;
    vp_lock(&device->lock);
    /* A pool that has overshot may be too fragmented to use what it has, and would grow again. */
    bool may_reuse = reserve && gauges->owned <= limit + DRIVER_POOL_STEP;
    uint64_t reusable = may_reuse ? vp_excess(reserve->bytes, reserve->used + reserve->claimed) : 0;
    struct shortfall shortfall = {vp_excess(taken_bytes(device) + bytes, limit + reusable),
                                  vp_idle_bytes(device) + vp_releasing_bytes(device),
                                  vp_excess(vp_driver_idle(gauges), reusable)};
    if (!shortfall.bytes)
        add_claim(device, bytes, reserve);
    vp_unlock(&device->lock);
    return shortfall;
}

bool vp_limit_claim(struct vp_device *device, uint64_t bytes, struct vp_reserve *reserve)
{
    if (device->facts.limit_bytes == VP_NO_LIMIT) {
        vp_lock(&device->lock);
        add_claim(device, vp_min(bytes, device->facts.total_bytes + 1), reserve);
        vp_unlock(&device->lock);
        return true;
    }
    bool has_trimmed = false;
    for (int round = 0; bytes <= device->facts.limit_bytes && round < MOST_ROUNDS; round++) {
        struct shortfall shortfall = try_claim(device, bytes, reserve);
        if (!shortfall.bytes)
            return true;
        bool trims = shortfall.bytes > shortfall.our_idle;
        if (trims && (has_trimmed || shortfall.bytes > shortfall.our_idle + shortfall.drivers_idle))
            break;
        has_trimmed |= trims;
        vp_reclaim(device, (struct vp_demand){trims ? VP_IDLE_DRIVER_POOLS : VP_IDLE_OURS,
                                              shortfall.bytes, .may_wait = !trims});
        vp_reclaim_await(device);
    }
    return false;
}

void vp_free_in_flight_begin(struct vp_free_in_flight *in_flight)
{
    in_flight->devices = 0;
    own_free = in_flight;
}

void vp_free_in_flight_end(struct vp_free_in_flight *in_flight)
{
    own_free = NULL;
    VP_EACH_DEVICE (device, in_flight->devices) {
        vp_lock(&device->lock);
        state_of(device)->freeing_bytes -= in_flight->bytes[device->facts.ordinal];
        vp_unlock(&device->lock);
    }
}

void vp_limit_observe(struct vp_device *device, const struct vp_change *change)
{
    if (change->cause == VP_CAUSE_DRIVER_ALLOC && claim.device == device)
        vp_limit_end_claim_locked();
    if (change->before.owned != change->after.owned)
        note_taken(device);
    uint64_t fall = vp_excess(change->before.owned, change->after.owned);
    if (!fall || !own_free)
        return;
    uint64_t *bytes = &own_free->bytes[device->facts.ordinal];
    *bytes = fall + (own_free->devices & device->bit ? *bytes : 0);
    own_free->devices |= device->bit;
    state_of(device)->freeing_bytes += fall;
}
