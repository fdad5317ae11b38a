/* What a snapshot tells of the size of PyTorch's cache. It lists the segments at its end alone. */
#ifndef VP_ANALYZE_FORMATS_SNAPSHOT_CACHE_H
#define VP_ANALYZE_FORMATS_SNAPSHOT_CACHE_H

#include "analyze/workload/segments.h"
#include "analyze/workload/tensors.h"

/* Gives the stretch's state the segments that its events turn into `last`, and their sum. */
void vp_snapshot_rewind_cache(struct vp_stretch *stretch, const struct vp_segment_set *last);

/* Sets `cache`, once the workload has its tensors. */
void vp_snapshot_bound_cache(struct vp_workload *workload);

#endif
