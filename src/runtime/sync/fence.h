/* The wait that the driver's free would have made. */
#ifndef VP_RUNTIME_SYNC_FENCE_H
#define VP_RUNTIME_SYNC_FENCE_H

#include "runtime/core/context.h"

struct vp_fence_outcome {
    bool complete;   /* all work that could touch the owner's memory has ended */
    bool waited;     /* time has passed, so a capture may have begun since the program's call */
    CUresult sticky; /* the owner's sticky error, or CUDA_SUCCESS */
};

/* Waits for a pinned context and for its accessors. */
struct vp_fence_outcome vp_fence(struct vp_context *owner);

/* Also for its neighbours, and for every other context on all these devices. */
struct vp_fence_outcome vp_fence_widely(struct vp_context *owner);

/* Makes a stream of the owner's wait in the host's place. The owner is being visited, and
 * `complete` says that the stream is sure to wait. */
struct vp_fence_outcome vp_fence_stream(struct vp_context *owner, CUstream stream, bool widely);

/* Events without timing, for a context that is being visited. Giving accepts NULL. */
CUresult vp_fence_take_event(struct vp_context *context, CUevent *event);
void vp_fence_give_event(struct vp_context *context, CUevent event);

#endif
