/* The driver cannot free a suballocated block. Where we cannot tell what its free would wait for or
 * answer, we have it free a dummy allocation instead. */
#ifndef VP_RUNTIME_ALLOC_DUMMY_FREE_H
#define VP_RUNTIME_ALLOC_DUMMY_FREE_H

#include "runtime/sync/fence.h"

/* Returns the result for the program. If that is success, it then tries the block's fence. */
CUresult vp_dummy_free(vp_cuMemFree_v2_fn *real, struct vp_fence *fence, bool *is_fenced);

vp_context_listener vp_dummies_end_context;

#endif
