#include "runtime/alloc_free.h"
#include "runtime/allocation.h"
#include "runtime/arena.h"
#include "runtime/carved_free.h"
#include "runtime/deferred.h"
#include "runtime/give_back.h"
#include "runtime/holdings.h"
#include "runtime/idle.h"
#include "runtime/limit.h"
#include "runtime/quarantine.h"
#include "runtime/reuse.h"

#include <stdlib.h>

#define SHORTEST_STALL (100 * VP_US)

static bool is_freeable(const struct vp_allocation *allocation, CUdeviceptr address)
{
    return allocation->block.state == VP_BLOCK_LIVE && allocation->block.range.base == address;
}

/* Booked before the driver's call, which may hand the address to another thread at once. Unlocks
 * the device. */
static void detach(struct vp_allocation *allocation, struct vp_departure *departure)
{
    struct vp_device *device = allocation->context->device;
    vp_departure_begin(departure);
    vp_blocks_move(&device->blocks, &allocation->block, VP_BLOCK_ABSENT, VP_CAUSE_OTHER);
    vp_unlock(&device->lock);
}

static CUresult settle(struct vp_allocation *allocation, struct vp_departure *departure,
                       CUresult result)
{
    struct vp_device *device = allocation->context->device;
    vp_lock(&device->lock);
    if (result == CUDA_SUCCESS) {
        if (allocation->reusable)
            vp_cache_note_free(&device->cache, &allocation->entry, vp_clock_now());
        struct vp_change counted = {VP_CAUSE_FREE, .site = allocation->block.site,
                                    .key = allocation->block.range.base};
        vp_account_apply(&device->account, &counted);
        free(allocation);
    } else {
        vp_allocation_restore(allocation, VP_BLOCK_LIVE);
    }
    vp_unlock(&device->lock);
    vp_departure_end(departure);
    return vp_reuse_note(result);
}

/* Starts with the device locked. */
static CUresult forward(vp_cuMemFree_v2_fn *real, struct vp_allocation *allocation)
{
    struct vp_departure departure;
    detach(allocation, &departure);
    return settle(allocation, &departure, real(allocation->block.range.base));
}

/* Under the device's lock. */
static bool is_worth_keeping(const struct vp_allocation *allocation)
{
    const struct vp_device *device = allocation->context->device;
    return allocation->reusable && !vp_reuse_obstacle(device) &&
           vp_cache_admits(&device->cache, &allocation->entry, vp_clock_now());
}

/* Inside a visit: a capture that began during our wait must not mind a free that is older. */
static CUresult keep_or_forward(vp_cuMemFree_v2_fn *real, struct vp_allocation *allocation,
                                struct vp_range range, bool fenced)
{
    struct vp_device *device = allocation->context->device;
    bool ready = fenced && vp_allocation_clear(allocation->context, range);
    vp_lock(&device->lock);
    if (!ready || allocation->block.state != VP_BLOCK_SETTLING || !is_worth_keeping(allocation))
        return forward(real, allocation);
    vp_blocks_move(&device->blocks, &allocation->block, VP_BLOCK_IDLE, VP_CAUSE_FREE);
    vp_cache_keep(&device->cache, &allocation->entry, vp_clock_now());
    vp_unlock(&device->lock);
    return CUDA_SUCCESS;
}

/* Starts with the device locked and the block's context pinned. */
static CUresult free_to_pool(vp_cuMemFree_v2_fn *real, struct vp_allocation *allocation,
                             bool deferred)
{
    struct vp_context *context = allocation->context;
    struct vp_device *device = context->device;
    struct vp_range range = allocation->block.range;
    vp_blocks_move(&device->blocks, &allocation->block, VP_BLOCK_SETTLING, VP_CAUSE_OTHER);
    vp_unlock(&device->lock);

    struct vp_fence_outcome fence = deferred ? vp_deferred_free(allocation) : vp_fence(context);
    if (deferred && fence.complete)
        return CUDA_SUCCESS;
    struct vp_visit visit;
    if (fence.waited && !fence.sticky && vp_visit_enter(context, &visit)) {
        CUresult result = keep_or_forward(real, allocation, range, fence.complete);
        vp_visit_leave(&visit);
        return result;
    }
    vp_lock(&device->lock);
    if (!fence.sticky)
        return forward(real, allocation);
    struct vp_departure departure;
    detach(allocation, &departure);
    return settle(allocation, &departure, fence.sticky);
}

/* A carved block comes with its context pinned, since its free cannot go to the driver instead. */
static struct vp_allocation *lock_for_free(CUdeviceptr address)
{
    struct vp_allocation *allocation;
    while ((allocation = vp_allocation_lock(address)) && allocation->extent &&
           is_freeable(allocation, address) && !vp_context_pin(allocation->context)) {
        vp_unlock(&allocation->context->device->lock);
        vp_pause();
    }
    return allocation;
}

CUresult vp_free(vp_cuMemFree_v2_fn *real, CUdeviceptr address)
{
    struct vp_allocation *allocation = lock_for_free(address);
    if (!allocation) {
        struct vp_parting parting;
        vp_parting_begin(&parting, VP_BY_ADDRESS, address);
        return vp_parting_end(&parting, real(vp_arenas_hide(address)));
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
        vp_context_unpin(context);
    } else if (vp_reuse_allowed(context) && (deferred || is_worth_keeping(allocation)) &&
               vp_context_pin(context)) {
        result = free_to_pool(real, allocation, deferred);
        vp_context_unpin(context);
    } else {
        result = forward(real, allocation);
    }
    if (result == CUDA_SUCCESS && deferred)
        vp_give_back_if_idle(device, 0);
    else if (result == CUDA_SUCCESS)
        vp_give_back_surplus(device);
    vp_idle_release(held);
    vp_quarantine_defer(device);
    int64_t spent = site ? vp_clock_now() - start : 0;
    if (spent >= SHORTEST_STALL)
        vp_trace_stall(site, spent);
    return result;
}

CUresult vp_free_async(vp_cuMemFreeAsync_fn *real, CUdeviceptr address, CUstream stream,
                       CUstream stream_0)
{
    struct vp_allocation *allocation = lock_for_free(address);
    if (!allocation) {
        struct vp_parting parting;
        vp_parting_begin(&parting, VP_BY_ADDRESS, address);
        return vp_parting_end(&parting, real(vp_arenas_hide(address), stream));
    }
    if (!is_freeable(allocation, address)) {
        vp_unlock(&allocation->context->device->lock);
        return real(VP_NOWHERE, stream);
    }
    if (allocation->extent) {
        struct vp_context *context = allocation->context;
        CUresult result = vp_carved_free_async(real, allocation, stream ? stream : stream_0);
        vp_context_unpin(context);
        vp_quarantine_defer(context->device);
        return result;
    }
    struct vp_departure departure;
    detach(allocation, &departure);
    return settle(allocation, &departure, real(address, stream));
}
