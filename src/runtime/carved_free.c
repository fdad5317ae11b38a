#include "runtime/carved_free.h"

#include "runtime/arena.h"
#include "runtime/deferred.h"
#include "runtime/quarantine.h"
#include "runtime/reuse.h"

static CUresult refuse(struct vp_allocation *allocation, CUresult result)
{
    struct vp_device *device = allocation->context->device;
    vp_lock(&device->lock);
    vp_blocks_move(&device->blocks, &allocation->block, VP_BLOCK_LIVE, VP_CAUSE_UNDO);
    vp_unlock(&device->lock);
    return result;
}

/* 0 if the driver has none to give, as on a full card. */
static CUdeviceptr take_stand_in(struct vp_context *context)
{
    struct vp_visit visit;
    CUdeviceptr stand_in = atomic_exchange(&context->device->arena->unfreed_stand_in, 0);
    if (stand_in || !vp_visit_enter(context, &visit))
        return stand_in;
    CUresult result = vp_reuse_note(vp_driver.cuMemAlloc_v2(&stand_in, 1));
    vp_visit_leave(&visit);
    return result == CUDA_SUCCESS ? stand_in : 0;
}

/* Where we cannot tell what the driver's free would wait for or answer, it frees a stand-in. */
static CUresult ask_driver(vp_cuMemFree_v2_fn *real, struct vp_context *context, bool *is_fenced)
{
    CUdeviceptr stand_in = take_stand_in(context);
    CUresult result = real(stand_in ? stand_in : VP_NOWHERE);
    if (stand_in && result != CUDA_SUCCESS)
        context->device->arena->unfreed_stand_in = stand_in;
    if (!stand_in && result == CUDA_ERROR_INVALID_VALUE)
        result = CUDA_SUCCESS;
    if (result != CUDA_SUCCESS || vp_exiting)
        return result;
    struct vp_fence_outcome fence = stand_in ? vp_fence(context) : vp_fence_widely(context);
    *is_fenced = fence.complete;
    return fence.sticky;
}

CUresult vp_carved_free(vp_cuMemFree_v2_fn *real, struct vp_allocation *allocation, bool deferred)
{
    struct vp_context *context = allocation->context;
    struct vp_device *device = context->device;
    bool is_plain = vp_reuse_allowed(context);
    vp_blocks_move(&device->blocks, &allocation->block, VP_BLOCK_SETTLING, VP_CAUSE_OTHER);
    vp_unlock(&device->lock);

    struct vp_fence_outcome fence = {0};
    if (is_plain)
        fence = deferred ? vp_deferred_free(allocation) : vp_fence(context);
    if (deferred && fence.complete)
        return CUDA_SUCCESS;
    CUresult result = fence.sticky;
    if (!fence.complete && result == CUDA_SUCCESS)
        result = ask_driver(real, context, &fence.complete);
    if (result != CUDA_SUCCESS)
        return refuse(allocation, result);
    vp_carved_settle(allocation, fence.complete, VP_CAUSE_FREE);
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
        !vp_carved_stream(allocation, stream))
        vp_carved_settle(allocation, false, VP_CAUSE_FREE);
    return CUDA_SUCCESS;
}
