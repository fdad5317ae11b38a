/* The driver's figure for a device at one moment, in parts that add up to it. */
#ifndef VP_ANALYZE_MODEL_RECONCILIATION_H
#define VP_ANALYZE_MODEL_RECONCILIATION_H

#include "analyze/model/figures.h"

enum vp_part {
    VP_PART_LIVE,
    VP_PART_ROUNDING,
    VP_PART_CACHED,
    VP_PART_DRIVER_IDLE,
    VP_PART_CONTEXTS,
    VP_PART_CODE,
    VP_PART_OTHER,
    VP_PARTS
};

/* Of the live bytes, where tensors are seen. */
enum vp_live_part {
    VP_LIVE_TENSORS,
    VP_LIVE_FRAMEWORK_CACHE,
    VP_LIVE_OTHER,
    VP_LIVE_PARTS
};

/* Starts zeroed. */
struct vp_reconciliation {
    bool known, of_process;
    double time_s;
    int64_t owned_bytes, driver_bytes;
    int64_t parts[VP_PARTS]; /* one that was not measured is VP_UNKNOWN, and lies in the last */
    bool has_tensors;
    int64_t live_parts[VP_LIVE_PARTS];
};

/* Keeps the last moment at which owned bytes were highest, and among those, tensors. */
void vp_reconciliation_offer(struct vp_reconciliation *kept, const struct vp_figures *moment);

#endif
