#include "runtime/sync/fast_fence.h"

#include "runtime/core/errors.h"
#include "runtime/core/peers.h"
#include "runtime/sync/idle.h"

struct vp_lone_fence *vp_lone_fence_begin(struct vp_context *owner)
{
    struct vp_device *device = owner->device;
    int index = __builtin_ctz(~device->taken_lone_fences);
    if (index == VP_LONE_FENCES || !owner->spare_fence_count || !vp_driver_can_fence() ||
        vp_peers_any(device))
        return NULL;
    struct vp_lone_fence *fence = &device->lone_fences[index];
    device->taken_lone_fences |= 1U << index;
    fence->owner = owner;
    fence->event = owner->spare_fences[--owner->spare_fence_count];
    atomic_store_explicit(&fence->is_recording, true, memory_order_relaxed);
    return fence;
}

CUresult vp_lone_fence_wait(struct vp_lone_fence *fence)
{
    CUstreamCaptureMode mode = CU_STREAM_CAPTURE_MODE_RELAXED;
    uint64_t mark = vp_activity_mark(fence->owner);
    CUresult result = vp_driver.cuThreadExchangeStreamCaptureMode(&mode);
    bool is_relaxed = result == CUDA_SUCCESS;
    if (is_relaxed)
        result = vp_driver.cuCtxRecordEvent(fence->owner->handle, fence->event);
    atomic_store_explicit(&fence->is_recording, false, memory_order_release);
    fence->was_recorded = result == CUDA_SUCCESS;
    if (fence->was_recorded)
        result = vp_driver.cuEventSynchronize(fence->event);
    if (is_relaxed)
        vp_driver.cuThreadExchangeStreamCaptureMode(&mode);
    if (result == CUDA_SUCCESS)
        vp_activity_drained(fence->owner, mark);
    return vp_note_result(result);
}

bool vp_lone_fence_end(struct vp_lone_fence *fence)
{
    struct vp_context *owner = fence->owner;
    owner->device->taken_lone_fences &= ~(1U << (fence - owner->device->lone_fences));
    bool has_room = owner->spare_fence_count < VP_SPARE_FENCES;
    if (has_room)
        owner->spare_fences[owner->spare_fence_count++] = fence->event;
    return has_room;
}

/* With no owner, one that is being recorded. */
static bool has_one(struct vp_device *device, const struct vp_context *owner)
{
    bool found = false;
    vp_lock(&device->lock);
    for (unsigned rest = device->taken_lone_fences; rest && !found; rest &= rest - 1) {
        const struct vp_lone_fence *fence = &device->lone_fences[__builtin_ctz(rest)];
        found = owner ? fence->owner == owner : fence->is_recording;
    }
    vp_unlock(&device->lock);
    return found;
}

bool vp_lone_fences_remain(struct vp_device *device, const struct vp_context *owner)
{
    return has_one(device, owner);
}

bool vp_lone_fences_record(struct vp_device *device)
{
    return has_one(device, NULL);
}
