/* A plan for a person, and as JSON. */
#ifndef VP_REPORT_COMMANDS_PLAN_H
#define VP_REPORT_COMMANDS_PLAN_H

#include "analyze/plan/plan.h"

void vp_plan_print_text(const struct vp_workload *workload, const struct vp_plan *plan, FILE *out);

/* Writes one buffer a line as it goes, since a tree of a million would take gigabytes. */
void vp_plan_print_json(const struct vp_model *model, const struct vp_workload *workload,
                        const struct vp_plan *plan, FILE *out);

#endif
