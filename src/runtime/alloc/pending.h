/* Pending frees: blocks that the program has freed, and that work may still touch. Each device has
 * one list of them, the oldest first. A block goes on to the pool when its event has completed.
 *
 * A free is pending under VRAMPOOL_FREE=deferred, and in a pool that suballocates when it is
 * ordered in a stream. There it is also pending when no fence could be placed, as during a capture,
 * since the driver cannot free such a block for us. It then gets a wide fence as soon as it can. */
#ifndef VP_RUNTIME_ALLOC_PENDING_H
#define VP_RUNTIME_ALLOC_PENDING_H

#include "runtime/alloc/allocation.h"

/* Under the device's lock. It takes over the record, and the event, which may be NULL. */
void vp_pending_add(struct vp_allocation *allocation, CUevent event, bool is_stream_ordered);

bool vp_has_pending(const struct vp_device *device);

/* Moves blocks that are ready into the pool, until it has met so many that are not. */
void vp_pending_poll(struct vp_device *device, int most_unready);

bool vp_pending_reclaim(struct vp_device *device, const struct vp_demand *demand);

/* After the table of blocks has forgotten them. */
vp_context_listener vp_pending_end_context;

#endif
