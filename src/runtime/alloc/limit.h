/* VRAMPOOL_LIMIT. Bytes count against it from before the driver makes them until it has taken them
 * back, which is longer than they are in the ledger. So no lock is held across the driver. */
#ifndef VP_RUNTIME_ALLOC_LIMIT_H
#define VP_RUNTIME_ALLOC_LIMIT_H

#include "runtime/core/device.h"

/* What a pool of the driver's, or a device's graphs, have reserved. Under the device's lock. */
struct vp_reserve {
    uint64_t bytes, used;
    uint64_t claimed;        /* admitted under the limit, and not yet in the ledger */
    struct vp_reserve *next; /* among those with a claim */
};

/* Sets bytes aside for this thread's next allocation, reclaiming idle memory if that makes them
 * fit. `reserve`, or NULL, is where the driver will take them from. Booking the allocation ends the
 * claim; if there is none, vp_limit_end_claim does. */
bool vp_limit_claim(struct vp_device *device, uint64_t bytes, struct vp_reserve *reserve);
void vp_limit_end_claim(void);

/* Under the device's lock: what could be claimed with nothing reclaimed, and such a claim. */
uint64_t vp_limit_room(const struct vp_device *device);
bool vp_limit_claim_locked(struct vp_device *device, uint64_t bytes);
void vp_limit_end_claim_locked(void);

/* Around a free of the program's that is booked before the driver's call. It notes by how much the
 * owned bytes of each device fall meanwhile. Hold no lock at the end. */
struct vp_free_in_flight {
    uint64_t devices;
    uint64_t bytes[VP_MOST_DEVICES];
};
void vp_free_in_flight_begin(struct vp_free_in_flight *in_flight);
void vp_free_in_flight_end(struct vp_free_in_flight *in_flight);

/* Under the device's lock: what has left the ledger, and is not yet back with the driver. */
uint64_t vp_leaving_bytes(const struct vp_device *device);

/* Under the device's lock: the least and the most that the driver can have held of the ledger's
 * memory since the last call. Claims are made without a limit too, for this. */
struct vp_byte_range {
    uint64_t least, most;
};
struct vp_byte_range vp_taken_range(const struct vp_device *device);

vp_ledger_listener vp_limit_observe;

#endif
