#include "runtime/alloc/quarantine.h"

#include "runtime/alloc/dummy_free.h"
#include "runtime/alloc/pending.h"
#include "runtime/core/errors.h"
#include "runtime/pools/arena.h"
#include "runtime/sync/capture.h"
#include "runtime/sync/idle.h"

#include <stdlib.h>

void vp_carved_recycle(struct vp_allocation *allocation, enum vp_cause cause)
{
    struct vp_device *device = allocation->context->device;
    /* Only the program's free itself finds a block that is still live. */
    vp_blocks_move_as(&device->blocks, &allocation->block, true,
                      cause == VP_CAUSE_FREE ? VP_BLOCK_FREEING : VP_BLOCK_PENDING, VP_BLOCK_ABSENT,
                      cause);
    vp_vmm_give(&device->arena->pool, allocation->extent);
    device->arena->pool.has_exported_pages |= !allocation->reusable;
    vp_arena_give_record(device->arena, allocation);
}

void vp_carved_quarantine(struct vp_allocation *allocation, enum vp_cause cause)
{
    struct vp_device *device = allocation->context->device;
    vp_blocks_move(&device->blocks, &allocation->block, VP_BLOCK_PENDING, cause);
    DL_APPEND(device->arena->quarantined, allocation);
    device->arena->unready_blocks++;
}

static bool clear(const struct vp_allocation *allocation)
{
    struct vp_guard guard;
    if (!vp_reuse_clears(allocation->block.range.size))
        return true;
    if (!vp_guard_enter(allocation->context, &guard))
        return false;
    bool is_clear = vp_allocation_clear(allocation->context, allocation->block.range);
    vp_guard_leave(&guard);
    return is_clear;
}

void vp_carved_settle(struct vp_allocation *allocation, bool is_fenced, enum vp_cause cause)
{
    struct vp_lock *lock = &allocation->context->device->lock;
    bool is_ready = is_fenced && clear(allocation);
    vp_lock(lock);
    (is_ready ? vp_carved_recycle : vp_carved_quarantine)(allocation, cause);
    vp_unlock(lock);
}

bool vp_carved_stream(struct vp_allocation *allocation, CUstream stream)
{
    struct vp_context *context = allocation->context;
    struct vp_device *device = context->device;
    struct vp_guard guard;
    if (!vp_guard_enter(context, &guard))
        return false;
    vp_activity_begin(context);
    bool is_queued = vp_allocation_queue_clear(allocation, stream);
    vp_activity_end(context);
    if (!is_queued)
        vp_fence_give_event(context, allocation->cleared);
    vp_guard_leave(&guard);
    if (!is_queued)
        return false;
    vp_lock(&device->lock);
    vp_blocks_move(&device->blocks, &allocation->block, VP_BLOCK_PENDING, VP_CAUSE_FREE);
    DL_APPEND(device->arena->streamed, allocation);
    device->arena->unready_blocks++;
    vp_unlock(&device->lock);
    return true;
}

/* A list in one thread's hands. Its blocks count as unready until each has been passed on. */
struct batch {
    struct vp_arena *arena;
    struct vp_context *context; /* pinned */
    struct vp_allocation *list;
};

static bool begin_batch(struct vp_device *device, bool streamed, struct batch *batch)
{
    struct vp_arena *arena = device->arena;
    if (!arena || !arena->unready_blocks)
        return false;
    struct vp_allocation **source = streamed ? &arena->streamed : &arena->quarantined;
    vp_lock(&device->lock);
    *batch = (struct batch){arena, arena->context, *source};
    bool has_begun = batch->list && vp_context_get(batch->context);
    if (has_begun) {
        *source = NULL;
        arena->batches++;
    }
    vp_unlock(&device->lock);
    return has_begun;
}

static void end_batch(struct batch *batch)
{
    batch->arena->batches--;
    vp_context_put(batch->context);
}

/* For a context that is being visited. */
static void reap_if_passed(struct batch *batch, struct vp_allocation *allocation)
{
    struct vp_lock *lock = &batch->context->device->lock;
    CUresult result = vp_note_result(vp_driver.cuEventQuery(allocation->cleared));
    if (result == CUDA_ERROR_NOT_READY)
        return;
    DL_DELETE(batch->list, allocation);
    vp_fence_give_event(batch->context, allocation->cleared);
    vp_lock(lock);
    (result == CUDA_SUCCESS ? vp_carved_recycle : vp_carved_quarantine)(allocation, VP_CAUSE_OTHER);
    batch->arena->unready_blocks--;
    vp_unlock(lock);
}

void vp_streamed_reap(struct vp_device *device, int most)
{
    struct batch batch;
    struct vp_guard guard;
    if (!begin_batch(device, true, &batch))
        return;
    if (vp_guard_enter(batch.context, &guard)) {
        for (struct vp_allocation *at = batch.list, *next; at && most--; at = next) {
            next = at->next;
            reap_if_passed(&batch, at);
        }
        vp_guard_leave(&guard);
    }
    vp_lock(&device->lock);
    DL_CONCAT(batch.list, batch.arena->streamed);
    batch.arena->streamed = batch.list;
    vp_unlock(&device->lock);
    end_batch(&batch);
}

void vp_quarantine_defer(struct vp_device *device)
{
    struct batch batch;
    if (vp_captures || vp_exiting || !vp_driver_can_fence() || !begin_batch(device, false, &batch))
        return;
    for (struct vp_allocation *at = batch.list, *next; at; at = next) {
        next = at->next;
        if (!vp_deferred_adopt(at))
            vp_carved_settle(at, false, VP_CAUSE_OTHER);
        batch.arena->unready_blocks--;
    }
    end_batch(&batch);
}

void vp_quarantine_lift(struct vp_device *device)
{
    struct batch batch;
    if (!begin_batch(device, false, &batch))
        return;
    bool is_fenced = vp_fence_widely(batch.context).complete;
    for (struct vp_allocation *at = batch.list, *next; at; at = next) {
        next = at->next;
        vp_carved_settle(at, is_fenced, VP_CAUSE_OTHER);
        batch.arena->unready_blocks--;
    }
    end_batch(&batch);
}

void vp_quarantine_flush(struct vp_device *device)
{
    while (device->arena && device->arena->batches)
        vp_pause();
    vp_streamed_reap(device, INT32_MAX);
    vp_quarantine_lift(device);
}

void vp_quarantine_forget(struct vp_context *context)
{
    struct vp_arena *arena = context->device->arena;
    struct vp_allocation *allocation, *next;
    if (!arena || arena->context != context)
        return;
    DL_CONCAT(arena->quarantined, arena->streamed);
    DL_FOREACH_SAFE (arena->quarantined, allocation, next)
        free(allocation);
    arena->quarantined = arena->streamed = NULL;
    arena->unready_blocks = 0;
    while (vp_carved_take_stand_in(arena))
        continue; /* they went with the context */
}
