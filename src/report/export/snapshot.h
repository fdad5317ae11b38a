/* Tensors as PyTorch's memory snapshot, for its own viewer. */
#ifndef VP_REPORT_EXPORT_SNAPSHOT_H
#define VP_REPORT_EXPORT_SNAPSHOT_H

#include "analyze/workload/workload.h"

/* Of a device. The viewer draws each one, and slows down long before. */
#define VP_MOST_SNAPSHOT_EVENTS 1000000

/* Writes the workloads that have tensors, which are in the order of their devices. Times count
 * from `start_s`, in seconds since 1970. */
void vp_snapshot_write(const struct vp_workload *list, double start_s, FILE *out);

#endif
