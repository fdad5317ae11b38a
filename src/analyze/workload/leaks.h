/* Leaks in another tool's file, judged by the order of its steps. leaks.c has the rule. */
#ifndef VP_ANALYZE_WORKLOAD_LEAKS_H
#define VP_ANALYZE_WORKLOAD_LEAKS_H

#include "analyze/workload/workload.h"

void vp_workload_find_leaks(const struct vp_workload *workload, const struct vp_process *process,
                            struct vp_model *model);

#endif
