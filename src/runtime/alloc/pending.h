/* VRAMPOOL_FREE=deferred. A freed block is pending while a stream of ours waits for the work that
 * could touch it, and then clears it. It enters the pool when that stream is seen to have passed.
 */
#ifndef VP_RUNTIME_ALLOC_PENDING_H
#define VP_RUNTIME_ALLOC_PENDING_H

#include "runtime/alloc/allocation.h"
#include "runtime/sync/fence.h"

bool vp_frees_are_deferred(void);

/* For a settling block of a pinned context. If `complete`, it has taken over the record. */
struct vp_fence_outcome vp_deferred_free(struct vp_allocation *allocation);

/* The same for a quarantined block, under either kind of free. */
bool vp_deferred_adopt(struct vp_allocation *allocation);

/* Moves into the pool those that are ready; or, if it may wait, all that are pending now. */
VP_APART void vp_deferred_reap(struct vp_device *device, bool may_wait);

static inline void vp_deferred_poll(struct vp_device *device)
{
    if (device->pending_blocks)
        vp_deferred_reap(device, false);
}

/* Under the device's lock, once the ledger has forgotten an ended context's blocks. */
void vp_deferred_forget(struct vp_context *context);

#endif
