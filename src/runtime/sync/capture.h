/* Stream captures, and the capture gate, which keeps them apart from our fences.
 *
 * Recording an event for a context, or synchronizing it, breaks every capture in it. So a thread
 * that places a fence first counts itself into the gate, and then looks for captures, while one
 * that begins a capture first counts the capture, and then waits for the gate to empty. One of the
 * two is sure to see the other. The fence gives way, and the capture waits only for a fence that is
 * being placed, not for the work behind it. */
#ifndef VP_RUNTIME_SYNC_CAPTURE_H
#define VP_RUNTIME_SYNC_CAPTURE_H

#include "runtime/core/context.h"

/* Live ones in the whole process, since a capture's mode binds threads on any device. */
extern atomic_int vp_captures;

/* Fails if anything captures, or could without our knowing. Until leave, no capture reaches these
 * devices, which must all be in use already. */
bool vp_capture_gate_enter(uint64_t devices);
void vp_capture_gate_leave(uint64_t devices);

/* Before a call that can draw a stream of this context, which may be NULL, into a capture. */
void vp_capture_gate_await(const struct vp_context *context);

/* Around every call that begins a capture. The stream is never 0. */
struct vp_context *vp_capture_beginning(CUstream stream);
CUresult vp_capture_begun(struct vp_context *context, CUstream stream, CUresult result);

bool vp_stream_is_capturing(CUstream stream);

/* Around a call that may end the capture that began on this stream. It is taken off the list first,
 * since the stream's handle can recur at once. An invalidated capture counts until it is ended. */
struct vp_capture *vp_capture_ending(CUstream stream);
void vp_capture_finish(struct vp_capture *capture, bool ended);

vp_context_listener vp_captures_end_context;

#endif
