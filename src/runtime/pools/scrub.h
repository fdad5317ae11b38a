/* Clears a physical handle through a mapping that the program never sees. */
#ifndef VP_RUNTIME_POOLS_SCRUB_H
#define VP_RUNTIME_POOLS_SCRUB_H

#include "runtime/core/context.h"

enum vp_scrub {
    VP_SCRUB_CLEAN,
    VP_SCRUB_FAILED,
    VP_SCRUB_STUCK, /* our mapping remains, and keeps the memory alive */
};

/* We are a user of the context, which is on the handle's device. That is idle and paused, or else
 * the driver might wait for its work. */
enum vp_scrub vp_scrub(struct vp_context *context, CUmemGenericAllocationHandle handle,
                       size_t bytes);

#endif
