#include "runtime/alloc/pending.h"

#include "runtime/alloc/quarantine.h"
#include "runtime/core/errors.h"
#include "runtime/sync/idle.h"

#include <stdlib.h>

bool vp_frees_are_deferred(void)
{
    return vp_settings.free_mode == VP_FREE_DEFERRED && vp_driver_can_fence();
}

static bool enqueue(struct vp_allocation *allocation, bool is_quarantined)
{
    struct vp_device *device = allocation->context->device;
    vp_lock(&device->lock);
    bool is_ours =
        allocation->extent || (allocation->block.state == VP_BLOCK_FREEING && allocation->reusable);
    if (is_ours) {
        vp_blocks_move(&device->blocks, &allocation->block, VP_BLOCK_PENDING,
                       is_quarantined ? VP_CAUSE_OTHER : VP_CAUSE_FREE);
        DL_APPEND(allocation->context->pending, allocation);
        device->pending_blocks++;
    }
    vp_unlock(&device->lock);
    return is_ours;
}

static struct vp_fence_outcome defer(struct vp_allocation *allocation, bool is_quarantined)
{
    struct vp_context *context = allocation->context;
    struct vp_fence_outcome outcome = {0};
    struct vp_guard guard;
    if (!vp_guard_enter(context, &guard))
        return outcome;
    allocation->cleared = NULL;
    CUstream stream = vp_context_stream(context, VP_STREAM_FENCED);
    vp_activity_begin(context);
    if (stream)
        outcome = vp_fence_stream(context, stream, is_quarantined);
    outcome.complete = outcome.complete && vp_allocation_queue_clear(allocation, stream) &&
                       enqueue(allocation, is_quarantined);
    vp_activity_end(context);
    if (!outcome.complete)
        vp_fence_give_event(context, allocation->cleared);
    vp_guard_leave(&guard);
    return outcome;
}

struct vp_fence_outcome vp_deferred_free(struct vp_allocation *allocation)
{
    return defer(allocation, false);
}

bool vp_deferred_adopt(struct vp_allocation *allocation)
{
    return defer(allocation, true).complete;
}

/* Under the device's lock. */
static void dequeue(struct vp_context *context, struct vp_allocation *allocation, bool has_passed)
{
    struct vp_device *device = context->device;
    DL_DELETE(context->pending, allocation);
    device->pending_blocks--;
    if (allocation->block.state != VP_BLOCK_PENDING) {
        free(allocation);
    } else if (!allocation->extent) {
        vp_blocks_move(&device->blocks, &allocation->block, VP_BLOCK_IDLE, VP_CAUSE_OTHER);
        vp_cache_keep(&device->cache, &allocation->entry, vp_clock_coarse());
    } else if (has_passed) {
        vp_carved_recycle(allocation, VP_CAUSE_OTHER);
    } else {
        vp_carved_quarantine(allocation, VP_CAUSE_OTHER);
    }
}

static bool reap_oldest(struct vp_context *context, bool may_wait)
{
    struct vp_lock *lock = &context->device->lock;
    vp_lock(lock);
    struct vp_allocation *oldest = context->pending;
    vp_unlock(lock);
    if (!oldest)
        return false;
    CUevent event = oldest->cleared;
    CUresult result = vp_note_result(may_wait ? vp_driver.cuEventSynchronize(event)
                                              : vp_driver.cuEventQuery(event));
    if (result == CUDA_ERROR_NOT_READY)
        return false;
    if (result != CUDA_SUCCESS)
        vp_reuse_disable("the driver could not say whether a freed block was still in use");
    vp_lock(lock);
    dequeue(context, oldest, result == CUDA_SUCCESS);
    vp_unlock(lock);
    vp_fence_give_event(context, event);
    return true;
}

static bool take_turn(struct vp_context *context, bool may_wait)
{
    while (atomic_exchange(&context->reaping, true)) {
        if (!may_wait)
            return false;
        vp_pause();
    }
    return true;
}

void vp_deferred_reap(struct vp_device *device, bool may_wait)
{
    VP_EACH_CONTEXT (context, device) {
        struct vp_guard guard;
        int left = device->pending_blocks;
        if (!left || !vp_context_get(context))
            continue;
        if (take_turn(context, may_wait)) {
            if (vp_guard_enter(context, &guard)) {
                while (left-- && reap_oldest(context, may_wait))
                    ;
                vp_guard_leave(&guard);
            }
            context->reaping = false;
        }
        vp_context_put(context);
    }
}

void vp_deferred_forget(struct vp_context *context)
{
    struct vp_allocation *allocation, *next;
    DL_FOREACH_SAFE (context->pending, allocation, next) {
        context->device->pending_blocks--;
        free(allocation);
    }
    context->pending = NULL;
}
