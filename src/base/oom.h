/* What the log and the trace say of a lack of memory. The trace stores these by their values. */
#ifndef VP_BASE_OOM_H
#define VP_BASE_OOM_H

#include "base/figures.h"

enum vp_oom_event {
    VP_OOM_REFUSED, /* a call of the driver's was refused device memory */
    VP_OOM_RAISED,  /* an error that was no such call: a framework's, or one for host memory */
    VP_OOM_SETTLED  /* an earlier refusal turned out to have another outcome */
};

enum vp_oom_cause {
    VP_BY_DEVICE,
    VP_BY_LIMIT,
    VP_BY_FRAMEWORK, /* which did not ask the driver */
    VP_BY_HOST,
    VP_OOM_CAUSES
};

enum vp_oom_outcome {
    VP_OUTCOME_ERROR,     /* it reached the program's own code */
    VP_OUTCOME_RECOVERED, /* the framework got over it */
    VP_OUTCOME_UNKNOWN,
    VP_OUTCOMES
};

/* A device's other processes, by NVML. Each may be VP_UNMEASURED. */
struct vp_others {
    uint64_t bytes, count;
    uint64_t largest_pid, largest_bytes;
};
#define VP_NO_OTHERS                                                                               \
    ((struct vp_others){VP_UNMEASURED, VP_UNMEASURED, VP_UNMEASURED, VP_UNMEASURED})

/* One event, as the library records it. */
struct vp_oom_record {
    int device;
    int64_t time;
    uint64_t number; /* which a retry and its error share */
    enum vp_oom_event event;
    enum vp_oom_cause cause;
    enum vp_oom_outcome outcome; /* so far: a later event with its number may change it */
    int error_change;            /* to the count of errors: 1, 0 or -1 */
    uint64_t requested_bytes, refused_bytes; /* of the cache and of the driver; 0 if unknown */
    const char *call;                        /* unless it was a request for device memory */
    const char *cache;                       /* that asked, or NULL */

    struct vp_gauges gauges;
    bool has_tensors;
    struct vp_untracked untracked;
    uint64_t free_bytes; /* or VP_UNMEASURED */
    struct vp_others others;
};

static inline const char *vp_oom_cause_name(enum vp_oom_cause cause)
{
    static const char *const names[] = {"device", "limit", "framework", "host"};
    return names[cause];
}

static inline const char *vp_oom_outcome_name(enum vp_oom_outcome outcome)
{
    static const char *const names[] = {"error", "recovered", "unknown"};
    return names[outcome];
}

#endif
