#include "runtime/alloc/reclaim.h"

#include "runtime/alloc/allocation.h"
#include "runtime/alloc/pending.h"
#include "runtime/alloc/quarantine.h"
#include "runtime/core/errors.h"
#include "runtime/pools/arena.h"
#include "runtime/pools/handle_cache.h"
#include "runtime/sync/capture.h"
#include "runtime/sync/idle.h"
#include "runtime/track/driver_pools.h"

#include <stdlib.h>

#define ROOM_STAYS_FRESH (10 * VP_MS)
#define INFO_ATTEMPTS 100
#define STREAMED_BLOCKS_A_LOOK 16

atomic_uint_fast64_t vp_release_count;

struct demand {
    enum {
        OVER_BOUNDS,
        OVER_BOUNDS_OR_OLD,
        ANY
    } blocks;
    uint64_t coming; /* bytes that are about to be allocated */
    uint64_t kept;   /* idle bytes that may stay whatever the rules */
};

/* Under the device's lock. */
static struct vp_allocation *choose(struct vp_device *device, struct demand demand, int64_t now)
{
    const struct vp_account *account = &device->account;
    struct vp_cache_entry *entry = NULL;
    if (device->cache.idle_bytes <= demand.kept)
        return NULL;
    if (demand.blocks == ANY || vp_reuse_obstacle(device)) {
        entry = vp_cache_largest(&device->cache);
    } else {
        struct vp_cache_pressure pressure =
            vp_cache_pressure_of(demand.blocks == OVER_BOUNDS ? 0 : now, &account->gauges,
                                 account->peak_unpooled, device->room_bytes, demand.coming);
        entry = vp_cache_surplus(&device->cache, &pressure);
    }
    return entry ? vp_allocation_of(entry) : NULL;
}

/* Under the device's lock. */
static uint64_t spare_bytes(const struct vp_device *device)
{
    return device->cache.idle_bytes + vp_arena_spare_bytes(device->arena);
}

/* Likewise. */
static bool is_room_stale(const struct vp_device *device, int64_t now)
{
    return spare_bytes(device) > VP_CACHE_ALLOWANCE &&
           now - device->room_asked_at > ROOM_STAYS_FRESH;
}

bool vp_give_back_may_be_due(struct vp_device *device, int64_t now)
{
    const struct vp_arena *arena = device->arena;
    return is_room_stale(device, now) || device->pending_blocks ||
           choose(device, (struct demand){.blocks = OVER_BOUNDS_OR_OLD}, now) ||
           (arena && (arena->unready_blocks || vp_arena_has_surplus(arena, true)));
}

/* Other processes change the device's free figure. Unless forced, it matters only past the
 * allowance. */
static void refresh_room(struct vp_device *device, bool forced)
{
    vp_lock(&device->lock);
    bool is_due =
        forced ? device->account.gauges.cached > 0 : is_room_stale(device, vp_clock_coarse());
    vp_unlock(&device->lock);
    size_t free_bytes, total;
    if (!is_due || !vp_device_ask_memory(device, &free_bytes, &total))
        return;
    vp_lock(&device->lock);
    device->room_bytes =
        vp_min(free_bytes + device->account.gauges.owned, device->facts.limit_bytes);
    device->room_asked_at = vp_clock_coarse();
    vp_unlock(&device->lock);
}

static bool has_surplus(struct vp_device *device, struct demand demand)
{
    refresh_room(device, false);
    vp_lock(&device->lock);
    bool found = choose(device, demand, vp_clock_coarse()) != NULL;
    if (device->arena && !found)
        found = device->arena->quarantined ||
                (demand.blocks == ANY
                     ? spare_bytes(device) > demand.kept
                     : vp_arena_has_surplus(device->arena, demand.blocks == OVER_BOUNDS_OR_OLD));
    vp_unlock(&device->lock);
    return found;
}

/* Out of the pool and the ledger, with its context pinned; or NULL. */
static struct vp_allocation *withdraw(struct vp_device *device, struct demand demand)
{
    vp_lock(&device->lock);
    struct vp_allocation *allocation = choose(device, demand, vp_clock_coarse());
    if (allocation && vp_context_get(allocation->context)) {
        vp_cache_remove(&device->cache, &allocation->entry);
        vp_blocks_move(&device->blocks, &allocation->block, VP_BLOCK_ABSENT, VP_CAUSE_OTHER);
        device->returning_bytes += allocation->entry.capacity;
    } else {
        allocation = NULL;
    }
    vp_unlock(&device->lock);
    return allocation;
}

static bool hand_over(struct vp_allocation *allocation)
{
    struct vp_context *context = allocation->context;
    struct vp_device *device = context->device;
    struct vp_guard guard;
    bool freed = false;
    if (vp_guard_enter(context, &guard)) {
        freed = vp_note_result(vp_next.cuMemFree_v2(allocation->block.range.base)) == CUDA_SUCCESS;
        vp_guard_leave(&guard);
    }

    vp_lock(&device->lock);
    vp_release_count += freed;
    device->returning_bytes -= allocation->entry.capacity;
    if (freed)
        free(allocation);
    else
        vp_allocation_restore(allocation, VP_BLOCK_STRANDED);
    vp_unlock(&device->lock);
    vp_context_put(context);
    return freed;
}

