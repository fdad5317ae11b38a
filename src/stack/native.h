/* The calling thread's native frames. It never calls the loader or takes its locks. */
#ifndef VP_STACK_NATIVE_H
#define VP_STACK_NATIVE_H

#include "stack/modules.h"

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* Each is a vp_native_frame: innermost first, without those of the module that this code is in.
 * Returns how many. Hold no lock. */
size_t vp_native_capture(void **frames, size_t most);

#endif
