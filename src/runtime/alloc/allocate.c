#include "runtime/alloc/allocation.h"
#include "runtime/alloc/calls.h"
#include "runtime/alloc/pending.h"
#include "runtime/alloc/request.h"
#include "runtime/alloc/suballocate.h"
#include "runtime/core/errors.h"
#include "runtime/pools/arena.h"

#define PITCH_UNIT 512 /* on every card so far */

/* Under the device's lock. */
static bool take_idle_block(struct vp_context *context, struct vp_site *site, size_t bytes,
                            CUdeviceptr *address)
{
    struct vp_device *device = context->device;
    /* Slack cannot be won back, so under a limit no larger block is lent. */
    bool limited = device->facts.limit_bytes != VP_NO_LIMIT;
    uint64_t slack = limited ? VP_CACHE_ALLOWANCE : device->account.gauges.slack;
    struct vp_cache_entry *entry =
        vp_cache_take(&device->cache, vp_footprint(bytes), slack, vp_clock_coarse());
    if (!entry)
        return false;
    struct vp_block *block = &vp_allocation_of(entry)->block;
    block->requested = bytes;
    block->site = site;
    vp_blocks_move_as(&device->blocks, block, false, VP_BLOCK_IDLE, VP_BLOCK_LIVE,
                      VP_CAUSE_POOL_HIT);
    *address = block->range.base;
    return true;
}

VP_APART static CUresult ask_driver(vp_cuMemAlloc_v2_fn *real, struct vp_context *context,
                                    struct vp_site *site, CUdeviceptr *address, size_t bytes,
                                    bool reusable)
{
    struct vp_device *device = context->device;
    /* The whole footprint, so that any request of this size class fits the block later. */
    size_t size = reusable ? vp_footprint(bytes) : bytes;
    struct vp_request request = vp_request_begin(device, site, bytes, vp_footprint(bytes), NULL);
    while (vp_request_due(&request))
        request.result = real(address, size);
    if (request.result == CUDA_SUCCESS)
        vp_allocation_add(context, site, *address, size, bytes, reusable);
    return vp_request_end(&request);
}

VP_HOT CUresult vp_allocate(vp_cuMemAlloc_v2_fn *real, CUdeviceptr *address, size_t bytes)
{
    struct vp_context *context = address && bytes ? vp_context_current() : NULL;
    if (!context)
        return real(address, bytes);

    /* Reuse is allowed only with one context on the device, so every idle block is this one's. */
    struct vp_device *device = context->device;
    struct vp_site *site = vp_call_site_on(device, VP_KIND_BLOCK);
    CUdeviceptr idle;
    vp_deferred_poll(device);
    if (vp_arena_serves(device) && vp_carve(context, site, bytes, address))
        return CUDA_SUCCESS;
    vp_lock(&device->lock);
    bool reusable =
        bytes <= VP_CACHE_LARGEST_BLOCK && !vp_arena_serves(device) && vp_reuse_allowed(context);
    bool hit = reusable && take_idle_block(context, site, bytes, &idle);
    vp_unlock(&device->lock);
    if (hit) {
        *address = idle;
        return CUDA_SUCCESS;
    }

    return ask_driver(real, context, site, address, bytes, reusable);
}

CUresult vp_allocate_pitched(vp_cuMemAllocPitch_v2_fn *real, CUdeviceptr *address, size_t *pitch,
                             size_t width, size_t height, unsigned element_bytes)
{
    struct vp_context *context = address && pitch ? vp_context_current() : NULL;
    if (!context)
        return real(address, pitch, width, height, element_bytes);

    uint64_t least = vp_product(width, height);
    uint64_t likely = vp_product((width + PITCH_UNIT - 1) / PITCH_UNIT * PITCH_UNIT, height);
    struct vp_site *site = vp_call_site_on(context->device, VP_KIND_BLOCK);
    struct vp_request request =
        vp_request_begin(context->device, site, least, vp_footprint(likely), NULL);
    while (vp_request_due(&request))
        request.result = real(address, pitch, width, height, element_bytes);
    if (request.result == CUDA_SUCCESS && least)
        vp_allocation_add(context, site, *address, *pitch * height, *pitch * height, false);
    return vp_request_end(&request);
}
