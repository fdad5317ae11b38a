/* The program's frees into the vmm pool. None can be handed on to the driver, so a block whose
 * fence or clear cannot be had now is quarantined until it can. */
#ifndef VP_RUNTIME_ALLOC_DUMMY_FREE_H
#define VP_RUNTIME_ALLOC_DUMMY_FREE_H

#include "runtime/alloc/allocation.h"
#include "runtime/sync/fence.h"

/* For a live carved block. Both start with its device locked and its context pinned, and unlock
 * the device. */
CUresult vp_carved_free(vp_cuMemFree_v2_fn *real, struct vp_allocation *allocation, bool deferred);
CUresult vp_carved_free_async(vp_cuMemFreeAsync_fn *real, struct vp_allocation *allocation,
                              CUstream stream);

/* The rest of a free whose caller has made the block settling, and tried the fence. */
CUresult vp_carved_after_fence(vp_cuMemFree_v2_fn *real, struct vp_allocation *allocation,
                               struct vp_fence_outcome fence);

/* Under the device's lock. A stand-in that a refused free has left, or 0. */
CUdeviceptr vp_carved_take_stand_in(struct vp_arena *arena);

#endif
