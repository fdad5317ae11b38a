/* Moves the blocks of a device's vmm pool to the host and back. The call gate is closed, and
 * the devices are idle. */
#ifndef VP_RUNTIME_POOLS_OFFLOAD_H
#define VP_RUNTIME_POOLS_OFFLOAD_H

#include "runtime/core/device.h"

#define VP_BOUNCE_BYTES (32 * VP_MIB) /* pinned, during a save or a load */

enum vp_move {
    VP_MOVED,
    VP_MOVE_LACKS_HOST_MEMORY,
    VP_MOVE_LACKS_DEVICE_MEMORY,
    VP_MOVE_FAILED
};

/* The rest is only for a device for which this is true. */
bool vp_can_offload(const struct vp_device *device);

/* Whether another device may reach the pages of one of its blocks. */
bool vp_offload_has_exported_block(struct vp_device *device);

/* What a save takes on the host, and a load on the device. */
uint64_t vp_offload_bytes(struct vp_device *device);

/* A save only copies. Release then empties the device, as far as the driver lets it. */
enum vp_move vp_offload_save(struct vp_device *device);
void vp_offload_release(struct vp_device *device);

/* A load keeps the host's copy, so a release can undo it. */
enum vp_move vp_offload_load(struct vp_device *device);

/* After a save or a load: drops the host's copy. */
void vp_offload_end(struct vp_device *device);

#endif
