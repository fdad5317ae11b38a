/* Getting idle memory back to the driver. Each module that holds some has a reclaimer, and there is
 * one ordered list of them. Decay, out-of-memory errors, the limit, trim and sleep all walk it. */
#ifndef VP_RUNTIME_ALLOC_RECLAIM_H
#define VP_RUNTIME_ALLOC_RECLAIM_H

#include "runtime/core/device.h"

#define VP_ALL_BYTES UINT64_MAX

enum vp_idle_source {
    VP_IDLE_HANDLES = 1,
    VP_IDLE_PENDING = 2,
    VP_IDLE_POOL = 4,
    VP_IDLE_OURS = VP_IDLE_HANDLES | VP_IDLE_PENDING | VP_IDLE_POOL,
    VP_IDLE_DRIVER_POOLS = 8 /* the program can see these shrink, so they are a last resort */
};

struct vp_demand {
    unsigned sources;
    uint64_t bytes;        /* at least, if they are there. With 0, only what may not stay idle */
    uint64_t coming_bytes; /* are about to be allocated */
    bool is_background;    /* no thread of the program's is waiting, so take the time to look */

    /* A new wait for the device can deadlock a collective. So this is only for where the program
     * has asked, or would else be refused. The cache pool seldom needs it. */
    bool may_wait;
};

struct vp_reclaimer {
    enum vp_idle_source source;
    /* Returns false if memory had to stay, because releasing it would have meant a wait. */
    bool (*reclaim)(struct vp_device *device, const struct vp_demand *demand);
};

/* Defined in service/wiring.c, the cheapest first. It ends with an empty one. */
extern const struct vp_reclaimer vp_reclaimers[];

struct vp_reclaimed {
    uint64_t bytes;
    bool is_complete;
};

/* Walks the list until the demand is met: first without waiting, and then again with, if it may.
 * Hold no table's lock. */
struct vp_reclaimed vp_reclaim(struct vp_device *device, struct vp_demand demand);

/* Returns once the driver has taken what other threads are releasing. */
void vp_reclaim_await(struct vp_device *device);

/* Under the device's lock, around the driver's call that releases idle memory of ours. The ledger
 * has lost the bytes by then, but the device has not yet gained them. */
void vp_release_begin(struct vp_device *device, uint64_t bytes);
void vp_release_end(struct vp_device *device, uint64_t bytes, bool is_released);
uint64_t vp_releasing_bytes(const struct vp_device *device);

/* Grows with each release that succeeds, on any device. */
extern atomic_uint_fast64_t vp_release_count;

#endif
