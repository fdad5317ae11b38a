#include "runtime/alloc/allocation.h"

#include "runtime/core/errors.h"
#include "runtime/pools/arena.h"
#include "runtime/sync/fence.h"

#include <stdlib.h>

static struct vp_allocation *allocation_of(struct vp_block *block)
{
    return block ? VP_CONTAINER(block, struct vp_allocation, block) : NULL;
}

static void drop(struct vp_device *device, struct vp_allocation *allocation)
{
    bool is_being_freed =
        allocation->block.state == VP_BLOCK_FREEING || allocation->block.state == VP_BLOCK_PENDING;
    if (allocation->block.state == VP_BLOCK_IDLE)
        vp_cache_remove(&device->cache, &allocation->entry);
    vp_blocks_move(&device->blocks, &allocation->block, VP_BLOCK_ABSENT, VP_CAUSE_OTHER);
    if (allocation->extent)
        vp_vmm_give(&device->arena->pool, allocation->extent);
    if (!is_being_freed)
        free(allocation);
}

/* The driver has handed these addresses out, so any record of them is stale. Returns false if no
 * ending context explains that. */
static bool drop_stale(struct vp_device *device, struct vp_range range)
{
    bool explained = true;
    struct vp_allocation *stale;
    while ((stale = allocation_of(vp_blocks_overlap(&device->blocks, range.base, range.size)))) {
        explained &= stale->context->closing;
        drop(device, stale);
    }
    return explained;
}

void vp_allocation_add(struct vp_context *context, struct vp_site *site, CUdeviceptr base,
                       uint64_t size, uint64_t requested, bool reusable)
{
    struct vp_device *device = context->device;
    struct vp_allocation *allocation = malloc(sizeof *allocation);
    if (!allocation) {
        vp_reuse_disable_for_no_memory();
        return;
    }
    *allocation = (struct vp_allocation){
        .block = {.range = {.base = base, .size = size}, .requested = requested, .site = site},
        .context = vp_context_root(context),
        .reusable = reusable,
    };

    vp_lock(&device->lock);
    allocation->generation = allocation->context->generation;
    bool explained = drop_stale(device, allocation->block.range);
    if (reusable)
        vp_cache_adopt(&device->cache, size, vp_clock_coarse(), &allocation->entry);
    vp_blocks_move(&device->blocks, &allocation->block, VP_BLOCK_LIVE, VP_CAUSE_DRIVER_ALLOC);
    vp_unlock(&device->lock);

    if (!explained)
        vp_reuse_disable("a block was freed out of our sight");
}

static struct vp_allocation *lock_on(struct vp_device *device, CUdeviceptr address)
{
    for (;;) {
        vp_lock(&device->lock);
        struct vp_allocation *found = allocation_of(vp_blocks_find(&device->blocks, address));
        if (found && !found->context->closing)
            return found;
        vp_unlock(&device->lock);
        if (!found)
            return NULL;
        /* Until that call returns, we cannot tell whether the address is still this block's. */
        vp_pause();
    }
}

struct vp_allocation *vp_allocation_lock(CUdeviceptr address)
{
    VP_EACH_DEVICE (device, VP_ALL_DEVICES) {
        struct vp_allocation *found = lock_on(device, address);
        if (found)
            return found;
    }
    return NULL;
}

bool vp_allocation_clear(struct vp_context *context, struct vp_range range)
{
    if (!vp_reuse_clears(range.size))
        return true;
    CUstream stream = vp_context_stream(context, VP_STREAM_FREE_RUNNING);
    return stream &&
           !vp_note_result(vp_driver.cuMemsetD8Async(range.base, 0, range.size, stream)) &&
           !vp_note_result(vp_driver.cuStreamSynchronize(stream));
}

bool vp_allocation_queue_clear(struct vp_allocation *allocation, CUstream stream)
{
    struct vp_range range = allocation->block.range;
    allocation->cleared = NULL;
    return (!vp_reuse_clears(range.size) ||
            !vp_note_result(vp_driver.cuMemsetD8Async(range.base, 0, range.size, stream))) &&
           !vp_fence_take_event(allocation->context, &allocation->cleared) &&
           !vp_note_result(vp_driver.cuEventRecord(allocation->cleared, stream));
}

void vp_allocation_restore(struct vp_allocation *allocation, enum vp_block_state state)
{
    struct vp_blocks *blocks = &allocation->context->device->blocks;
    struct vp_block *block = &allocation->block;
    if (allocation->generation != allocation->context->generation ||
        vp_blocks_overlap(blocks, block->range.base, block->range.size))
        free(allocation);
    else
        vp_blocks_move(blocks, block, state, VP_CAUSE_UNDO);
}

void vp_allocations_forget(struct vp_context *context)
{
    struct vp_block *block, *next;
    DL_FOREACH_SAFE (context->device->blocks.all, block, next) {
        if (allocation_of(block)->context == context)
            drop(context->device, allocation_of(block));
    }
}
