/* Times the program's work with pooled pairs of device events, and never waits for that work. */
#ifndef VP_RUNTIME_WORK_TIMER_H
#define VP_RUNTIME_WORK_TIMER_H

#include "runtime/core/device.h"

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

/* Books the work that was done up to `until`. The context is pinned or closed, and one thread
 * collects at a time. */
void vp_timer_collect(struct vp_context *context, int64_t until, enum vp_occasion occasion);

/* When the context has ended, under the device's lock. */
void vp_timer_forget(struct vp_context *context);

#endif
