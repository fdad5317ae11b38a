#include "runtime/alloc/device_pool.h"

#include "runtime/sync/capture.h"
#include "runtime/sync/idle.h"

#define ROOM_STAYS_FRESH (10 * VP_MS)

/* Under the device's lock. The pool is set once, and its addresses never change. */
static struct VP_OWN_CACHE_LINE state {
    _Atomic(struct vp_pool *) pool;
    _Atomic(struct vp_context *) context;
    const char *off_reason;
    atomic_bool release_may_wait; /* so a block that turns idle now is left to the sampler */
    uint64_t room_bytes;          /* the most that the process could own, when we last asked */
    int64_t room_asked_at;
    struct vp_lock backend_lock;
} states[VP_MOST_DEVICES];

VP_THREAD_LOCAL struct vp_site *vp_growth_site;

static struct state *state_of(const struct vp_device *device)
{
    return &states[device->facts.ordinal];
}

void vp_pool_add_device(struct vp_device *device)
{
    state_of(device)->room_bytes = vp_min(device->facts.total_bytes, device->facts.limit_bytes);
    state_of(device)->backend_lock = (struct vp_lock)VP_LOCK_INIT(VP_RANK_BACKEND);
    state_of(device)->off_reason = vp_settings.pool == VP_POOL_OFF ? "VRAMPOOL_POOL is off" : NULL;
}

struct vp_pool *vp_pool_of(const struct vp_device *device)
{
    return state_of(device)->pool;
}

void vp_pool_install(struct vp_device *device, struct vp_pool *pool, const char *off_reason)
{
    vp_lock(&device->lock);
    state_of(device)->pool = pool;
    state_of(device)->off_reason = off_reason;
    vp_unlock(&device->lock);
}

void vp_pool_note_context_wait(struct vp_device *device)
{
    struct vp_pool *pool = vp_pool_of(device);
    if (!pool || pool->ops->suballocates || state_of(device)->release_may_wait)
        return;
    vp_pool_install(device, pool, VP_POOL_WOULD_WAIT "the program has called cuCtxWaitEvent");
    vp_reclaim(device, (struct vp_demand){VP_IDLE_POOL, .bytes = VP_ALL_BYTES});
    vp_reclaim_await(device);
    state_of(device)->release_may_wait = true;
}

const char *vp_pool_off_reason(const struct vp_device *device)
{
    const char *reason = state_of(device)->off_reason;
    reason = reason ? reason : vp_context_census(device)->disable_reason;
    return reason ? reason : vp_reuse_disable_reason;
}

struct vp_pool *vp_pool_for(struct vp_context *context)
{
    struct state *state = state_of(context->device);
    if (!context->is_ready || context->closing || vp_captures || vp_exiting ||
        vp_pool_off_reason(context->device))
        return NULL;
    if (state->context != context)
        state->context = context;
    return state->pool;
}

uint64_t vp_idle_bytes(const struct vp_device *device)
{
    const struct vp_pool *pool = vp_pool_of(device);
    return vp_excess(device->account.gauges.cached, pool ? pool->ops->trapped_bytes(pool) : 0);
}

bool vp_pools_contain(CUdeviceptr address)
{
    VP_EACH_DEVICE (device, VP_ALL_DEVICES) {
        const struct vp_pool *pool = vp_pool_of(device);
        if (pool && address - pool->base < pool->span)
            return true;
    }
    return false;
}

void vp_pool_lock(struct vp_device *device, struct vp_pool_scope *scope)
{
    struct state *state = state_of(device);
    const struct vp_pool *pool = state->pool;
    scope->is_serial = pool && pool->ops->suballocates;
    if (scope->is_serial)
        vp_lock(&state->backend_lock);
    vp_memory_call_begin(device);
    scope->context = state->context;
    if (scope->context && !vp_context_enter(scope->context, &scope->guard))
        scope->context = NULL;
    /* Mapping memory needs no context, but a capture must not mind it. */
    scope->has_guard = scope->context || vp_guard_enter(NULL, &scope->guard);
    vp_lock(&device->lock);
}

void vp_pool_unlock(struct vp_device *device, struct vp_pool_scope *scope)
{
    if (scope->context)
        vp_context_put_locked(scope->context);
    vp_unlock(&device->lock);
    if (scope->has_guard)
        vp_guard_leave(&scope->guard);
    vp_memory_call_end(device);
    if (scope->is_serial)
        vp_unlock(&state_of(device)->backend_lock);
}

