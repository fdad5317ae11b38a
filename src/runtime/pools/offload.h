/* Moves one arena's blocks to the host and back. The program's calls are held back throughout, and
 * its devices are idle. */
#ifndef VP_RUNTIME_POOLS_OFFLOAD_H
#define VP_RUNTIME_POOLS_OFFLOAD_H

#include "runtime/pools/arena.h"

#define VP_BOUNCE_BYTES (32 * VP_MIB) /* pinned, during a save or a load */

enum vp_move {
    VP_MOVED,
    VP_MOVE_LACKS_HOST_MEMORY,
    VP_MOVE_LACKS_DEVICE_MEMORY,
    VP_MOVE_FAILED
};

/* What a save takes on the host, and a load on the device. */
uint64_t vp_offload_bytes(struct vp_arena *arena);

/* A save only copies. Release then empties the device, as far as the driver lets it. */
enum vp_move vp_offload_save(struct vp_arena *arena);
void vp_offload_release(struct vp_arena *arena);

/* A load keeps the host's copy, so a release can undo it. */
enum vp_move vp_offload_load(struct vp_arena *arena);

/* After a save or a load: drops the host's copy, and opens the arena. */
void vp_offload_end(struct vp_arena *arena);

#endif