static void give_back(struct vp_device *device, struct demand demand)
{
    struct vp_allocation *allocation;
    /* Nothing is freed at exit, unless the driver is still there to say that it needs memory. */
    if (demand.blocks == ANY)
        vp_arena_trim_to(device->arena, demand.kept);
    else if (!vp_exiting)
        vp_arena_trim_surplus(device->arena, demand.blocks == OVER_BOUNDS_OR_OLD);
    while ((!vp_exiting || demand.blocks == ANY) && (allocation = withdraw(device, demand))) {
        if (!hand_over(allocation))
            vp_reuse_disable("the driver refused to take a block back");
    }
}

/* Returns false if blocks had to stay. */
static bool give_back_if_idle(struct vp_device *device, struct demand demand)
{
    if (vp_captures || vp_exiting)
        return true;
    vp_deferred_poll(device);
    vp_streamed_reap(device, STREAMED_BLOCKS_A_LOOK);
    if (!has_surplus(device, demand))
        return true;
    uint64_t held = vp_idle_hold(device);
    if (held) {
        vp_quarantine_lift(device);
        give_back(device, demand);
        vp_idle_release(held);
    }
    return held;
}

void vp_give_back_if_idle(struct vp_device *device, uint64_t coming)
{
    give_back_if_idle(device, (struct demand){OVER_BOUNDS_OR_OLD, .coming = coming});
}

VP_APART void vp_give_back_surplus(struct vp_device *device)
{
    /* Other threads may have submitted work during the free's own wait. Only the bounds, and no
     * mere age, are worth waiting for that too; and never with a capture held back. */
    if (!give_back_if_idle(device, (struct demand){.blocks = OVER_BOUNDS_OR_OLD}) && !vp_captures)
        give_back(device, (struct demand){.blocks = OVER_BOUNDS});
}

/* The margin is for small idle blocks, which can keep whole pages in use. */
static bool could_fit(struct vp_device *device, uint64_t bytes)
{
    refresh_room(device, true);
    vp_lock(&device->lock);
    uint64_t kept = device->account.gauges.owned - vp_device_idle_bytes(device);
    uint64_t room = vp_excess(device->room_bytes, kept);
    vp_unlock(&device->lock);
    return bytes <= room + VP_CACHE_ALLOWANCE;
}

static uint64_t returning_bytes(struct vp_device *device)
{
    vp_lock(&device->lock);
    uint64_t bytes = device->returning_bytes;
    vp_unlock(&device->lock);
    return bytes;
}

static uint64_t idle_bytes(struct vp_device *device)
{
    vp_lock(&device->lock);
    uint64_t bytes = spare_bytes(device);
    vp_unlock(&device->lock);
    return bytes;
}

void vp_give_back_bytes(struct vp_device *device, uint64_t bytes)
{
    bytes = vp_excess(bytes, returning_bytes(device));
    bytes = vp_excess(bytes, vp_handle_cache_reclaim(device, bytes));
    if (idle_bytes(device) < bytes) {
        vp_streamed_reap(device, INT32_MAX);
        vp_deferred_reap(device, true);
    }
    if (idle_bytes(device) < bytes)
        vp_quarantine_lift(device);
    if (bytes)
        give_back(device, (struct demand){ANY, .kept = vp_excess(idle_bytes(device), bytes)});
    while (returning_bytes(device))
        vp_pause();
}

void vp_give_back_all(uint64_t devices, uint64_t wanted_bytes)
{
    /* Handles need no wait. An allocation that still fails without them comes here again. */
    uint64_t released = 0;
    VP_EACH_DEVICE (device, VP_ALL_DEVICES)
        released += vp_handle_cache_reclaim(device, UINT64_MAX);
    if (released && wanted_bytes)
        return;
    VP_EACH_DEVICE (device, VP_ALL_DEVICES) {
        if (devices & device->bit && could_fit(device, wanted_bytes))
            vp_give_back_bytes(device, UINT64_MAX);
        else
            give_back_if_idle(device, (struct demand){.blocks = ANY});
    }
}

CUresult vp_memory_info(vp_cuMemGetInfo_v2_fn *ask, size_t *free_bytes, size_t *total_bytes)
{
    struct vp_context *context = vp_context_current();
    if (!context)
        return ask(free_bytes, total_bytes);

    struct vp_device *device = context->device;
    uint64_t limit = device->facts.limit_bytes;
    if (limit != VP_NO_LIMIT)
        vp_driver_pools_refresh(device);
    for (int attempt = 1;; attempt++) {
        uint64_t given_back = vp_release_count;
        CUresult result = ask(free_bytes, total_bytes);
        if (result != CUDA_SUCCESS)
            return result;
        vp_lock(&device->lock);
        uint64_t idle = vp_device_idle_bytes(device);
        uint64_t allowed = vp_excess(limit, device->account.gauges.owned - idle);
        idle += device->returning_bytes;
        /* A block on its way back could be counted twice, or not at all. */
        bool steady = !device->returning_bytes && given_back == vp_release_count;
        vp_unlock(&device->lock);
        if (steady || attempt == INFO_ATTEMPTS) {
            uint64_t total = total_bytes ? *total_bytes : device->facts.total_bytes;
            if (free_bytes)
                *free_bytes =
                    vp_min(vp_min(*free_bytes + idle, vp_max(total, *free_bytes)), allowed);
            if (total_bytes)
                *total_bytes = vp_min(total, limit);
            return result;
        }
        vp_pause();
    }
}
