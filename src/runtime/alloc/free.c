#include "runtime/alloc/allocation.h"
#include "runtime/alloc/calls.h"
#include "runtime/alloc/dummy_free.h"
#include "runtime/alloc/limit.h"
#include "runtime/alloc/pending.h"
#include "runtime/alloc/quarantine.h"
#include "runtime/alloc/reclaim.h"
#include "runtime/core/errors.h"
#include "runtime/pools/arena.h"
#include "runtime/sync/fast_fence.h"
#include "runtime/sync/idle.h"
#include "runtime/track/unpooled.h"

#include <stdlib.h>

#define SHORTEST_STALL (100 * VP_US)

static bool is_freeable(const struct vp_allocation *allocation, CUdeviceptr address)
{
    return allocation->block.state == VP_BLOCK_LIVE && allocation->block.range.base == address;
}

/* Booked before the driver's call, which may hand the address to another thread at once. Unlocks
 * the device. */
static void detach(struct vp_allocation *allocation, struct vp_free_in_flight *departure)
{
    struct vp_device *device = allocation->context->device;
    vp_free_in_flight_begin(departure);
    vp_blocks_move(&device->blocks, &allocation->block, VP_BLOCK_ABSENT, VP_CAUSE_OTHER);
    vp_unlock(&device->lock);
}

static CUresult settle(struct vp_allocation *allocation, struct vp_free_in_flight *departure,
                       CUresult result)
{
    struct vp_device *device = allocation->context->device;
    vp_lock(&device->lock);
    if (result == CUDA_SUCCESS) {
        if (allocation->reusable)
            vp_cache_note_free(&device->cache, &allocation->entry, vp_clock_coarse());
        struct vp_change counted = {VP_CAUSE_FREE, .site = allocation->block.site,
                                    .key = allocation->block.range.base};
        vp_account_apply(&device->account, &counted);
        free(allocation);
    } else {
        vp_allocation_restore(allocation, VP_BLOCK_LIVE);
    }
    vp_unlock(&device->lock);
    vp_free_in_flight_end(departure);
    return vp_note_result(result);
}

/* Starts with the device locked. */
static CUresult forward(vp_cuMemFree_v2_fn *real, struct vp_allocation *allocation)
{
    struct vp_free_in_flight departure;
    detach(allocation, &departure);
    return settle(allocation, &departure, real(allocation->block.range.base));
}

/* Under the device's lock. */
static bool is_worth_keeping(const struct vp_allocation *allocation, int64_t now)
{
    const struct vp_device *device = allocation->context->device;
    return allocation->reusable && !vp_reuse_obstacle(device) &&
           vp_cache_admits(&device->cache, &allocation->entry, now);
}

/* Likewise. */
static void keep(struct vp_allocation *allocation, int64_t now)
{
    struct vp_device *device = allocation->context->device;
    vp_blocks_move_as(&device->blocks, &allocation->block, false, VP_BLOCK_FREEING, VP_BLOCK_IDLE,
                      VP_CAUSE_FREE);
    vp_cache_keep(&device->cache, &allocation->entry, now);
}

/* Inside a visit: a capture that began during our wait must not mind a free that is older. */
static CUresult keep_or_forward(vp_cuMemFree_v2_fn *real, struct vp_allocation *allocation,
                                struct vp_range range, bool fenced)
{
    struct vp_device *device = allocation->context->device;
    bool ready = fenced && vp_allocation_clear(allocation->context, range);
    vp_lock(&device->lock);
    if (!ready || allocation->block.state != VP_BLOCK_FREEING ||
        !is_worth_keeping(allocation, vp_clock_coarse()))
        return forward(real, allocation);
    keep(allocation, vp_clock_coarse());
    vp_unlock(&device->lock);
    return CUDA_SUCCESS;
}

