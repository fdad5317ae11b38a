/* A free has four steps, whatever the pool and the settings:
 *  1. Under the device's lock, find the block, mark it as freeing, and choose its route.
 *  2. If it stays with us, place the fence and the clear, and wait unless the free is deferred.
 *  3. With no fence, leave the free to the driver, which picks the wait and the result.
 *  4. Under the lock again, hand the block to the pool or the pending frees, or drop its record. */
#include "runtime/alloc/free.h"

#include "runtime/alloc/dummy_free.h"
#include "runtime/alloc/limit.h"
#include "runtime/alloc/pending.h"
#include "runtime/sync/events.h"
#include "runtime/sync/idle.h"

#include <stdlib.h>

#define SHORTEST_STALL (100 * VP_US)

/* Where the block goes in step 4. Step 1 makes a plan, and a step that fails changes it. */
enum route {
    TO_DRIVER,   /* it has gone in step 3 */
    TO_POOL,     /* its fence has completed */
    DEFERRED,    /* its fence is queued in our stream */
    IN_STREAM,   /* its fence is queued in the program's stream */
    UNFENCED,    /* it is suballocated, and still needs a fence */
    BACK_TO_USE, /* the free has failed */
};

struct free_call {
    struct vp_allocation *allocation;
    struct vp_device *device;
    enum route route;
    bool is_reusable;      /* as the free began */
    bool may_reclaim;      /* after step 4: there may be idle memory to release */
    struct vp_fence fence; /* if it has a context, we are one of its users */
};

/* Step 1, under the device's lock. Returns false if the program holds no block at this address. */
static bool begin(struct free_call *call, CUdeviceptr address, bool is_async)
{
    struct vp_allocation *allocation = call->allocation;
    struct vp_pool_block *pooled = &allocation->pooled;
    if (allocation->block.state != VP_BLOCK_LIVE || allocation->block.range.base != address)
        return false;

    struct vp_pool *pool = is_async ? NULL : vp_pool_for(allocation->context);
    bool is_suballocated = allocation->block.is_suballocated;
    bool may_pool = pool && pooled->is_reusable;
    bool is_wanted = may_pool && pool->ops->admits(pool, pooled, vp_clock_coarse());
    call->is_reusable = pooled->is_reusable;
    if (may_pool && vp_settings.free_mode == VP_FREE_DEFERRED && vp_driver_has_context_events())
        call->route = DEFERRED;
    else if (is_wanted || (pool && is_suballocated))
        call->route = TO_POOL;
    else
        call->route = is_suballocated ? UNFENCED : TO_DRIVER;

    if (call->route != TO_DRIVER) {
        if (!vp_context_get_locked(allocation->context))
            return false; /* the context has ended out of our sight */
        pooled->is_reusable &= is_wanted || is_suballocated;
        vp_allocation_fence(allocation, &call->fence);
    }
    allocation->block.state = VP_BLOCK_FREEING;
    return true;
}

/* Step 2. Returns whether the fence is in place. */
static bool place_fence(struct free_call *call)
{
    if (call->route != DEFERRED)
        return call->route == TO_POOL && vp_fence_wait(&call->fence);
    /* With no work to wait for, the block need not be pending, and the bounds apply at once. */
    uint64_t paused = vp_pause_begin(call->device, 0);
    call->route = paused ? TO_POOL : DEFERRED;
    bool is_placed = paused ? vp_fence_wait(&call->fence) : vp_fence_queue(&call->fence);
    vp_pause_end(paused);
    return is_placed;
}

/* Step 3 for a whole block. We record its free before we call the driver, which may hand the
 * address to another thread at once, and roll that back in step 4 if the call fails. */
static void detach(struct free_call *call, struct vp_free_in_flight *in_flight)
{
    call->route = TO_DRIVER;
    vp_free_in_flight_begin(in_flight);
    vp_lock(&call->device->lock);
    vp_blocks_move(vp_blocks_of(call->device), &call->allocation->block, VP_BLOCK_ABSENT,
                   VP_CAUSE_OTHER);
    vp_unlock(&call->device->lock);
}

/* Step 4, under the device's lock. */
static void hand_on(struct free_call *call, CUresult result, int64_t now)
{
    struct vp_allocation *allocation = call->allocation;
    struct vp_block *block = &allocation->block;
    struct vp_pool *pool = vp_pool_of(call->device);
    if (result == CUDA_SUCCESS && call->is_reusable)
        pool->ops->note_free(pool, &allocation->pooled, now);

    if (call->route == TO_DRIVER && result != CUDA_SUCCESS) {
        vp_allocation_restore(allocation, VP_BLOCK_LIVE);
    } else if (call->route == TO_DRIVER) {
        struct vp_change count = {VP_CAUSE_FREE, .site = block->site, .key = block->range.base};
        vp_account_apply(&call->device->account, &count);
        free(allocation);
    } else if (block->state != VP_BLOCK_FREEING) {
        free(allocation); /* the driver has handed its address out, so it was freed unseen */
    } else if (call->route == BACK_TO_USE) {
        block->state = VP_BLOCK_LIVE;
    } else if (call->route == TO_POOL) {
        pool->ops->put(pool, &allocation->pooled, now);
    } else if (call->route == UNFENCED) {
        vp_pending_add(allocation, NULL, false);
    } else {
        vp_pending_add(allocation, call->fence.event, call->route == IN_STREAM);
        call->fence.event = NULL;
    }
}

