/* Which stack loaded how much of the code on a device. The driver may load a kernel only at its
 * first launch, so its bytes are charged to the stack that loaded its module or library. */
#ifndef VP_RUNTIME_TRACK_LOADED_CODE_H
#define VP_RUNTIME_TRACK_LOADED_CODE_H

#include "runtime/core/context.h"

/* These do nothing without a trace or a context. Hold no lock. A handle is that of a module, a
 * library, a function or a kernel. */
void vp_loaded_code_add(const struct vp_context *context, const void *handle);
void vp_loaded_code_link(const void *part, const void *whole);
void vp_loaded_code_charge(const struct vp_context *context, const void *handle, uint64_t bytes);
void vp_loaded_code_remove(const void *handle);

/* Writes the stacks with the most code to the trace, for the refusal with this number. */
void vp_loaded_code_trace(struct vp_device *device, uint64_t number);

#endif
