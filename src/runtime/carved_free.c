#include "runtime/carved_free.h"

#include "runtime/arena.h"
#include "runtime/deferred.h"
#include "runtime/reuse.h"

#include <stdlib.h>

void vp_carved_recycle(struct vp_allocation *allocation, enum vp_cause cause)
{
    struct vp_device *device = allocation->context->device;
    vp_blocks_move(&device->blocks, &allocation->block, VP_BLOCK_ABSENT, cause);
    vp_vmm_give(&device->arena->pool, allocation->extent);
    device->arena->has_exported_pages |= !allocation->reusable;
    free(allocation);
}

void vp_carved_quarantine(struct vp_allocation *allocation, enum vp_cause cause)
{
    struct vp_device *device = allocation->context->device;
    vp_blocks_move(&device->blocks, &allocation->block, VP_BLOCK_PENDING, cause);
    DL_APPEND(device->arena->quarantined, allocation);
    device->arena->quarantined_blocks++;
}

/* Under the device's lock, and before the fence that is to cover them. */
static struct vp_allocation *take_quarantined(struct vp_arena *arena)
{
    struct vp_allocation *list = arena->quarantined;
    if (list) {
        arena->quarantined = NULL;
        arena->quarantined_blocks = 0;
    }
    return list;
}

static bool clear(const struct vp_allocation *allocation)
{
    struct vp_visit visit;
    if (!vp_reuse_clears(allocation->block.range.size))
        return true;
    if (!vp_visit_enter(allocation->context, &visit))
        return false;
    bool is_clear = vp_allocation_clear(allocation->context, allocation->block.range);
    vp_visit_leave(&visit);
    return is_clear;
}

static void settle(struct vp_allocation *allocation, bool is_fenced, enum vp_cause cause)
{
    struct vp_lock *lock = &allocation->context->device->lock;
    bool is_ready = is_fenced && clear(allocation);
    vp_lock(lock);
    if (is_ready)
        vp_carved_recycle(allocation, cause);
    else
        vp_carved_quarantine(allocation, cause);
    vp_unlock(lock);
}

static void settle_all(struct vp_allocation *list, bool is_fenced)
{
    struct vp_allocation *allocation, *next;
    DL_FOREACH_SAFE (list, allocation, next)
        settle(allocation, is_fenced, VP_CAUSE_OTHER);
}

static CUresult refuse(struct vp_allocation *allocation, CUresult result)
{
    struct vp_device *device = allocation->context->device;
    vp_lock(&device->lock);
    vp_blocks_move(&device->blocks, &allocation->block, VP_BLOCK_LIVE, VP_CAUSE_UNDO);
    vp_unlock(&device->lock);
    return result;
}

/* Where we cannot tell what the driver's free would wait for or answer, it frees a stand-in. */
static CUresult free_a_stand_in(vp_cuMemFree_v2_fn *real, struct vp_context *context)
{
    struct vp_arena *arena = context->device->arena;
    struct vp_visit visit;
    CUdeviceptr stand_in = atomic_exchange(&arena->unfreed_stand_in, 0);
    if (!stand_in) {
        if (!vp_visit_enter(context, &visit))
            return real(VP_NOWHERE) == CUDA_ERROR_DEINITIALIZED ? CUDA_ERROR_DEINITIALIZED
                                                                : CUDA_SUCCESS;
        CUresult result = vp_driver.cuMemAlloc_v2(&stand_in, 1);
        vp_visit_leave(&visit);
        if (result != CUDA_SUCCESS)
            return result == CUDA_ERROR_OUT_OF_MEMORY ? CUDA_SUCCESS : result;
    }
    CUresult result = real(stand_in);
    if (result != CUDA_SUCCESS)
        arena->unfreed_stand_in = stand_in;
    return result;
}

CUresult vp_carved_free(vp_cuMemFree_v2_fn *real, struct vp_allocation *allocation, bool deferred)
{
    struct vp_context *context = allocation->context;
    struct vp_device *device = context->device;
    bool is_plain = vp_reuse_allowed(context);
    deferred &= is_plain;
    struct vp_allocation *older = deferred ? NULL : take_quarantined(device->arena);
    vp_blocks_move(&device->blocks, &allocation->block, VP_BLOCK_SETTLING, VP_CAUSE_OTHER);
    vp_unlock(&device->lock);

    struct vp_fence_outcome fence = {0};
    if (is_plain)
        fence = deferred ? vp_deferred_free(allocation) : vp_fence(context);
    if (deferred && fence.complete)
        return CUDA_SUCCESS;
    CUresult result = fence.sticky;
    if (!fence.complete && !result) {
        result = free_a_stand_in(real, context);
        if (!result && !vp_exiting)
            fence = vp_fence(context);
    }
    settle_all(older, fence.complete);
    if (result)
        return refuse(allocation, result);
    settle(allocation, fence.complete, VP_CAUSE_FREE);
    return CUDA_SUCCESS;
}

CUresult vp_carved_free_async(vp_cuMemFreeAsync_fn *real, struct vp_allocation *allocation,
                              CUstream stream)
{
    struct vp_device *device = allocation->context->device;
    vp_blocks_move(&device->blocks, &allocation->block, VP_BLOCK_SETTLING, VP_CAUSE_OTHER);
    vp_unlock(&device->lock);

    CUstreamCaptureStatus status;
    if (vp_driver.cuStreamIsCapturing(stream, &status) || status != CU_STREAM_CAPTURE_STATUS_NONE)
        return refuse(allocation, real(VP_NOWHERE, stream));
    if (vp_context_of_stream(stream) != allocation->context ||
        !vp_deferred_free_after(allocation, stream))
        settle(allocation, false, VP_CAUSE_FREE);
    return CUDA_SUCCESS;
}

void vp_quarantine_lift(struct vp_device *device)
{
    struct vp_arena *arena = device->arena;
    if (!arena || !arena->quarantined_blocks)
        return;
    vp_lock(&device->lock);
    struct vp_context *context = arena->context;
    bool is_pinned = context && vp_context_pin(context);
    struct vp_allocation *list = is_pinned ? take_quarantined(arena) : NULL;
    vp_unlock(&device->lock);
    if (list)
        settle_all(list, vp_fence_widely(context).complete);
    if (is_pinned)
        vp_context_unpin(context);
}

void vp_quarantine_forget(struct vp_context *context)
{
    struct vp_arena *arena = context->device->arena;
    struct vp_allocation *allocation, *next;
    if (!arena || arena->context != context)
        return;
    DL_FOREACH_SAFE (take_quarantined(arena), allocation, next)
        free(allocation);
    arena->unfreed_stand_in = 0;
}
