/* A fence in the fewest steps, for a device without peers. While it is listed under the device's
 * lock, it stands for a pin and for a place inside the capture gate. */
#ifndef VP_RUNTIME_LONE_FENCE_H
#define VP_RUNTIME_LONE_FENCE_H

#include "runtime/device.h"

struct vp_lone_fence {
    struct vp_context *owner;
    CUevent event;
    atomic_bool is_recording; /* which a capture must not overlap */
    struct vp_lone_fence *next;
};

/* Under the device's lock, where reuse is allowed. Returns false if there can be none. */
bool vp_lone_fence_begin(struct vp_context *owner, struct vp_lone_fence *fence);

CUresult vp_lone_fence_wait(struct vp_lone_fence *fence);

/* Under the device's lock. Returns false if the event is still to be given back. */
bool vp_lone_fence_end(struct vp_lone_fence *fence);

/* Takes the device's lock: after a capture is counted or a context closed, no new one begins. */
bool vp_lone_fences_remain(struct vp_device *device, const struct vp_context *owner);
bool vp_lone_fences_record(struct vp_device *device);

#endif
