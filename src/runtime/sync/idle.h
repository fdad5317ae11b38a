/* Proof, without a wait, that devices are idle: a fence has completed with nothing submitted
 * since. Only then does a real free add no wait. */
#ifndef VP_RUNTIME_SYNC_IDLE_H
#define VP_RUNTIME_SYNC_IDLE_H

#include "runtime/core/device.h"

/* Around each call that submits work to a root context. Begin waits out a hold. */
void vp_activity_begin(struct vp_context *context);
void vp_activity_end(struct vp_context *context);

/* Take a mark before a fence, and hand it in when the fence has completed. */
uint64_t vp_activity_mark(const struct vp_context *context);
void vp_activity_drained(struct vp_context *context, uint64_t mark);

/* Inside the capture gate of these devices. */
bool vp_devices_are_idle(uint64_t devices);

/* If the device and its peers are idle and nothing captures, keeps them so until the release, and
 * returns that set. Else returns 0. */
uint64_t vp_idle_hold(const struct vp_device *device);
uint64_t vp_idle_hold_if_known(const struct vp_device *device); /* takes no lock, asks nothing */
void vp_idle_release(uint64_t held);

/* Asks again and again, for so long at most. */
CUresult vp_event_poll(CUevent event, int64_t timeout_ns);

bool vp_driver_can_fence(void);

#endif
