/* The fast path of a launch. A kernel that has run before, in a process with one context and no
 * capture, needs no description: we know its context, and it is only counted. */
#ifndef VP_RUNTIME_WORK_LAUNCH_H
#define VP_RUNTIME_WORK_LAUNCH_H

#include "runtime/core/context.h"

/* NULL if the launch must be described as other work is. Else it has begun in that context. */
struct vp_context *vp_launch_begin(const void *kernel);
CUresult vp_launch_end(struct vp_context *context, CUresult result);

/* After a launch that was described, and succeeded. */
void vp_launch_learn(struct vp_context *context);

/* Before and after the program makes a context current. A kernel's handle can be valid in every
 * context, so one that was made out of our sight ends the fast path. */
void vp_launch_leave_context(void);
void vp_launch_enter_context(CUcontext handle);

#endif
