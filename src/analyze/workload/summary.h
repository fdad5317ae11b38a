/* Gives the model what can be said of another tool's file, from its workloads alone. */
#ifndef VP_ANALYZE_WORKLOAD_SUMMARY_H
#define VP_ANALYZE_WORKLOAD_SUMMARY_H

#include "analyze/workload/workload.h"

/* Adds one process, with a device for each workload, and tells the listener of each step. */
void vp_workloads_summarize(const struct vp_workload *list, struct vp_model *model);

#endif
