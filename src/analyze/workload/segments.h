/* The ranges that a cache has from the driver. */
#ifndef VP_ANALYZE_WORKLOAD_SEGMENTS_H
#define VP_ANALYZE_WORKLOAD_SEGMENTS_H

#include "analyze/model/tensor_events.h"

/* Starts zeroed. They are in the order of their addresses, and none overlaps another. */
struct vp_segment_set {
    struct vp_older_segment *of;
    size_t count, capacity;
    int64_t bytes;
};

/* It replaces what it overlaps. Expandable ranges that touch are joined. */
void vp_segment_set_add(struct vp_segment_set *set, struct vp_older_segment segment);
void vp_segment_set_remove(struct vp_segment_set *set, uint64_t address, int64_t bytes);

/* The one that holds the whole range, or NULL. */
const struct vp_older_segment *vp_segment_set_find(const struct vp_segment_set *set,
                                                   uint64_t address, int64_t bytes);

void vp_segment_set_free(struct vp_segment_set *set);

#endif
