/* Calls that take or drop a reference to a context, or end it outright.
 *
 * They run one at a time, under the context's lifecycle lock, or a context could end and start
 * again before we had looked. The driver orders them too, so this is no new wait.
 *
 * A call that may end the context goes through four steps:
 *  1. The listeners hear that it is closing, and can still use it.
 *  2. It is marked as closing, so that it gets no new user, and we wait for its last user to leave.
 *     The listeners hear that it is closed, and may use it for the last time.
 *  3. The driver is called. Until it returns, nobody can tell whether the context's blocks still
 *     exist, so a thread that looks one up waits.
 *  4. If the context has ended, each listener forgets what it had in it, and frees nothing there.
 *     Only then does it stop counting as alive, so no other context gets any of its blocks. */
#ifndef VP_RUNTIME_CORE_CONTEXT_END_H
#define VP_RUNTIME_CORE_CONTEXT_END_H

#include "runtime/core/context.h"

/* Around any such call, with the root of a green context. NULL is accepted. */
void vp_lifecycle_lock(struct vp_context *context);
void vp_lifecycle_unlock(struct vp_context *context);

enum vp_ending_kind {
    VP_END_OUTRIGHT,
    VP_END_REFERENCE
};

struct vp_ending {
    struct vp_context *context; /* may be NULL */
    enum vp_ending_kind kind;
    bool is_closed;
};

/* Steps 1 and 2, and step 4. Hold the lifecycle lock. */
struct vp_ending vp_ending_begin(struct vp_context *context, enum vp_ending_kind kind);
void vp_ending_finish(struct vp_ending *ending, CUresult result);

/* For the current context: if it was reset out of our sight, forgets it and starts it afresh. */
void vp_context_catch_up(struct vp_context *context);

#endif
