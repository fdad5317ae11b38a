/* Measures the code that a call loads or unloads, by the device's free memory around it. */
#ifndef VP_RUNTIME_TRACK_CODE_SIZE_H
#define VP_RUNTIME_TRACK_CODE_SIZE_H

#include "runtime/core/context.h"

/* Around such a call in this context, which may be NULL. The end returns the bytes loaded. */
struct vp_code_measure {
    struct vp_context *context; /* NULL if it is not measured */
    uint64_t stamp, free_bytes;
};
struct vp_code_measure vp_code_measure_begin(struct vp_context *context);
uint64_t vp_code_measure_end(const struct vp_code_measure *measure, bool unloads);

/* The driver loads code when it is first used. So the first is true once in a context for a number
 * that names some code, such as a kernel's handle, and the second is true from then on. When the
 * table of them is full, both are false. */
bool vp_code_is_new(const struct vp_context *context, uint64_t name);
bool vp_code_is_known(const struct vp_context *context, uint64_t name);

/* Handles may mean new code from now on. */
vp_context_listener vp_code_forget;

#endif