/* For a settling block of a pinned context. */
static CUresult after_fence(vp_cuMemFree_v2_fn *real, struct vp_allocation *allocation,
                            struct vp_range range, struct vp_fence_outcome fence)
{
    struct vp_context *context = allocation->context;
    struct vp_device *device = context->device;
    struct vp_guard guard;
    if (fence.waited && !fence.sticky && vp_guard_enter(context, &guard)) {
        CUresult result = keep_or_forward(real, allocation, range, fence.complete);
        vp_guard_leave(&guard);
        return result;
    }
    vp_lock(&device->lock);
    if (!fence.sticky)
        return forward(real, allocation);
    struct vp_free_in_flight departure;
    detach(allocation, &departure);
    return settle(allocation, &departure, fence.sticky);
}

/* Starts with the device locked and the block's context pinned. */
static CUresult free_to_pool(vp_cuMemFree_v2_fn *real, struct vp_allocation *allocation,
                             bool deferred)
{
    struct vp_context *context = allocation->context;
    struct vp_device *device = context->device;
    struct vp_range range = allocation->block.range;
    allocation->block.state = VP_BLOCK_FREEING;
    vp_unlock(&device->lock);

    struct vp_fence_outcome fence = deferred ? vp_deferred_free(allocation) : vp_fence(context);
    if (deferred && fence.complete)
        return CUDA_SUCCESS;
    return after_fence(real, allocation, range, fence);
}

/* A carved block comes with its context pinned, since its free cannot go to the driver instead. */
static struct vp_allocation *lock_for_free(CUdeviceptr address)
{
    struct vp_allocation *allocation;
    while ((allocation = vp_allocation_lock(address)) && allocation->extent &&
           is_freeable(allocation, address) && !vp_context_get(allocation->context)) {
        vp_unlock(&allocation->context->device->lock);
        vp_pause();
    }
    return allocation;
}

static void note_stall(struct vp_site *site, int64_t start, int64_t end)
{
    if (end - start >= SHORTEST_STALL)
        vp_trace_stall(site, end - start);
}

VP_APART static CUresult free_any(vp_cuMemFree_v2_fn *real, CUdeviceptr address)
{
    struct vp_allocation *allocation = lock_for_free(address);
    if (!allocation) {
        struct vp_unpooled_free parting;
        vp_unpooled_free_begin(&parting, VP_BY_ADDRESS, address);
        return vp_unpooled_free_end(&parting, real(vp_arenas_hide(address)));
    }

    struct vp_context *context = allocation->context;
    struct vp_device *device = context->device;
    if (!is_freeable(allocation, address)) {
        bool is_plain = vp_reuse_allowed(context);
        vp_unlock(&device->lock);
        return is_plain ? CUDA_ERROR_INVALID_VALUE : real(VP_NOWHERE);
    }

    CUresult result;
    struct vp_site *site = allocation->block.site;
    int64_t start = site ? vp_clock_now() : 0;
    bool deferred = allocation->reusable && vp_frees_are_deferred();
    /* With nothing to wait for, a free takes the usual way, and so keeps the pool's rules. */
    uint64_t held = deferred ? vp_idle_hold_if_known(device) : 0;
    deferred &= !held;
    if (allocation->extent) {
        result = vp_carved_free(real, allocation, deferred);
        vp_context_put(context);
    } else if (vp_reuse_allowed(context) &&
               (deferred || is_worth_keeping(allocation, vp_clock_coarse())) &&
               vp_context_get(context)) {
        result = free_to_pool(real, allocation, deferred);
        vp_context_put(context);
    } else {
        result = forward(real, allocation);
    }
    if (result == CUDA_SUCCESS && deferred)
        vp_give_back_if_idle(device, 0);
    else if (result == CUDA_SUCCESS)
        vp_give_back_surplus(device);
    vp_idle_release(held);
    vp_quarantine_defer(device);
    if (site)
        note_stall(site, start, vp_clock_now());
    return result;
}

/* Under the device's lock: whether a lone fence is all that the free needs first. */
static bool is_ordinary(const struct vp_allocation *allocation)
{
    return allocation->block.state == VP_BLOCK_LIVE && vp_settings.free_mode == VP_FREE_WAIT &&
           vp_reuse_allowed(allocation->context) &&
           (allocation->extent || is_worth_keeping(allocation, INT64_MAX) ||
            is_worth_keeping(allocation, vp_clock_coarse())); /* only if it must have earned room */
}

