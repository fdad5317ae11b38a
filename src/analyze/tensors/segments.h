/* The ranges that a framework's cache has from the driver. */
#ifndef VP_ANALYZE_TENSORS_SEGMENTS_H
#define VP_ANALYZE_TENSORS_SEGMENTS_H

#include "analyze/tensors/capture.h"
#include "base/ranges.h"

/* It takes the place of what it overlaps. */
void vp_segments_add(struct vp_ranges *segments, struct vp_older_segment segment);

/* In a snapshot, pages may be unmapped in other pieces than they were mapped in. */
void vp_segments_remove(struct vp_ranges *segments, uint64_t address, uint64_t bytes);

void vp_segments_capture(const struct vp_ranges *segments, struct vp_moment_capture *capture);

#endif
