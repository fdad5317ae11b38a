/* How the library makes calls of its own in one of the program's contexts. */
#ifndef VP_RUNTIME_CORE_GUARD_H
#define VP_RUNTIME_CORE_GUARD_H

#include "runtime/core/context.h"

/* A context does not end while it has users. Getting fails for one that is closing, has ended, or
 * is green or foreign. The `_locked` forms need the device's lock, and the others take it. */
bool vp_context_get(struct vp_context *context);
void vp_context_put(struct vp_context *context);
bool vp_context_get_locked(struct vp_context *context);
void vp_context_put_locked(struct vp_context *context);

/* Between enter and leave no capture minds this thread's calls, and the context is current. It may
 * be NULL, for calls that need none; else the caller is one of its users. */
struct vp_guard {
    bool has_pushed;
    CUstreamCaptureMode mode;
};
bool vp_guard_enter(struct vp_context *context, struct vp_guard *guard);
void vp_guard_leave(struct vp_guard *guard);

/* Both of the above in one step. */
bool vp_context_enter(struct vp_context *context, struct vp_guard *guard);
void vp_context_leave(struct vp_context *context, struct vp_guard *guard);

/* Whether the context has been reset or destroyed out of our sight. */
bool vp_context_is_stale(const struct vp_context *context);

/* The driver's own cuMemGetInfo, in any context of the device that can be entered. */
bool vp_device_ask_memory(struct vp_device *device, size_t *free_bytes, size_t *total_bytes);

#endif
