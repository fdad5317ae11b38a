/* The driver as a pool's backend. Its calls come under vp_pool_lock, drop the device's lock while
 * the driver works, and book what they change. */
#ifndef VP_RUNTIME_POOLS_BACKEND_H
#define VP_RUNTIME_POOLS_BACKEND_H

#include "runtime/alloc/device_pool.h"

struct vp_pool_backend vp_driver_backend(struct vp_device *device);

/* Gives every mapping of the device's pool the peer access that cuMemAlloc memory would now have.
 */
CUresult vp_backend_mirror_peers(struct vp_device *device);

/* After the peers have forgotten it. */
vp_context_listener vp_backend_end_context;

#endif
