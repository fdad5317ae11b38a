#include "runtime/alloc/allocation.h"

#include "runtime/sync/events.h"

#include <stdlib.h>

/* Far from the driver's, which count up from 0. */
#define FIRST_BUFFER_ID (UINT64_C(1) << 62)
#define BUFFER_IDS_A_DEVICE (UINT64_C(1) << 55)

static struct VP_OWN_CACHE_LINE table {
    uint64_t next_buffer_id;
    struct vp_blocks blocks;
} tables[VP_MOST_DEVICES];

struct vp_blocks *vp_blocks_of(const struct vp_device *device)
{
    return &tables[device->facts.ordinal].blocks;
}

void vp_allocations_add_device(struct vp_device *device)
{
    uint64_t ordinal = (uint64_t)device->facts.ordinal;
    tables[ordinal].next_buffer_id = FIRST_BUFFER_ID + ordinal * BUFFER_IDS_A_DEVICE;
    vp_blocks_start(vp_blocks_of(device), &device->account);
}

void vp_allocation_assign(struct vp_allocation *allocation, struct vp_context *context)
{
    allocation->context = context;
    allocation->generation = context->generation;
    allocation->buffer_id = tables[context->device->facts.ordinal].next_buffer_id++;
    allocation->syncs_memops = false;
}

/* For a block that is gone from the device. */
static void drop(struct vp_allocation *allocation)
{
    struct vp_device *device = allocation->context->device;
    struct vp_pool *pool = vp_pool_of(device);
    enum vp_block_state state = allocation->block.state;
    if (state == VP_BLOCK_IDLE || allocation->block.is_suballocated)
        pool->ops->forget(pool, &allocation->pooled);
    vp_blocks_move(vp_blocks_of(device), &allocation->block, VP_BLOCK_ABSENT, VP_CAUSE_OTHER);
    if (state != VP_BLOCK_FREEING && state != VP_BLOCK_PENDING)
        free(allocation);
}

/* The driver has handed these addresses out, so any record of them is stale. Returns false if no
 * ending context explains that. */
static bool drop_stale(struct vp_blocks *blocks, uint64_t base, uint64_t size)
{
    bool is_explained = true;
    for (struct vp_block *stale; (stale = vp_blocks_overlap(blocks, base, size));) {
        is_explained &= vp_allocation_of(stale)->context->closing;
        drop(vp_allocation_of(stale));
    }
    return is_explained;
}

void vp_allocation_add(struct vp_context *context, const struct vp_pool_request *request,
                       CUdeviceptr base, bool is_reusable)
{
    struct vp_device *device = context->device;
    struct vp_allocation *allocation = malloc(sizeof *allocation);
    if (!allocation) {
        vp_reuse_disable_for_no_memory();
        return;
    }
    vp_lock(&device->lock);
    bool is_explained = drop_stale(vp_blocks_of(device), base, vp_pool_driver_bytes(request));
    vp_allocation_assign(allocation, vp_context_root(context));
    vp_pool_adopt(vp_blocks_of(device), request, base, is_reusable, &allocation->pooled);
    vp_unlock(&device->lock);
    if (!is_explained)
        vp_reuse_disable("a block was freed out of our sight");
}

VP_APART static struct vp_allocation *search_and_lock(CUdeviceptr address)
{
    VP_EACH_DEVICE (device, VP_ALL_DEVICES) {
        struct vp_allocation *found;
        vp_lock(&device->lock);
        while ((found = vp_allocation_of(vp_blocks_find(vp_blocks_of(device), address))) &&
               found->context->closing)
            vp_wait(&device->changed, &device->lock);
        if (found)
            return found;
        vp_unlock(&device->lock);
    }
    return NULL;
}

struct vp_allocation *vp_allocation_find_and_lock(CUdeviceptr address)
{
    /* Most addresses are the base of a block on the device that this thread last used. */
    struct vp_device *device = vp_recent_device();
    if (device) {
        vp_lock(&device->lock);
        struct vp_allocation *found = vp_allocation_of(vp_blocks_at(vp_blocks_of(device), address));
        if (found && !found->context->closing)
            return found;
        vp_unlock(&device->lock);
    }
    return search_and_lock(address);
}

void vp_allocation_restore(struct vp_allocation *allocation, enum vp_block_state state)
{
    struct vp_blocks *blocks = vp_blocks_of(allocation->context->device);
    struct vp_block *block = &allocation->block;
    if (allocation->generation != allocation->context->generation ||
        vp_blocks_overlap(blocks, block->range.base, block->range.size))
        free(allocation);
    else
        vp_blocks_move(blocks, block, state, VP_CAUSE_UNDO);
}

void vp_allocation_fence(const struct vp_allocation *allocation, struct vp_fence *fence)
{
    /* The driver scrubs large blocks, and programs lean on it. */
    const struct vp_range *range = &allocation->block.range;
    bool clears = (allocation->pooled.is_reusable || allocation->block.is_suballocated) &&
                  (vp_settings.fill == VP_FILL_ZERO ||
                   (vp_settings.fill == VP_FILL_AUTO && range->size > VP_LARGEST_SMALL));
    *fence = (struct vp_fence){allocation->context, vp_event_take_locked(allocation->context),
                               range->base, .clear_bytes = clears ? range->size : 0};
}

void vp_allocations_end_context(struct vp_context *context)
{
    struct vp_block *block, *next;
    vp_lock(&context->device->lock);
    DL_FOREACH_SAFE (vp_blocks_of(context->device)->all, block, next) {
        if (vp_allocation_of(block)->context == context)
            drop(vp_allocation_of(block));
    }
    vp_unlock(&context->device->lock);
}
