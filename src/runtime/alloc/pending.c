#include "runtime/alloc/pending.h"

#include "runtime/sync/events.h"
#include "runtime/sync/idle.h"

#include <limits.h>
#include <stdlib.h>

#define UNREADY_IN_A_CALL 16 /* so many are looked at on a thread of the program's */

/* Under the device's lock. */
static struct VP_OWN_CACHE_LINE list {
    struct vp_allocation *oldest;
    atomic_int count;
} lists[VP_MOST_DEVICES];

static struct list *list_of(const struct vp_device *device)
{
    return &lists[device->facts.ordinal];
}

bool vp_has_pending(const struct vp_device *device)
{
    return list_of(device)->count;
}

void vp_pending_add(struct vp_allocation *allocation, CUevent event, bool is_stream_ordered)
{
    struct vp_device *device = allocation->context->device;
    vp_blocks_move(vp_blocks_of(device), &allocation->block, VP_BLOCK_PENDING, VP_CAUSE_FREE);
    allocation->pending = (struct vp_pending_free){event, .is_stream_ordered = is_stream_ordered};
    DL_APPEND2(list_of(device)->oldest, allocation, pending.prev, pending.next);
    list_of(device)->count++;
}

static void unlist(struct list *list, struct vp_allocation *allocation)
{
    DL_DELETE2(list->oldest, allocation, pending.prev, pending.next);
    list->count--;
}

/* Returns whether the fence has completed already. */
static bool place_fence(struct vp_allocation *allocation, bool may_wait)
{
    struct vp_context *context = allocation->context;
    struct vp_fence fence;
    vp_lock(&context->device->lock);
    vp_allocation_fence(allocation, &fence);
    vp_unlock(&context->device->lock);
    fence.is_wide = true;
    if (!may_wait && !vp_exiting && vp_fence_queue(&fence)) {
        allocation->pending.event = fence.event;
        allocation->pending.is_stream_ordered = false;
        return false;
    }
    /* Where no fence can be queued, a wait still costs nothing on a device that is idle and paused.
     */
    uint64_t paused = may_wait ? 0 : vp_pause_begin(context->device, 0);
    bool has_completed = (may_wait || paused) && vp_fence_wait(&fence);
    vp_pause_end(paused);
    vp_event_put(context, fence.event);
    return has_completed;
}

/* For a block that this thread has claimed. */
static bool is_ready(struct vp_allocation *allocation, bool may_wait)
{
    struct vp_pending_free *pending = &allocation->pending;
    struct vp_guard guard;
    if (!pending->event && place_fence(allocation, may_wait))
        return true;
    if (!pending->event || !vp_guard_enter(allocation->context, &guard))
        return false;
    CUresult result = vp_note_result(may_wait && !pending->is_stream_ordered
                                         ? vp_driver.cuEventSynchronize(pending->event)
                                         : vp_driver.cuEventQuery(pending->event));
    vp_guard_leave(&guard);
    if (result != CUDA_ERROR_NOT_READY) { /* after an error, the block needs a new fence */
        vp_event_put(allocation->context, pending->event);
        pending->event = NULL;
    }
    return result == CUDA_SUCCESS;
}

/* Under the device's lock, which it drops while it asks the driver. Returns the block after. */
static struct vp_allocation *advance(struct vp_allocation *allocation, bool may_wait,
                                     int *unready_left)
{
    struct vp_context *context = allocation->context;
    struct vp_device *device = context->device;
    if (allocation->pending.is_claimed || !vp_context_get_locked(context)) {
        --*unready_left;
        return allocation->pending.next;
    }
    allocation->pending.is_claimed = true;
    vp_unlock(&device->lock);
    bool leaves = is_ready(allocation, may_wait);
    vp_lock(&device->lock);
    allocation->pending.is_claimed = false;
    vp_wake_all(&device->changed);
    vp_context_put_locked(context);

    struct vp_allocation *next = allocation->pending.next;
    struct vp_pool *pool = vp_pool_of(device);
    *unready_left -= !leaves;
    if (leaves)
        unlist(list_of(device), allocation);
    if (leaves && allocation->block.state == VP_BLOCK_PENDING)
        pool->ops->put(pool, &allocation->pooled, vp_clock_coarse());
    else if (leaves)
        free(allocation);
    return next;
}

/* It looks at no more blocks than were there at the start, since other threads may go on adding. */
static void walk(struct vp_device *device, int unready_left, bool may_wait)
{
    struct list *list = list_of(device);
    vp_lock(&device->lock);
    struct vp_allocation *at = list->oldest;
    for (int left = list->count; at && left && unready_left;) {
        if (may_wait && at->pending.is_claimed) {
            vp_wait(&device->changed, &device->lock);
            at = list->oldest;
            left = list->count;
        } else {
            at = advance(at, may_wait, &unready_left);
            left--;
        }
    }
    vp_unlock(&device->lock);
}

VP_APART void vp_pending_poll(struct vp_device *device, int most_unready)
{
    walk(device, most_unready, false);
}

bool vp_pending_reclaim(struct vp_device *device, const struct vp_demand *demand)
{
    if (!vp_has_pending(device) || (vp_exiting && !demand->bytes))
        return true;
    const struct vp_pool *pool = vp_pool_of(device);
    vp_lock(&device->lock);
    bool may_wait = demand->may_wait && pool->ops->idle_bytes(pool) < demand->bytes;
    vp_unlock(&device->lock);
    bool looks_at_all = demand->bytes || demand->is_background;
    walk(device, looks_at_all ? INT_MAX : UNREADY_IN_A_CALL, may_wait);
    return demand->may_wait || !vp_has_pending(device);
}

void vp_pending_end_context(struct vp_context *context)
{
    struct list *list = list_of(context->device);
    struct vp_allocation *allocation, *next;
    vp_lock(&context->device->lock);
    DL_FOREACH_SAFE2(list->oldest, allocation, next, pending.next)
    {
        if (allocation->context == context) {
            unlist(list, allocation);
            free(allocation);
        }
    }
    vp_unlock(&context->device->lock);
}
