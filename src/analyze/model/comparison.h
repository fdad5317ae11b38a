/* Two runs side by side. A run's figure is that of its fullest device, since that one decides
 * whether it fits; its counts are sums. */
#ifndef VP_ANALYZE_MODEL_COMPARISON_H
#define VP_ANALYZE_MODEL_COMPARISON_H

#include "analyze/model/model.h"

#define VP_ONE_METRIC(...) 1,
#define VP_COUNT_METRICS 4
#define VP_METRICS                                                                                 \
    ((int)sizeof(char[]){VP_PEAKS(VP_ONE_METRIC) VP_GAUGES(VP_ONE_METRIC)} + VP_COUNT_METRICS)

struct vp_difference {
    const char *name;             /* of a figure, a library or a category */
    const struct vp_stack *stack; /* of a holder, from the second run if it has one; else NULL */
    int64_t before, after;
};

/* Those that differ, most first. */
struct vp_differences {
    struct vp_difference *of;
    size_t count;
};

struct vp_comparison {
    struct vp_difference metrics[VP_METRICS]; /* the first is peak_live_bytes */
    struct vp_difference deaths, errors;      /* how many processes died; out-of-memory errors */
    bool has_tensors;                         /* in both runs */
    struct vp_differences holders, categories, tensors; /* at the peak */
};

/* NULL past the last. */
const char *vp_metric_name(int index);

/* It was killed, or exited with a status other than 0. */
bool vp_process_died(const struct vp_process *process);

/* Errors that reached the program, as far as the files tell; VP_UNKNOWN if they do not. */
int64_t vp_device_error_count(const struct vp_model_device *device);

struct vp_comparison vp_compare(const struct vp_model *before, const struct vp_model *after);
void vp_comparison_free(struct vp_comparison *comparison);

#endif
