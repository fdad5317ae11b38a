/* The bytes that live at once, which no packing can go below. */
#ifndef VP_ANALYZE_PLAN_BOUND_H
#define VP_ANALYZE_PLAN_BOUND_H

#include "analyze/workload.h"

/* Sizes are rounded up. Sharers count as the largest that still lives, so that bytes which a larger
 * one has left may serve another buffer. */
struct vp_workload_peak vp_plan_bound(const struct vp_workload *workload, uint64_t alignment);

/* The buffers that count after that step, largest first. The caller frees them. */
uint32_t *vp_plan_live_buffers(const struct vp_workload *workload, uint32_t step, uint32_t *count);

#endif
