/* Gives a device its pool, when its first context starts. */
#ifndef VP_RUNTIME_POOLS_SETUP_H
#define VP_RUNTIME_POOLS_SETUP_H

#include "runtime/core/context.h"

vp_context_listener vp_pool_set_up;

#endif
