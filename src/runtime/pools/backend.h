/* The driver's virtual-memory calls as the vmm pool's backend, with each booked in the ledger. */
#ifndef VP_RUNTIME_POOLS_BACKEND_H
#define VP_RUNTIME_POOLS_BACKEND_H

#include "runtime/pools/arena.h"

/* Its calls drop the device's lock while the driver works. */
struct vp_vmm_backend vp_arena_backend(struct vp_arena *arena);

/* Hold no lock. The devices in `allowed` get access, and the others in `named` lose it. */
CUresult vp_arena_set_access(const struct vp_arena *arena, struct vp_run run, uint64_t named,
                             uint64_t allowed);

#endif
