#include "runtime/alloc/suballocate.h"

#include "runtime/alloc/pending.h"
#include "runtime/alloc/quarantine.h"
#include "runtime/core/errors.h"
#include "runtime/pools/arena.h"
#include "runtime/pools/handle_cache.h"
#include "runtime/track/driver_pools.h"

#define STREAMED_BLOCKS_A_MISS 64

struct order {
    struct vp_context *context;
    struct vp_site *site;
    size_t bytes;
    CUdeviceptr address; /* 0 until it is served */
};

/* Under the device's lock. */
static void serve(struct order *order, struct vp_extent *extent, enum vp_cause cause)
{
    struct vp_device *device = order->context->device;
    struct vp_arena *arena = device->arena;
    struct vp_allocation *allocation = vp_arena_take_record(arena);
    if (!allocation) {
        vp_vmm_give(&arena->pool, extent);
        vp_reuse_disable_for_no_memory();
        return;
    }
    struct vp_block *block = &allocation->block;
    order->address = block->range.base = arena->base + extent->offset;
    block->range.size = extent->size;
    block->requested = order->bytes;
    block->site = order->site;
    allocation->context = order->context;
    allocation->reusable = true;
    allocation->syncs_memops = false;
    allocation->extent = extent;
    allocation->buffer_id = arena->next_buffer_id++;
    vp_blocks_move_as(&device->blocks, block, true, VP_BLOCK_ABSENT, VP_BLOCK_LIVE, cause);
}

/* Under the device's lock. */
static bool may_serve(const struct vp_context *context)
{
    const struct vp_arena *arena = context->device->arena;
    return vp_reuse_allowed(context) && !arena->is_closed &&
           (!arena->context || arena->context == context);
}

static enum vp_vmm_status serve_in_turn(struct order *order)
{
    struct vp_arena *arena = order->context->device->arena;
    enum vp_vmm_status status = VP_VMM_FAILED;
    vp_streamed_reap(arena->device, STREAMED_BLOCKS_A_MISS);
    vp_driver_pools_refresh(arena->device);
    struct vp_turn turn = vp_arena_take_turn(arena);
    if (may_serve(order->context) && vp_arena_start(arena)) {
        arena->context = order->context;
        if (arena->pool.has_exported_pages)
            arena->pool.has_exported_pages = !vp_vmm_trim_to(&arena->pool, 0);
        arena->site = order->site;
        struct vp_extent *extent = vp_vmm_take_ready(&arena->pool, order->bytes);
        enum vp_cause cause = extent ? VP_CAUSE_POOL_HIT : VP_CAUSE_POOL_MISS;
        status = extent ? VP_VMM_OK : vp_vmm_take(&arena->pool, order->bytes, &extent);
        if (status == VP_VMM_OK)
            serve(order, extent, cause);
    }
    vp_arena_end_turn(arena, &turn);
    return status;
}

/* The ways that need no wait come first. Returns false when none is left. */
static bool make_room(struct vp_device *device, int attempt)
{
    if (attempt == 0) {
        vp_streamed_reap(device, INT32_MAX);
        vp_handle_cache_reclaim(device, UINT64_MAX);
        vp_driver_pools_trim(device);
    } else if (attempt == 1) {
        vp_quarantine_flush(device);
        vp_deferred_reap(device, true);
    }
    return attempt < 2;
}

VP_APART static CUdeviceptr serve_a_miss(struct order order)
{
    struct vp_context *context = order.context;
    if (!vp_context_get(context))
        return 0;
    for (int attempt = 0;
         serve_in_turn(&order) == VP_VMM_NO_MEMORY && make_room(context->device, attempt);)
        attempt++;
    vp_context_put(context);
    return order.address;
}

bool vp_carve(struct vp_context *context, struct vp_site *site, size_t bytes, CUdeviceptr *address)
{
    struct vp_device *device = context->device;
    struct vp_arena *arena = device->arena;
    struct order order = {context, site, bytes, 0};
    vp_lock(&device->lock);
    bool allowed =
        may_serve(context) && bytes <= vp_min(device->facts.total_bytes, device->facts.limit_bytes);
    struct vp_extent *ready = allowed && arena->context && !arena->pool.has_exported_pages
                                  ? vp_vmm_take_ready(&arena->pool, bytes)
                                  : NULL;
    if (ready)
        serve(&order, ready, VP_CAUSE_POOL_HIT);
    vp_unlock(&device->lock);

    if (allowed && !ready)
        order.address = serve_a_miss(order);
    if (order.address)
        *address = order.address;
    return order.address;
}
