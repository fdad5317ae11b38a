/* Carved blocks that the program has freed, and that cannot be reused yet. A quarantined one still
 * needs its fence and its clear. A streamed one has both queued in the stream that freed it. */
#ifndef VP_RUNTIME_ALLOC_QUARANTINE_H
#define VP_RUNTIME_ALLOC_QUARANTINE_H

#include "runtime/alloc/allocation.h"

/* Each takes over the record. The first two need the device's lock, and the last a pin. */
void vp_carved_recycle(struct vp_allocation *allocation, enum vp_cause cause);
void vp_carved_quarantine(struct vp_allocation *allocation, enum vp_cause cause);
void vp_carved_settle(struct vp_allocation *allocation, bool is_fenced, enum vp_cause cause);

/* For a pinned context and a stream of its own that is not 0. Returns whether it took the record.
 */
bool vp_carved_stream(struct vp_allocation *allocation, CUstream stream);

/* Recycles those streamed blocks, among the oldest so many, whose streams have passed. */
void vp_streamed_reap(struct vp_device *device, int most);

/* Makes quarantined blocks pending, if the driver can fence without a wait. Not under a hold. */
void vp_quarantine_defer(struct vp_device *device);

/* Recycles them, for which it waits for the device. */
void vp_quarantine_lift(struct vp_device *device);

/* Reaps and lifts all that it can, after other threads that are doing so. Not under a hold. */
void vp_quarantine_flush(struct vp_device *device);

/* Under the device's lock, once the ledger has forgotten an ended context's blocks. */
void vp_quarantine_forget(struct vp_context *context);

#endif
