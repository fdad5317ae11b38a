/* Whether devices are idle, and pausing submissions to keep them so.
 *
 * The driver may wait for running work when memory is unmapped, and a new wait can deadlock a
 * collective. So the vmm pool and the cache of handles unmap only during a pause, and a deferred
 * free waits only during one. With default settings no submission is counted or paused.
 *
 * A context is drained when a fence has completed that began with no submission under way, and
 * none has begun since. A submitter first counts itself and then looks for a pause, while a thread
 * that pauses first counts its pause and then checks that all is still drained. One of the two is
 * sure to see the other: the submitter then waits, or the pause fails. */
#ifndef VP_RUNTIME_SYNC_IDLE_H
#define VP_RUNTIME_SYNC_IDLE_H

#include "runtime/core/context.h"

/* How long to wait for a probe of a device, on a thread of the program's and on one of ours. */
#define VP_BRIEF_PROBE (50 * VP_US)
#define VP_LONG_PROBE (5 * VP_MS)

/* Around each call that submits work to a root context. Begin waits for a pause to end. */
void vp_submission_begin(struct vp_context *context);
void vp_submission_end(struct vp_context *context);

/* Take a mark before a fence, and hand it in when the fence has completed. */
uint64_t vp_submissions_mark(const struct vp_context *context);
void vp_submissions_drained(struct vp_context *context, uint64_t mark);

/* Inside the capture gate of these devices: whether all work from before this call has ended. */
bool vp_devices_are_idle(uint64_t devices, int64_t probe_ns);

/* If the device and its peers are idle and nothing captures, keeps them so for a pause, and
 * returns that set. Else returns 0. With no time for a probe, they must be drained. */
uint64_t vp_pause_begin(const struct vp_device *device, int64_t probe_ns);
void vp_pause_end(uint64_t paused);

vp_context_listener vp_submissions_end_context;

#endif
