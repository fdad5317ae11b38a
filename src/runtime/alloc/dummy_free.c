#include "runtime/alloc/dummy_free.h"

#include "runtime/alloc/pending.h"
#include "runtime/alloc/quarantine.h"
#include "runtime/core/errors.h"
#include "runtime/pools/arena.h"

#include <stdlib.h>

static CUresult refuse(struct vp_allocation *allocation, CUresult result)
{
    struct vp_device *device = allocation->context->device;
    vp_lock(&device->lock);
    vp_blocks_move(&device->blocks, &allocation->block, VP_BLOCK_LIVE, VP_CAUSE_UNDO);
    vp_unlock(&device->lock);
    return result;
}

/* In the program's own capture mode, which forbids an allocation wherever it forbids a free. It
 * is not held to the limit, which a pool often fills: the wider wait could stall the program. */
static CUresult make_stand_in(const struct vp_context *context, CUdeviceptr *stand_in)
{
    CUcontext popped;
    CUresult result = vp_driver.cuCtxPushCurrent_v2(context->handle);
    if (result != CUDA_SUCCESS)
        return result;
    result = vp_driver.cuMemAlloc_v2(stand_in, 1);
    vp_driver.cuCtxPopCurrent_v2(&popped);
    return result;
}

static void keep_stand_in(struct vp_device *device, CUdeviceptr address)
{
    struct vp_stand_in *kept = malloc(sizeof *kept);
    if (!kept)
        return;
    vp_lock(&device->lock);
    *kept = (struct vp_stand_in){address, device->arena->unfreed_stand_ins};
    device->arena->unfreed_stand_ins = kept;
    vp_unlock(&device->lock);
}

CUdeviceptr vp_carved_take_stand_in(struct vp_arena *arena)
{
    struct vp_stand_in *kept = arena->unfreed_stand_ins;
    if (!kept)
        return 0;
    CUdeviceptr address = kept->address;
    arena->unfreed_stand_ins = kept->next;
    free(kept);
    return address;
}

/* Where we cannot tell what the driver's free would wait for or answer, it frees a stand-in. A full
 * card has none to give, and we then wait for all that it might. */
static CUresult ask_driver(vp_cuMemFree_v2_fn *real, struct vp_context *context, bool *is_fenced)
{
    struct vp_device *device = context->device;
    vp_lock(&device->lock);
    CUdeviceptr stand_in = vp_carved_take_stand_in(device->arena);
    vp_unlock(&device->lock);
    CUresult result = stand_in ? CUDA_SUCCESS : make_stand_in(context, &stand_in);
    bool is_full = result == CUDA_ERROR_OUT_OF_MEMORY;
    if (result == CUDA_SUCCESS && (result = real(stand_in)) != CUDA_SUCCESS)
        keep_stand_in(device, stand_in);
    if (result != CUDA_SUCCESS && !is_full)
        return result;
    if (vp_exiting)
        return CUDA_SUCCESS;
    struct vp_fence_outcome fence = is_full ? vp_fence_widely(context) : vp_fence(context);
    *is_fenced = fence.complete;
    return fence.sticky;
}

CUresult vp_carved_after_fence(vp_cuMemFree_v2_fn *real, struct vp_allocation *allocation,
                               struct vp_fence_outcome fence)
{
    CUresult result = fence.sticky;
    if (!fence.complete && result == CUDA_SUCCESS)
        result = ask_driver(real, allocation->context, &fence.complete);
    if (result != CUDA_SUCCESS)
        return refuse(allocation, result);
    vp_carved_settle(allocation, fence.complete, VP_CAUSE_FREE);
    return CUDA_SUCCESS;
}

CUresult vp_carved_free(vp_cuMemFree_v2_fn *real, struct vp_allocation *allocation, bool deferred)
{
    struct vp_context *context = allocation->context;
    struct vp_device *device = context->device;
    bool is_plain = vp_reuse_allowed(context);
    allocation->block.state = VP_BLOCK_FREEING;
    vp_unlock(&device->lock);

    struct vp_fence_outcome fence = {0};
    if (is_plain)
        fence = deferred ? vp_deferred_free(allocation) : vp_fence(context);
    if (deferred && fence.complete)
        return CUDA_SUCCESS;
    return vp_carved_after_fence(real, allocation, fence);
}

CUresult vp_carved_free_async(vp_cuMemFreeAsync_fn *real, struct vp_allocation *allocation,
                              CUstream stream)
{
    struct vp_device *device = allocation->context->device;
    allocation->block.state = VP_BLOCK_FREEING;
    vp_unlock(&device->lock);

    CUstreamCaptureStatus status;
    if (vp_driver.cuStreamIsCapturing(stream, &status) || status != CU_STREAM_CAPTURE_STATUS_NONE)
        return refuse(allocation, real(VP_NOWHERE, stream));
    if (vp_context_of_stream(stream) != allocation->context ||
        !vp_carved_stream(allocation, stream))
        vp_carved_settle(allocation, false, VP_CAUSE_FREE);
    return CUDA_SUCCESS;
}
