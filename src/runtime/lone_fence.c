#include "runtime/lone_fence.h"

#include "runtime/idle.h"
#include "runtime/peers.h"
#include "runtime/reuse.h"

bool vp_lone_fence_begin(struct vp_context *owner, struct vp_lone_fence *fence)
{
    struct vp_device *device = owner->device;
    if (!owner->spare_fence_count || !vp_driver_can_fence() || vp_peers_any(device))
        return false;
    fence->owner = owner;
    fence->event = owner->spare_fences[--owner->spare_fence_count];
    atomic_init(&fence->is_recording, true);
    LL_PREPEND(device->lone_fences, fence);
    return true;
}

CUresult vp_lone_fence_wait(struct vp_lone_fence *fence)
{
    CUstreamCaptureMode mode = CU_STREAM_CAPTURE_MODE_RELAXED;
    uint64_t mark = vp_activity_mark(fence->owner);
    CUresult result = vp_driver.cuCtxRecordEvent(fence->owner->handle, fence->event);
    atomic_store_explicit(&fence->is_recording, false, memory_order_release);
    if (result == CUDA_SUCCESS)
        result = vp_driver.cuThreadExchangeStreamCaptureMode(&mode);
    if (result != CUDA_SUCCESS)
        return vp_reuse_note(result);
    result = vp_reuse_note(vp_driver.cuEventSynchronize(fence->event));
    vp_driver.cuThreadExchangeStreamCaptureMode(&mode);
    if (result == CUDA_SUCCESS)
        vp_activity_drained(fence->owner, mark);
    return result;
}

bool vp_lone_fence_end(struct vp_lone_fence *fence)
{
    struct vp_context *owner = fence->owner;
    LL_DELETE(owner->device->lone_fences, fence);
    bool has_room = owner->spare_fence_count < VP_SPARE_FENCES;
    if (has_room)
        owner->spare_fences[owner->spare_fence_count++] = fence->event;
    return has_room;
}

bool vp_lone_fences_remain(struct vp_device *device, const struct vp_context *owner)
{
    const struct vp_lone_fence *fence;
    vp_lock(&device->lock);
    LL_SEARCH_SCALAR(device->lone_fences, fence, owner, owner);
    vp_unlock(&device->lock);
    return fence;
}

bool vp_lone_fences_record(struct vp_device *device)
{
    const struct vp_lone_fence *fence;
    vp_lock(&device->lock);
    LL_SEARCH_SCALAR(device->lone_fences, fence, is_recording, true);
    vp_unlock(&device->lock);
    return fence;
}
