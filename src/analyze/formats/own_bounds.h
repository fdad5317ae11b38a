/* What our own record of a run says of the cards that it would fit. */
#ifndef VP_ANALYZE_FORMATS_OWN_BOUNDS_H
#define VP_ANALYZE_FORMATS_OWN_BOUNDS_H

#include "analyze/workload/workload.h"

/* `allocations` are the driver's, or NULL. The name is NULL if no framework's cache made any. */
struct vp_cache_bounds vp_own_cache_bounds(const struct vp_model_device *device,
                                           const struct vp_workload *allocations);

/* Sets `error_count`, `failure` and `died_for_its_card`, once the workload has its `cache`. */
void vp_own_find_failure(const struct vp_process *process, const struct vp_model_device *device,
                         struct vp_workload *workload, struct vp_model *model);

#endif
