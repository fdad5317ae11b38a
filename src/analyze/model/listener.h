/* For those who need each record as it is read, which the model does not keep. Any member may be
 * NULL. A process's samples come before its trace. */
#ifndef VP_ANALYZE_MODEL_LISTENER_H
#define VP_ANALYZE_MODEL_LISTENER_H

#include "analyze/model/model.h"
#include "analyze/model/tensor_events.h"

struct vp_memory_event {
    int device;
    double time_s;        /* another tool's file may have none: NaN */
    uint64_t thread, key; /* 0 in such a file */
    const char *action;   /* alloc, free, map, unmap, reserve, release or oom */
    enum vp_kind kind;
    int64_t bytes, additional_owned_bytes, newly_mapped_bytes;
    struct vp_levels after;
    const struct vp_stack *stack;
};

struct vp_timed_work {
    int device;
    const char *what; /* a direction's name, or "work" */
    double start_s, duration_s;
    uint64_t bytes, stream;
};

struct vp_workload;

struct vp_listener {
    void *self;
    void (*sample)(void *self, const struct vp_process *process,
                   const struct vp_model_device *device);
    void (*memory)(void *self, const struct vp_process *process, const struct vp_memory_event *);
    /* Some of those that came before this time are not in the files. */
    void (*gap)(void *self, const struct vp_process *process, double until_s);
    /* A stretch of tensor events opens, and each of its events: see tensor_events.h. */
    void (*tensor_state)(void *self, const struct vp_process *process, int device,
                         const struct vp_tensor_state *);
    /* A state that no events follow: a long run has one at each mark, and now and then. */
    void (*tensor_glimpse)(void *self, const struct vp_process *process, int device,
                           const struct vp_tensor_state *);
    void (*tensor)(void *self, const struct vp_process *process, int device,
                   const struct vp_tensor_event *);
    void (*work)(void *self, const struct vp_process *process, const struct vp_timed_work *);
    void (*mark)(void *self, const struct vp_process *process, double time_s, const char *name);
    void (*progress)(void *self, const char *path, uint64_t done_bytes, uint64_t all_bytes);
    /* The journals that have this key have been read, if there were any. */
    void (*journals)(void *self, uint64_t key);

    /* Takes over what another tool's file holds, of which the model then gets nothing. */
    void (*workloads)(void *self, struct vp_workload *list);
};

#define VP_LISTENS(model, member) ((model)->listener && (model)->listener->member)
#define VP_TELL(model, member, ...)                                                                \
    do {                                                                                           \
        if (VP_LISTENS(model, member))                                                             \
            (model)->listener->member((model)->listener->self, __VA_ARGS__);                       \
    } while (0)

#endif
