/* What the log and the trace say of a lack of memory. The trace stores these by their values. */
#ifndef VP_BASE_OOM_H
#define VP_BASE_OOM_H

enum vp_oom_event {
    VP_OOM_REFUSED, /* a call of the driver's was refused device memory */
    VP_OOM_RAISED,  /* an error that was no such call: a framework's, or one for host memory */
    VP_OOM_ENDED    /* the run ended at an earlier refusal, which was thus an error */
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