/* All but the commonest ends of an ordinary free. It starts with the device locked. */
VP_APART static CUresult end_slowly(vp_cuMemFree_v2_fn *real, struct vp_allocation *allocation,
                                    CUresult waited, bool was_recorded, CUevent unreturned)
{
    struct vp_context *context = allocation->context;
    struct vp_range range = allocation->block.range;
    struct vp_fence_outcome fence = {waited == CUDA_SUCCESS, was_recorded,
                                     vp_result_is_sticky(waited) ? waited : CUDA_SUCCESS};
    context->pins++; /* in the place of the fence, so even if it is closing */
    vp_unlock(&context->device->lock);
    vp_fence_give_event(context, unreturned);
    CUresult result = allocation->extent ? vp_carved_after_fence(real, allocation, fence)
                                         : after_fence(real, allocation, range, fence);
    vp_context_put(context);
    vp_quarantine_defer(context->device);
    return result;
}

/* The same steps as free_any's, for a block of the device that this thread last used. */
VP_HOT CUresult vp_free(vp_cuMemFree_v2_fn *real, CUdeviceptr address)
{
    const struct vp_context *recent = vp_context_recent();
    if (!recent)
        return free_any(real, address);
    struct vp_device *device = recent->device;
    vp_lock(&device->lock);
    struct vp_block *block = vp_blocks_at(&device->blocks, address);
    struct vp_allocation *allocation =
        block ? VP_CONTAINER(block, struct vp_allocation, block) : NULL;
    struct vp_lone_fence *fence;
    if (!block || !is_ordinary(allocation) || !(fence = vp_lone_fence_begin(allocation->context))) {
        vp_unlock(&device->lock);
        return free_any(real, address);
    }
    struct vp_site *site = block->site;
    block->state = VP_BLOCK_FREEING;
    vp_unlock(&device->lock);

    int64_t start = site ? vp_clock_now() : 0;
    CUresult result = vp_lone_fence_wait(fence);
    int64_t now = vp_clock_coarse();
    vp_lock(&device->lock);
    bool may_have_surplus = true, is_returned = vp_lone_fence_end(fence);
    if (VP_LIKELY(!result && is_returned && !vp_reuse_clears(block->range.size) &&
                  block->state == VP_BLOCK_FREEING &&
                  (allocation->extent || is_worth_keeping(allocation, now)))) {
        if (allocation->extent)
            vp_carved_recycle(allocation, VP_CAUSE_FREE);
        else
            keep(allocation, now);
        may_have_surplus = vp_give_back_may_be_due(device, now);
        vp_unlock(&device->lock);
    } else {
        result = end_slowly(real, allocation, result, fence->was_recorded,
                            is_returned ? NULL : fence->event);
    }
    if (may_have_surplus && result == CUDA_SUCCESS)
        vp_give_back_surplus(device);
    if (site)
        note_stall(site, start, may_have_surplus ? vp_clock_now() : vp_trace_latest);
    return result;
}

CUresult vp_free_async(vp_cuMemFreeAsync_fn *real, CUdeviceptr address, CUstream stream,
                       CUstream stream_0)
{
    struct vp_allocation *allocation = lock_for_free(address);
    if (!allocation) {
        struct vp_unpooled_free parting;
        vp_unpooled_free_begin(&parting, VP_BY_ADDRESS, address);
        return vp_unpooled_free_end(&parting, real(vp_arenas_hide(address), stream));
    }
    if (!is_freeable(allocation, address)) {
        vp_unlock(&allocation->context->device->lock);
        return real(VP_NOWHERE, stream);
    }
    if (allocation->extent) {
        struct vp_context *context = allocation->context;
        CUresult result = vp_carved_free_async(real, allocation, stream ? stream : stream_0);
        vp_context_put(context);
        vp_quarantine_defer(context->device);
        return result;
    }
    struct vp_free_in_flight departure;
    detach(allocation, &departure);
    return settle(allocation, &departure, real(address, stream));
}
