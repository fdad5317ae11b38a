/* A fence in the fewest steps, for a device without peers. While it is taken under the device's
 * lock, it stands for a pin and for a place inside the capture gate. */
#ifndef VP_RUNTIME_SYNC_FAST_FENCE_H
#define VP_RUNTIME_SYNC_FAST_FENCE_H

#include "runtime/core/device.h"

/* Under the device's lock, where reuse is allowed. NULL if there can be none. */
struct vp_lone_fence *vp_lone_fence_begin(struct vp_context *owner);

CUresult vp_lone_fence_wait(struct vp_lone_fence *fence);

/* Under the device's lock. Returns false if the event is still to be given back. */
bool vp_lone_fence_end(struct vp_lone_fence *fence);

/* Takes the device's lock: after a capture is counted or a context closed, no new one begins. */
bool vp_lone_fences_remain(struct vp_device *device, const struct vp_context *owner);
bool vp_lone_fences_record(struct vp_device *device);

#endif
