#include "runtime/alloc_free.h"
#include "runtime/allocation.h"
#include "runtime/retry.h"
#include "runtime/reuse.h"

/* Under the device's lock. */
static bool take_idle_block(struct vp_context *context, size_t bytes, CUdeviceptr *address)
{
    struct vp_device *device = context->device;
    struct vp_cache_entry *entry = vp_cache_take(&device->cache, vp_footprint(bytes),
                                                 device->account.gauges.slack, vp_clock_now());
    if (!entry)
        return false;
    struct vp_block *block = &vp_allocation_of(entry)->block;
    block->requested = bytes;
    vp_blocks_move(&device->blocks, block, VP_BLOCK_LIVE, VP_CAUSE_POOL_HIT);
    *address = block->range.base;
    return true;
}

CUresult vp_allocate(vp_cuMemAlloc_v2_fn *real, CUdeviceptr *address, size_t bytes)
{
    struct vp_context *context = address && bytes ? vp_context_current() : NULL;
    if (!context)
        return real(address, bytes);

    /* Reuse is allowed only with one context on the device, so every idle block is this one's. */
    struct vp_device *device = context->device;
    CUdeviceptr idle;
    vp_lock(&device->lock);
    bool reusable = bytes <= VP_CACHE_LARGEST_BLOCK && vp_reuse_allowed(context);
    bool hit = reusable && take_idle_block(context, bytes, &idle);
    vp_unlock(&device->lock);
    if (hit) {
        *address = idle;
        return CUDA_SUCCESS;
    }

    /* The whole footprint, so that any request of this size class fits the block later. */
    size_t size = reusable ? vp_footprint(bytes) : bytes;
    if (reusable)
        vp_give_back_if_idle(device, size);
    CUresult result;
    struct vp_retry retry = vp_retry_allocation(device->bit, size);
    do
        result = real(address, size);
    while (vp_retry_again(&retry, result));
    if (result == CUDA_SUCCESS)
        vp_allocation_add(context, *address, size, bytes, reusable);
    vp_note_refusal(device, bytes, result);
    return result;
}

CUresult vp_allocate_pitched(vp_cuMemAllocPitch_v2_fn *real, CUdeviceptr *address, size_t *pitch,
                             size_t width, size_t height, unsigned element_bytes)
{
    struct vp_context *context = address && pitch ? vp_context_current() : NULL;
    if (!context)
        return real(address, pitch, width, height, element_bytes);

    uint64_t least;
    if (__builtin_mul_overflow(width, height, &least))
        least = UINT64_MAX;
    if (least <= VP_CACHE_LARGEST_BLOCK)
        vp_give_back_if_idle(context->device, vp_footprint(least));
    CUresult result;
    struct vp_retry retry = vp_retry_allocation(context->device->bit, least);
    do
        result = real(address, pitch, width, height, element_bytes);
    while (vp_retry_again(&retry, result));
    if (result == CUDA_SUCCESS && least)
        vp_allocation_add(context, *address, *pitch * height, *pitch * height, false);
    vp_note_refusal(context->device, least, result);
    return result;
}
