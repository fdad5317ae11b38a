#ifndef VP_ANALYZE_MODEL_LIVENESS_H
#define VP_ANALYZE_MODEL_LIVENESS_H

#include "analyze/model/model.h"

/* On this host the kernel is asked. A process elsewhere counts as running while its samples are
 * fresh. */
bool vp_process_is_running(const struct vp_process *process);

#endif
