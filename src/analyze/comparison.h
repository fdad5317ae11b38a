/* Two runs side by side. A run's figure is that of its fullest device, since that one decides
 * whether it fits; its counts are sums. */
#ifndef VP_ANALYZE_COMPARISON_H
#define VP_ANALYZE_COMPARISON_H

#include "analyze/model.h"

#define VP_METRICS 8

struct vp_difference {
    const char *name;    /* of a figure, or a library */
    const char *routine; /* of a holder; may be NULL */
    int64_t before, after;
};

struct vp_comparison {
    struct vp_difference metrics[VP_METRICS];
    struct vp_difference *holders; /* at the peak, that differ, most first; the caller frees it */
    size_t holder_count;
};

/* NULL past the last. */
const char *vp_metric_name(int index);

struct vp_comparison vp_compare(const struct vp_model *before, const struct vp_model *after);

#endif
