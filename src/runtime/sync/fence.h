/* A fence stands for all the work that the driver's free would wait for: that of the block's
 * context, and of the contexts on its direct peers. The block can be cleared behind it.
 *
 * It is an event recorded for each of those contexts. For a clear, our fenced stream waits for the
 * event and clears the block, so that the host waits only once, for the end of both. That stream
 * belongs to the block's context, so whoever synchronizes the context would wait for the peers too.
 * With peers the host therefore does the waiting, and the clear follows on the other stream. */
#ifndef VP_RUNTIME_SYNC_FENCE_H
#define VP_RUNTIME_SYNC_FENCE_H

#include "runtime/core/context.h"

struct vp_fence {
    struct vp_context *context; /* it is ready, and the caller is one of its users */
    CUevent event;              /* of that context; taken if NULL. The caller puts it back */
    CUdeviceptr clear_base;
    uint64_t clear_bytes; /* may be 0 */
    bool is_wide;         /* it covers every context of the device, and of all its peers */

    /* What happened, if it failed. */
    bool was_placed; /* time has passed, so a capture may have begun since the program's call */
    CUresult sticky_error;
};

/* These fail during a capture, and beside a busy indirect peer unless the fence is wide. The first
 * returns when the work and the clear have ended. After the second, the event will tell that. */
bool vp_fence_wait(struct vp_fence *fence);
bool vp_fence_queue(struct vp_fence *fence);

/* As the second, but behind only the work in this stream of the context. */
bool vp_fence_queue_in(struct vp_fence *fence, CUstream stream);

#endif
