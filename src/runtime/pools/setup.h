/* Gives a device its pool, when its first context starts. */
#ifndef VP_RUNTIME_POOLS_SETUP_H
#define VP_RUNTIME_POOLS_SETUP_H

#include "runtime/core/context.h"

vp_context_listener vp_pool_set_up;

/* For a program that is about to make all streams of one of the device's contexts wait for an
 * event. Ours are among them, so that releasing a block there would be a new wait. */
void vp_pool_note_context_wait(struct vp_device *device);

#endif
