/* Which other devices a free must reckon with.
 *
 * A device's accessors have peer access to its memory, and the driver's free is known to wait for
 * them. Its neighbours are tied to it in some other way. Whether the driver waits for those is not
 * known, so we stand in for it only while they are idle. */
#ifndef VP_RUNTIME_CORE_PEERS_H
#define VP_RUNTIME_CORE_PEERS_H

#include "runtime/core/device.h"

/* Either context may be NULL. */
void vp_peers_link(const struct vp_context *accessor, const struct vp_context *owner, bool enabled);

/* Work on `visitor` touches memory of these devices. */
void vp_peers_note_use(const struct vp_device *visitor, uint64_t devices);

/* The device may be tied to any other from now on. */
void vp_peers_link_all(struct vp_device *device);

/* Both leave out the device itself and devices that are not in use. */
uint64_t vp_peers_direct(const struct vp_device *device);
uint64_t vp_peers_indirect(const struct vp_device *device);
bool vp_peers_any(const struct vp_device *device);

/* When the device's last context has ended. */
void vp_peers_forget(struct vp_device *device);

#endif
