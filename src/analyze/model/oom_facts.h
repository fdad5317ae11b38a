/* What a file records of a lack of memory, for its diagnosis. Any size may be VP_UNKNOWN. */
#ifndef VP_ANALYZE_MODEL_OOM_FACTS_H
#define VP_ANALYZE_MODEL_OOM_FACTS_H

#include "analyze/model/holders.h"
#include "base/oom.h"

#define VP_MOST_CODE_PLACES 8

/* The device's other processes, by NVML. */
struct vp_other_processes {
    int64_t bytes, count;
    int64_t largest_pid, largest_bytes;
};

struct vp_oom_facts {
    uint64_t number;       /* which a retry and its error share; 0 if the file has none */
    int64_t refused_bytes; /* what the driver was asked for; a cache rounds a request up */
    int64_t free_bytes;    /* on the card, by the driver */
    int64_t driver_idle_bytes, tensor_bytes, framework_cached_bytes;
    int64_t untracked_bytes, context_bytes, code_bytes;
    bool untracked_is_own; /* else it is that of the whole device */
    struct vp_other_processes others;
    bool went_on;      /* the trace shows later allocations */
    const char *call;  /* the driver's function, if it was no allocation of device memory */
    const char *cache; /* the framework whose cache asked, or NULL */

    struct vp_holder code[VP_MOST_CODE_PLACES]; /* who had loaded the most code, by place */
    int code_count;

    /* The reader's own, while a trace is being read. */
    int slot; /* see vp_tensor_history_keep */
    uint64_t allocs_before;
};

#endif