/* Under the device's lock, for a device with a pool. */
static struct vp_pool_bounds bounds_for(const struct vp_device *device,
                                        const struct vp_demand *demand, int64_t now)
{
    const struct vp_pool *pool = vp_pool_of(device);
    struct vp_pool_bounds bounds = {now, state_of(device)->room_bytes, demand->coming_bytes,
                                    VP_ALL_BYTES};
    if (vp_pool_off_reason(device))
        bounds.most_idle = 0;
    else if (demand->bytes)
        bounds.most_idle = vp_excess(pool->ops->idle_bytes(pool), demand->bytes);
    return bounds;
}

/* Under the device's lock. Other processes change the room, which matters past the allowance. */
static bool is_room_stale(const struct vp_device *device, int64_t now)
{
    return now - state_of(device)->room_asked_at > ROOM_STAYS_FRESH &&
           device->account.gauges.cached > VP_POOL_ALLOWANCE;
}

static void ask_for_room(struct vp_device *device)
{
    size_t free_bytes, total;
    if (!vp_device_ask_memory(device, &free_bytes, &total))
        return;
    vp_lock(&device->lock);
    uint64_t ours = device->account.gauges.owned + vp_releasing_bytes(device);
    state_of(device)->room_bytes = vp_min(free_bytes + ours, device->facts.limit_bytes);
    state_of(device)->room_asked_at = vp_clock_coarse();
    vp_unlock(&device->lock);
}

bool vp_pool_may_have_surplus(const struct vp_device *device, int64_t now)
{
    const struct vp_pool *pool = vp_pool_of(device);
    if (!pool)
        return false;
    struct vp_pool_bounds bounds = bounds_for(device, &(struct vp_demand){0}, now);
    return is_room_stale(device, now) || pool->ops->has_surplus(pool, &bounds);
}

/* The margin is for small idle blocks, which can keep whole pages in use. */
bool vp_reclaim_could_make_room(struct vp_device *device, uint64_t bytes)
{
    if (!vp_device_gauges(device).cached)
        return false;
    ask_for_room(device);
    vp_lock(&device->lock);
    uint64_t in_use = device->account.gauges.owned - vp_idle_bytes(device);
    uint64_t room = vp_excess(state_of(device)->room_bytes, in_use);
    vp_unlock(&device->lock);
    return bytes <= room + VP_POOL_ALLOWANCE;
}

static bool has_surplus(struct vp_device *device, const struct vp_demand *demand)
{
    const struct vp_pool *pool = vp_pool_of(device);
    int64_t now = vp_clock_coarse();
    vp_lock(&device->lock);
    bool is_stale = is_room_stale(device, now);
    vp_unlock(&device->lock);
    if (is_stale)
        ask_for_room(device);
    vp_lock(&device->lock);
    struct vp_pool_bounds bounds = bounds_for(device, demand, now);
    bool found = pool->ops->has_surplus(pool, &bounds);
    vp_unlock(&device->lock);
    return found;
}

bool vp_pool_reclaim(struct vp_device *device, const struct vp_demand *demand)
{
    struct vp_pool *pool = vp_pool_of(device);
    /* During a capture and at exit, nothing is released unless somebody needs it. */
    if (!pool || (!demand->bytes && (vp_captures || vp_exiting)) || !has_surplus(device, demand))
        return true;
    if (state_of(device)->release_may_wait && !demand->may_wait && !demand->is_background)
        return false;
    uint64_t paused = 0;
    if (pool->ops->suballocates && !demand->may_wait &&
        !(paused = vp_pause_begin(device, demand->is_background ? VP_LONG_PROBE : VP_BRIEF_PROBE)))
        return false;

    struct vp_pool_scope scope;
    vp_pool_lock(device, &scope);
    struct vp_pool_bounds bounds = bounds_for(device, demand, vp_clock_coarse());
    bool can_release = scope.context || pool->ops->suballocates;
    if (can_release && !pool->ops->release(pool, &bounds))
        vp_reuse_disable("the driver refused to take idle memory back");
    vp_pool_unlock(device, &scope);
    vp_pause_end(paused);
    return can_release;
}

/* What a pool has mapped would outlive the context, with its blocks' contents still in it. */
void vp_pool_end_context(struct vp_context *context)
{
    struct state *state = state_of(context->device);
    if (state->context != context)
        return;
    if (!vp_exiting)
        vp_pool_reclaim(context->device,
                        &(struct vp_demand){.bytes = VP_ALL_BYTES, .may_wait = true});
    state->context = NULL;
}
