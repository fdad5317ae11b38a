/* Turns the events of our own trace into workloads, as a listener hears them. A device's buffers
 * are its tensors if the trace has any, and else the driver's allocations. */
#ifndef VP_ANALYZE_FORMATS_OWN_TRACE_H
#define VP_ANALYZE_FORMATS_OWN_TRACE_H

#include "analyze/model/listener.h"
#include "analyze/workload/live.h"

/* Starts zeroed. */
struct vp_own_trace {
    const struct vp_process *process; /* the first that was heard; others are ignored */
    bool is_past_limits;
    struct vp_own_device {
        struct vp_workload *workload;
        struct vp_live *live;
        int64_t live_bytes, unlisted_bytes; /* the second: the most that no buffer stood for */
        uint64_t unknown_frees;
        struct vp_stretch *stretch; /* the latest that has events */
        struct vp_stretch *opening; /* a later one, which has none so far */
        uint64_t sequence;          /* of the next tensor event */
        uint64_t known_sequence;    /* so many are known to have happened */
    } devices[VP_TRACE_DEVICES];
};

void vp_own_trace_hear(struct vp_own_trace *trace, const struct vp_process *process,
                       const struct vp_memory_event *event);
void vp_own_trace_hear_state(struct vp_own_trace *trace, const struct vp_process *process,
                             int ordinal, const struct vp_tensor_state *state);
void vp_own_trace_hear_glimpse(struct vp_own_trace *trace, const struct vp_process *process,
                               int ordinal, const struct vp_tensor_state *state);
void vp_own_trace_hear_tensor(struct vp_own_trace *trace, const struct vp_process *process,
                              int ordinal, const struct vp_tensor_event *event);

/* Once the model has read `path`. NULL, with the cause among its problems, if there are none. */
struct vp_workload *vp_own_trace_finish(struct vp_own_trace *trace, const char *path,
                                        struct vp_model *model);

#endif
