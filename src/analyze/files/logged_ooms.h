/* The refusals and errors of a log. */
#ifndef VP_ANALYZE_FILES_LOGGED_OOMS_H
#define VP_ANALYZE_FILES_LOGGED_OOMS_H

#include "analyze/model/model.h"

/* An `oom`, `oom_error` or `oom_recovered` record, whose gauges have been read. Returns its change
 * to the count of errors. */
int vp_logged_ooms_take(struct vp_model *model, struct vp_model_device *device,
                        const json_t *record, const struct vp_figures *gauges);

/* An `other_processes` record, which NVML filled in just after a refusal. */
void vp_logged_ooms_take_others(struct vp_model_device *device, const json_t *record);

#endif
