/* What is worth a reader's attention. docs/leaks.md gives the rule for each kind. */
#ifndef VP_ANALYZE_FINDINGS_FINDINGS_H
#define VP_ANALYZE_FINDINGS_FINDINGS_H

#include "analyze/history/history.h"

/* After vp_leaks_find. */
void vp_findings_in_trace(const struct vp_history *history, const struct vp_past_device *past);
void vp_findings_in_log(struct vp_model *model, const struct vp_process *process);

#endif
