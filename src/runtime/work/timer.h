/* Times the program's work with pooled pairs of device events, and never waits for that work. */
#ifndef VP_RUNTIME_WORK_TIMER_H
#define VP_RUNTIME_WORK_TIMER_H

#include "runtime/core/context.h"

/* Before the submitting call. NULL if it cannot be timed. `stream` is never 0. */
struct vp_timed_span *vp_timer_start(struct vp_context *context, CUstream stream,
                                     const struct vp_traffic *traffic);

enum vp_timed_end {
    VP_SPAN_REFUSED,
    VP_SPAN_QUEUED,
    VP_SPAN_DONE, /* the call may have waited for the work */
};

/* After it. Returns whether the work will be timed. */
bool vp_timer_stop(struct vp_context *context, struct vp_timed_span *span, enum vp_timed_end end);

enum vp_occasion {
    VP_AT_TICK,
    VP_AT_WINDOW_END,
    VP_AT_LAST
};

/* For the sampler: books the work that was done up to `until`, in every context. */
void vp_timer_collect(int64_t until, enum vp_occasion occasion);

vp_context_listener vp_timer_close_context, vp_timer_end_context;

#endif
