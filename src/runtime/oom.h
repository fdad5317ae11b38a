/* Refusals for lack of device memory, and which of them were errors for the program. */
#ifndef VP_RUNTIME_OOM_H
#define VP_RUNTIME_OOM_H

#include "runtime/device.h"

/* A framework's cache could not serve so many bytes, and is about to raise an error. `site` is NULL
 * without a trace. Hold no lock of ours. */
void vp_oom_framework_error(struct vp_device *device, struct vp_site *site,
                            uint64_t requested_bytes);

#endif
