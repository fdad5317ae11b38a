/* Returns idle blocks to the driver. A real free waits for the device, and a new wait can deadlock
 * a collective, so each function says when it may be called. */
#ifndef VP_RUNTIME_ALLOC_RECLAIM_H
#define VP_RUNTIME_ALLOC_RECLAIM_H

#include "runtime/core/device.h"

/* Grows with each block or kept handle that has gone back. */
extern atomic_uint_fast64_t vp_release_count;

/* Only inside the program's own free: whatever the pool's rules do not allow it to keep. */
void vp_give_back_surplus(struct vp_device *device);

/* Under the device's lock: if not, that call would find nothing to do. `now` is coarse. */
bool vp_give_back_may_be_due(struct vp_device *device, int64_t now);

/* At any time: the same, if that needs no wait. `coming` bytes are about to be allocated. */
void vp_give_back_if_idle(struct vp_device *device, uint64_t coming);

/* Only after an out-of-memory error. It waits only for these devices, and only if that can make
 * room for the bytes, which are 0 when they are not known. */
void vp_give_back_all(uint64_t devices, uint64_t wanted_bytes);

/* Only where the program would otherwise be refused, or has asked: so many bytes if they are
 * there, kept handles first and pending blocks included. For blocks it waits for the device. */
void vp_give_back_bytes(struct vp_device *device, uint64_t bytes);

/* The driver's figures, which `ask` fetches, with idle bytes as free and the limit as the card. */
CUresult vp_memory_info(vp_cuMemGetInfo_v2_fn *ask, size_t *free_bytes, size_t *total_bytes);

#endif
