/* A planner may hand back a file's own packing as its plan, so that must be sound. */
#ifndef VP_ANALYZE_XLA_PACKING_H
#define VP_ANALYZE_XLA_PACKING_H

#include "analyze/workload/workload.h"

/* Whether aliases have one given offset, and no other buffers overlap while they live. */
bool vp_xla_packing_is_sound(const struct vp_workload *workload);

#endif
