/* What the driver's stream-ordered pools and graphs have reserved, which counts as owned.
 *
 * They grow only inside calls that we hook, but shrink at any wait. So they are asked again before
 * anything else grows, which keeps the peak true, and before each sample. */
#ifndef VP_RUNTIME_TRACK_DRIVER_POOLS_H
#define VP_RUNTIME_TRACK_DRIVER_POOLS_H

#include "runtime/core/device.h"

enum vp_pool_memory {
    VP_POOL_OF_DEVICE,
    VP_POOL_OF_HOST,
    VP_POOL_OF_MANAGED
};

/* Records are reused but never freed, so that they can be walked without a lock. */
struct vp_driver_pool {
    _Atomic(CUmemoryPool) handle; /* NULL once it is destroyed */
    _Atomic(struct vp_driver_pool *) next;
    atomic_int askers;
    atomic_int references; /* one for the handle, and one for each allocation */
    atomic_int ordinal;
    enum vp_pool_memory memory;
    struct vp_reserve reserve;
};

/* For a handle that the driver has given out. NULL if there is no memory for a record. */
struct vp_driver_pool *vp_driver_pool_note(CUmemoryPool handle, CUmemLocation location,
                                           CUmemAllocationType type);
struct vp_driver_pool *vp_driver_pool_find(CUmemoryPool handle);

/* A destroyed pool keeps its bytes until its last allocation has gone. */
CUresult vp_driver_pool_destroy(vp_cuMemPoolDestroy_fn *real, CUmemoryPool handle);
void vp_driver_pool_keep(struct vp_driver_pool *pool);
void vp_driver_pool_drop(struct vp_driver_pool *pool);

/* Under its device's lock. */
void vp_driver_pool_use(struct vp_driver_pool *pool, uint64_t bytes, bool arrives);

/* Likewise: what the requests under way need beyond what is reserved. */
uint64_t vp_driver_pools_growth(const struct vp_device *device);

/* Devices on which a graph may allocate. */
extern atomic_uint_fast64_t vp_graph_devices;

void vp_driver_pools_refresh(struct vp_device *device);

/* Has the driver release what they do not use. It does not wait. */
void vp_driver_pools_trim(struct vp_device *device);

#endif
