/* One device's vmm pool, over the driver. All its blocks belong to one context. */
#ifndef VP_RUNTIME_POOLS_ARENA_H
#define VP_RUNTIME_POOLS_ARENA_H

#include "pool/vmm.h"
#include "runtime/alloc/allocation.h"

/* A block of ours whose free the driver refused; see carved_free.c. */
struct vp_stand_in {
    CUdeviceptr address;
    struct vp_stand_in *next;
};

/* Under its device's lock, but for the atomic members. */
struct vp_arena {
    struct vp_vmm pool;
    struct vp_device *device;
    _Atomic CUdeviceptr base; /* 0 until the first request */
    uint64_t span;
    atomic_bool turn;
    atomic_bool is_unusable;
    bool is_closed; /* its free pages may be dirty, or it is asleep */
    bool is_asleep;
    _Atomic(struct vp_context *) context;
    struct vp_allocation *quarantined, *streamed; /* see quarantine.h */
    atomic_int unready_blocks, batches;
    struct vp_stand_in *unfreed_stand_ins;
    uint64_t next_buffer_id;
    struct vp_allocation *spare_records;
    int spare_record_count;

    /* These belong to the holder of the turn. */
    CUmemAllocationProp properties;
    uint64_t granted_peers;
    struct vp_site *site;
    uint8_t *host_copy; /* of its busy pages, in order */
    uint64_t host_copy_bytes;
};

/* NULL if the device is to have the cache pool, or none. */
struct vp_arena *vp_arena_new(struct vp_device *device);

static inline bool vp_arena_serves(const struct vp_device *device)
{
    return device->arena && !device->arena->is_unusable;
}

/* Under the device's lock. A record that is taken, if there is memory, has stale members. */
struct vp_allocation *vp_arena_take_record(struct vp_arena *arena);
void vp_arena_give_record(struct vp_arena *arena, struct vp_allocation *record);

/* Whether the address lies in any arena, in a block or not. It takes no lock. */
bool vp_arenas_hold(CUdeviceptr address);

/* For a call that would find our mappings where the program has none. */
static inline CUdeviceptr vp_arenas_hide(CUdeviceptr address)
{
    return vp_arenas_hold(address) ? VP_NOWHERE : address;
}

/* Around the pool's calls "in turn". Taking locks the device, and ending unlocks it. */
struct vp_turn {
    struct vp_context *visited;
    struct vp_guard guard;
};
struct vp_turn vp_arena_take_turn(struct vp_arena *arena);
void vp_arena_end_turn(struct vp_arena *arena, struct vp_turn *turn);

/* In turn. It reserves the addresses the first time, and else has the device use the cache pool. */
bool vp_arena_start(struct vp_arena *arena);

/* Under the device's lock. Spare bytes can go back; trapped ones share a page with a block. */
static inline uint64_t vp_arena_spare_bytes(const struct vp_arena *arena)
{
    return arena ? arena->pool.spare_pages * VP_PAGE : 0;
}

static inline uint64_t vp_arena_trapped_bytes(const struct vp_arena *arena)
{
    return arena ? arena->pool.busy_pages * VP_PAGE - arena->pool.taken_bytes : 0;
}

bool vp_arena_has_surplus(const struct vp_arena *arena, bool by_age);

/* For the sampler. Accepts NULL. */
void vp_arena_advance(struct vp_arena *arena, int64_t now);

/* An unmap may wait for the device, so give_back.h says when. Both accept NULL. */
void vp_arena_trim_surplus(struct vp_arena *arena, bool by_age);
void vp_arena_trim_to(struct vp_arena *arena, uint64_t kept_bytes);

/* Gives every mapping the peer access that cuMemAlloc memory would now have. Accepts NULL. */
CUresult vp_arena_mirror_peers(struct vp_arena *arena);

/* Around forgetting the records of a context that has ended: its handles would outlive it. */
bool vp_arena_close(struct vp_context *context);
void vp_arena_empty_and_open(struct vp_arena *arena);

#endif
