/* Who is calling. Hold no lock, since these walk the stack. */
#ifndef VP_RUNTIME_CORE_CALL_SITE_H
#define VP_RUNTIME_CORE_CALL_SITE_H

#include "runtime/core/device.h"
#include "stack/native.h"

/* For the trace; NULL without one, or without a device. */
struct vp_site *vp_call_site_on(const struct vp_device *device, enum vp_kind kind);

/* The site's native frames. If it is NULL or has none, this thread's, of which `room` takes at
 * most `*count`. */
void *const *vp_caller_frames(const struct vp_site *site, void **room, size_t *count);

/* The innermost of those outside CUDA, or NULL. */
const struct vp_native_frame *vp_caller_of_cuda(const struct vp_site *site);

#endif