/* All of step 4. */
static void finish(struct free_call *call, CUresult result)
{
    struct vp_device *device = call->device;
    struct vp_context *context = call->fence.context;
    int64_t now = vp_clock_coarse();
    vp_lock(&device->lock);
    hand_on(call, result, now);
    if (context) {
        vp_event_put_locked(context, call->fence.event);
        vp_context_put_locked(context);
    }
    call->may_reclaim =
        !result && (vp_has_pending(device) || vp_pool_may_have_surplus(device, now));
    vp_unlock(&device->lock);
}

/* Once our hooks may be bypassed no device is known to be idle, so only a free can unmap. */
VP_APART static void reclaim_surplus(struct vp_device *device)
{
    vp_reclaim(device, (struct vp_demand){VP_IDLE_PENDING | VP_IDLE_POOL,
                                          .may_wait = vp_hooks_may_be_bypassed});
}

/* Steps 3 and 4. */
VP_APART static CUresult free_by_driver(struct free_call *call, vp_cuMemFree_v2_fn *real,
                                        CUdeviceptr address)
{
    CUresult result = call->fence.sticky_error;
    if (result == CUDA_SUCCESS && !call->allocation->block.is_suballocated) {
        /* A capture that began during our fence must not mind a free that is older. */
        struct vp_guard guard;
        struct vp_free_in_flight in_flight;
        bool has_guard = call->fence.was_placed && vp_guard_enter(NULL, &guard);
        detach(call, &in_flight);
        result = real(address);
        if (has_guard)
            vp_guard_leave(&guard);
        finish(call, result);
        vp_free_in_flight_end(&in_flight);
        return result;
    }
    bool is_fenced = false;
    if (result == CUDA_SUCCESS)
        result = vp_dummy_free(real, &call->fence, &is_fenced);
    call->route = result != CUDA_SUCCESS ? BACK_TO_USE : is_fenced ? TO_POOL : UNFENCED;
    finish(call, result);
    return result;
}

VP_HOT bool vp_free(vp_cuMemFree_v2_fn *real, CUdeviceptr address, CUresult *result)
{
    struct free_call call = {.allocation = vp_allocation_find_and_lock(address)};
    if (!call.allocation)
        return false;
    call.device = call.allocation->context->device;
    struct vp_site *site = call.allocation->block.site;
    if (!begin(&call, address, false)) {
        /* It is freed twice, or lies inside a block. The driver would really free an idle one. */
        bool knows_answer = vp_pool_for(call.allocation->context);
        vp_unlock(&call.device->lock);
        *result = knows_answer ? CUDA_ERROR_INVALID_VALUE : real(VP_NOWHERE);
        return true;
    }
    vp_unlock(&call.device->lock);

    int64_t start = site ? vp_clock_now() : 0;
    *result = CUDA_SUCCESS;
    if (place_fence(&call))
        finish(&call, CUDA_SUCCESS);
    else
        *result = free_by_driver(&call, real, address);
    if (call.may_reclaim)
        reclaim_surplus(call.device);
    int64_t stall = site ? vp_clock_now() - start : 0;
    if (stall >= SHORTEST_STALL)
        vp_trace_stall(site, stall);
    return true;
}

/* Step 2 for a suballocated block. The driver refuses such a free in a stream that captures. */
static enum route fence_in_stream(struct free_call *call, CUstream stream)
{
    CUstreamCaptureStatus status;
    if (vp_driver.cuStreamIsCapturing(stream, &status) || status != CU_STREAM_CAPTURE_STATUS_NONE)
        return BACK_TO_USE;
    bool is_owners = vp_context_of_stream(stream) == call->fence.context;
    return is_owners && vp_fence_queue_in(&call->fence, stream) ? IN_STREAM : UNFENCED;
}

bool vp_free_async(vp_cuMemFreeAsync_fn *real, CUdeviceptr address, CUstream stream,
                   CUstream stream_0, CUresult *result)
{
    struct free_call call = {.allocation = vp_allocation_find_and_lock(address)};
    if (!call.allocation)
        return false;
    call.device = call.allocation->context->device;
    bool has_begun = begin(&call, address, true);
    vp_unlock(&call.device->lock);

    if (!has_begun) {
        *result = real(VP_NOWHERE, stream);
    } else if (call.route == TO_DRIVER) {
        struct vp_free_in_flight in_flight;
        detach(&call, &in_flight);
        *result = real(address, stream);
        finish(&call, *result);
        vp_free_in_flight_end(&in_flight);
    } else {
        call.route = fence_in_stream(&call, stream ? stream : stream_0);
        *result = call.route == BACK_TO_USE ? real(VP_NOWHERE, stream) : CUDA_SUCCESS;
        finish(&call, *result);
        if (call.route == UNFENCED)
            vp_reclaim(call.device, (struct vp_demand){.sources = VP_IDLE_PENDING});
    }
    return true;
}
