/* What the driver's stream-ordered pools and graphs have reserved, which counts as owned.
 *
 * They grow only inside calls that we hook, but shrink at any wait that follows a free. So they are
 * asked again before anything else grows, which keeps the peak true, and before each sample.
 *
 * A program may have thousands of pools. Before growth they are therefore asked in the order of
 * their last use, on a budget: each growth pays for a few questions, and a pool that turns out to
 * have shrunk is free of charge. What is not spent is saved for later. */
#ifndef VP_RUNTIME_TRACK_DRIVER_POOLS_H
#define VP_RUNTIME_TRACK_DRIVER_POOLS_H

#include "runtime/alloc/limit.h"
#include "runtime/alloc/reclaim.h"

enum vp_pool_memory {
    VP_POOL_OF_UNKNOWN,
    VP_POOL_OF_DEVICE,
    VP_POOL_OF_HOST,
    VP_POOL_OF_MANAGED
};

struct vp_driver_pool {
    enum vp_pool_memory memory;
    int ordinal; /* of a device's pool; else -1 */

    /* Under the device's lock. Answers can arrive out of order, so questions have numbers. */
    struct vp_reserve reserve;
    atomic_uint_fast64_t questions;
    uint64_t booked_question;

    /* Under this module's lock. */
    uint64_t handle; /* 0 once it is destroyed */
    int askers;
    int references; /* one for the handle, and one for each allocation and each caller */
    struct vp_driver_pool *prev, *next;
    UT_hash_handle hh;
};

/* These give the caller a reference, or NULL. The first is for a handle that the driver has given
 * out, and fails only if there is no memory for a record. */
struct vp_driver_pool *vp_driver_pool_add(CUmemoryPool handle, CUmemLocation location,
                                          CUmemAllocationType type);
struct vp_driver_pool *vp_driver_pool_find(CUmemoryPool handle);

/* A destroyed pool keeps its bytes until its last reference has gone. Putting accepts NULL. */
void vp_driver_pool_get(struct vp_driver_pool *pool);
void vp_driver_pool_put(struct vp_driver_pool *pool);
CUresult vp_driver_pool_destroy(vp_cuMemPoolDestroy_fn *real, CUmemoryPool handle);

/* Under its device's lock. */
void vp_driver_pool_use(struct vp_driver_pool *pool, uint64_t bytes, bool arrives);

/* Makes it the first to be asked. */
void vp_driver_pool_move_to_front(struct vp_driver_pool *pool);

/* Devices on which a graph may allocate. Asking for the reserve adds the device. */
extern atomic_uint_fast64_t vp_graph_devices;
struct vp_reserve *vp_graph_reserve(const struct vp_device *device);

/* These ask one pool, as many of a device's as the budget allows, and all of them. */
void vp_driver_pool_refresh(struct vp_driver_pool *pool);
vp_device_listener vp_driver_pools_refresh;
void vp_driver_pools_refresh_all(struct vp_device *device);

/* Has the driver release what they do not use. It does not wait. */
bool vp_driver_pools_reclaim(struct vp_device *device, const struct vp_demand *demand);

#endif
