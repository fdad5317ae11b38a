/* The wait that the driver's free would have made. */
#ifndef VP_RUNTIME_FENCE_H
#define VP_RUNTIME_FENCE_H

#include "runtime/context.h"

struct vp_fence_outcome {
    bool complete;   /* all work that could touch the owner's memory has ended */
    bool waited;     /* time has passed, so a capture may have begun since the program's call */
    CUresult sticky; /* the owner's sticky error, or CUDA_SUCCESS */
};

/* Waits for a pinned context and for its accessors. */
struct vp_fence_outcome vp_fence(struct vp_context *owner);

#endif
