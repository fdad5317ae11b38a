/* Our record of one cuMemAlloc or cuMemAllocPitch block. It is under its device's lock. */
#ifndef VP_RUNTIME_ALLOC_ALLOCATION_H
#define VP_RUNTIME_ALLOC_ALLOCATION_H

#include "runtime/core/device.h"

/* No allocation holds this address. Asked about it, the driver says what it would say of a block
 * that we only pretend to have freed. */
#define VP_NOWHERE ((CUdeviceptr)512)

struct vp_allocation {
    struct vp_block block;
    struct vp_cache_entry entry; /* valid if it was born reusable */
    struct vp_context *context;  /* a root */
    uint64_t generation;         /* of the context */
    bool reusable;               /* false once it has escaped */
    CUevent cleared;             /* while it is pending */
    struct vp_allocation *prev, *next;

    /* For a block that is carved from the vmm pool. */
    struct vp_extent *extent;
    uint64_t buffer_id;
    bool syncs_memops;
};

/* Books what the driver has just made. `size` is as asked of the driver. */
void vp_allocation_add(struct vp_context *context, struct vp_site *site, CUdeviceptr base,
                       uint64_t size, uint64_t requested, bool reusable);

/* The record that holds this address, with its device locked; or NULL. Hold no pin. */
struct vp_allocation *vp_allocation_lock(CUdeviceptr address);

/* As VRAMPOOL_FILL asks, for a fenced block of a context that is being visited. It waits. */
bool vp_allocation_clear(struct vp_context *context, struct vp_range range);

/* The same in a stream, with `cleared` recorded after it. */
bool vp_allocation_queue_clear(struct vp_allocation *allocation, CUstream stream);

/* Books again a block that the driver refused to free, or else drops the record. */
void vp_allocation_restore(struct vp_allocation *allocation, enum vp_block_state state);

/* Drops an ended context's records, and frees nothing on the device. */
void vp_allocations_forget(struct vp_context *context);

static inline struct vp_allocation *vp_allocation_of(struct vp_cache_entry *entry)
{
    return VP_CONTAINER(entry, struct vp_allocation, entry);
}

#endif
