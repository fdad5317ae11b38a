/* What is concluded once all of a process's trace has been read. */
#ifndef VP_ANALYZE_FILES_TRACE_END_H
#define VP_ANALYZE_FILES_TRACE_END_H

#include "analyze/history/history.h"

/* Gives the model its holders, errors and findings, and frees the history. */
void vp_trace_end(struct vp_history *history);

#endif
