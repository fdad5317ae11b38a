/* Which other devices a free must reckon with.
 *
 * A device's direct peers have peer access to its memory, and the driver's free is known to wait
 * for them. Its indirect peers share work or memory with it in some other way. Whether the driver
 * waits for those is not known, so we free in its place only while they are idle. */
#ifndef VP_RUNTIME_CORE_PEERS_H
#define VP_RUNTIME_CORE_PEERS_H

#include "runtime/core/context.h"

/* Either context may be NULL. */
void vp_peers_link(const struct vp_context *accessor, const struct vp_context *owner, bool enabled);

/* Work on `user` touches memory of these devices. */
void vp_peers_note_use(const struct vp_device *user, uint64_t devices);

/* The device is an indirect peer of every other from now on. */
void vp_peers_link_all(const struct vp_device *device);

/* Both leave out the device itself and those not in use. The second includes the first. */
uint64_t vp_peers_direct(const struct vp_device *device);
uint64_t vp_peers_all(const struct vp_device *device);

vp_context_listener vp_peers_end_context;

#endif
