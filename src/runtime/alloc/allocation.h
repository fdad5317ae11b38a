/* The table of blocks from cuMemAlloc and cuMemAllocPitch. docs/internals/architecture.md has their
 * states. A record is under its device's lock. While it is freeing or pending it belongs to whoever
 * made it so: others may take it out of the table, but do not free it. */
#ifndef VP_RUNTIME_ALLOC_ALLOCATION_H
#define VP_RUNTIME_ALLOC_ALLOCATION_H

#include "runtime/alloc/device_pool.h"
#include "runtime/sync/fence.h"

struct vp_allocation {
    union {
        struct vp_pool_block pooled;
        struct vp_block block; /* which heads that */
    };
    struct vp_context *context; /* a root */
    uint64_t generation;        /* of the context */

    /* What the driver cannot know of a suballocated block. */
    uint64_t buffer_id;
    bool syncs_memops;

    struct vp_pending_free {
        CUevent event;          /* NULL while it still needs a fence */
        bool is_stream_ordered; /* the event is in the program's stream, so we never wait for it */
        bool is_claimed;        /* a thread is looking at it, and alone may use these fields */
        struct vp_allocation *prev, *next;
    } pending;
};

static inline struct vp_allocation *vp_allocation_of(struct vp_block *block)
{
    return (struct vp_allocation *)block;
}

/* The record that holds this address, with its device locked; or NULL, with none. It may wait for
 * a context's end, so do not be a user of one. */
struct vp_allocation *vp_allocation_find_and_lock(CUdeviceptr address);

/* Books what the driver has just made for the request. It takes the device's lock. */
void vp_allocation_add(struct vp_context *context, const struct vp_pool_request *request,
                       CUdeviceptr base, bool is_reusable);

/* The rest need the device's lock. */

struct vp_blocks *vp_blocks_of(const struct vp_device *device);

/* Fills in our part of a record that the pool has just handed out. */
void vp_allocation_assign(struct vp_allocation *allocation, struct vp_context *context);

/* Books again a block that the driver refused to free, or else drops the record. */
void vp_allocation_restore(struct vp_allocation *allocation, enum vp_block_state state);

/* The fence that the block needs before it can be reused, with a spare event if there is one. */
void vp_allocation_fence(const struct vp_allocation *allocation, struct vp_fence *fence);

vp_device_listener vp_allocations_add_device;
vp_context_listener vp_allocations_end_context;

#endif
