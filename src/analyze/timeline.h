/* Memory over time in a fixed space. Slots widen as the run grows, and each keeps the highest
 * values that it covers, so no peak is lost. */
#ifndef VP_ANALYZE_TIMELINE_H
#define VP_ANALYZE_TIMELINE_H

#include <stdint.h>

#define VP_TIMELINE_SLOTS 512

struct vp_levels {
    int64_t live, owned, mapped;
};

/* Starts zeroed. */
struct vp_timeline {
    double start_s, end_s, slot_s;
    struct vp_levels slots[VP_TIMELINE_SLOTS];
};

/* The levels were reached at some time from `from_s` to `to_s`. Add windows in order. */
void vp_timeline_add(struct vp_timeline *timeline, double from_s, double to_s,
                     struct vp_levels levels);

/* The highest levels in part `index` of `parts` equal parts of the run. */
struct vp_levels vp_timeline_part(const struct vp_timeline *timeline, int index, int parts);

#endif
