/* Stream captures, which a fence of ours would break, and the gate that keeps the two apart. */
#ifndef VP_RUNTIME_SYNC_CAPTURE_H
#define VP_RUNTIME_SYNC_CAPTURE_H

#include "runtime/core/device.h"

/* Live ones in the whole process, since a capture's mode binds threads on any device. */
extern atomic_int vp_captures;

/* Fails if anything captures. Until leave, no capture reaches these devices, which must all be in
 * use already. */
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

void vp_capture_forget(struct vp_context *context);

#endif
