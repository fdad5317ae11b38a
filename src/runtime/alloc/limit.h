/* VRAMPOOL_LIMIT. Bytes count against it from before the driver makes them until it has taken them
 * back, which is longer than they are in the ledger. */
#ifndef VP_RUNTIME_ALLOC_LIMIT_H
#define VP_RUNTIME_ALLOC_LIMIT_H

#include "runtime/core/device.h"

/* Sets bytes aside for this thread's next allocation, giving idle memory back if that makes them
 * fit. `reserve`, or NULL, is where the driver will take them from. Booking the allocation ends the
 * claim; if there is none, release does. */
bool vp_limit_claim(struct vp_device *device, uint64_t bytes, struct vp_reserve *reserve);
void vp_limit_release(void);

/* Under the device's lock: what could be claimed with nothing given back. */
uint64_t vp_limit_room(const struct vp_device *device);

/* Around a free that is booked before the driver's call. Begin may be called under any lock. */
struct vp_free_in_flight {
    uint64_t devices;
    uint64_t bytes[VP_MOST_DEVICES];
};
void vp_free_in_flight_begin(struct vp_free_in_flight *departure);
void vp_free_in_flight_end(struct vp_free_in_flight *departure);

/* Under the device's lock, for each allocation and each fall in owned bytes. */
void vp_limit_observe(struct vp_device *device, const struct vp_change *change);

#endif
