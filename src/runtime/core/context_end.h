/* Calls that drop a reference to a context, or end it outright. */
#ifndef VP_RUNTIME_CORE_CONTEXT_END_H
#define VP_RUNTIME_CORE_CONTEXT_END_H

#include "runtime/core/context.h"

/* Calls that take or drop a reference go one at a time, or a context could end and start again
 * before we had looked. The driver orders them too, so this is no new wait. NULL is accepted. */
void vp_context_take_turn(struct vp_context *context);
void vp_context_end_turn(struct vp_context *context);

enum vp_ending_kind {
    VP_END_OUTRIGHT,
    VP_END_REFERENCE
};

struct vp_ending {
    struct vp_context *context; /* may be NULL */
    enum vp_ending_kind kind;
    bool closed;
};

/* Before the driver's call: stops our use of the context if the call may end it. */
struct vp_ending vp_ending_begin(struct vp_context *context, enum vp_ending_kind kind);

/* After it: if the context has ended, forgets all that was in it, freeing nothing. */
CUresult vp_ending_finish(struct vp_ending *ending, CUresult result);

#endif
