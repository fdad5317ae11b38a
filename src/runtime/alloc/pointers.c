#include "runtime/alloc/pointers.h"

#include "runtime/pools/arena.h"

static bool is_held(const struct vp_block *block)
{
    return block->state == VP_BLOCK_LIVE || block->state == VP_BLOCK_FREEING;
}

bool vp_range_is_pools(CUdeviceptr address, uint64_t bytes)
{
    struct vp_allocation *allocation = bytes ? vp_allocation_lock(address) : NULL;
    if (!allocation)
        return bytes && vp_arenas_hold(address);
    const struct vp_block *block = &allocation->block;
    uint64_t own = is_held(block) ? vp_min(vp_footprint(block->requested), block->range.size) : 0;
    bool is_pools = (block->is_suballocated || own < block->range.size) &&
                    bytes > vp_excess(own, address - block->range.base);
    vp_unlock(&allocation->context->device->lock);
    return is_pools;
}

struct vp_pointer vp_pointer_find(CUdeviceptr address, enum vp_escape escape)
{
    struct vp_pointer pointer = {.ask = address};
    struct vp_allocation *allocation = vp_allocation_lock(address);
    if (!allocation)
        return (struct vp_pointer){.ask = vp_arenas_hide(address)};
    const struct vp_block *block = &allocation->block;
    if (!is_held(block) || address - block->range.base >= block->requested) {
        pointer.ask = VP_NOWHERE;
    } else if (block->is_suballocated) {
        pointer = (struct vp_pointer){address,
                                      block->requested,
                                      block->range.base,
                                      allocation->context->handle,
                                      allocation->buffer_id,
                                      allocation->syncs_memops};
        allocation->reusable &= escape != VP_ESCAPE_PAGES;
    } else {
        pointer.size = block->requested == block->range.size ? 0 : block->requested;
        allocation->reusable &= escape == VP_ESCAPE_NONE;
    }
    vp_unlock(&allocation->context->device->lock);
    return pointer;
}

void vp_range_exported(CUdeviceptr address, uint64_t bytes)
{
    VP_EACH_DEVICE (device, vp_arenas_hold(address) ? VP_ALL_DEVICES : 0) {
        vp_lock(&device->lock);
        struct vp_block *block;
        for (uint64_t at = address, end = address + bytes;
             at < end && (block = vp_blocks_overlap(&device->blocks, at, end - at));
             at = block->range.base + block->range.size)
            VP_CONTAINER(block, struct vp_allocation, block)->reusable = false;
        vp_unlock(&device->lock);
    }
}

static CUresult set_context_flag(struct vp_context *context)
{
    struct vp_guard guard;
    unsigned flags = 0;
    if (!vp_context_get(context))
        return CUDA_ERROR_INVALID_VALUE;
    CUresult result = CUDA_ERROR_INVALID_CONTEXT;
    if (vp_guard_enter(context, &guard)) {
        result = vp_driver.cuCtxGetFlags(&flags);
        if (result == CUDA_SUCCESS && !(flags & CU_CTX_SYNC_MEMOPS))
            result = vp_driver.cuCtxSetFlags(flags | CU_CTX_SYNC_MEMOPS);
        vp_guard_leave(&guard);
    }
    vp_context_put(context);
    return result;
}

CUresult vp_pointer_sync_memops(CUdeviceptr address, bool syncs)
{
    struct vp_allocation *allocation = vp_allocation_lock(address);
    if (!allocation)
        return CUDA_ERROR_INVALID_VALUE;
    struct vp_context *context = allocation->context;
    allocation->syncs_memops = syncs;
    vp_unlock(&context->device->lock);
    if (syncs && set_context_flag(context) != CUDA_SUCCESS)
        context->syncs_memops = true;
    return CUDA_SUCCESS;
}

enum vp_escape vp_attribute_escape(CUpointer_attribute attribute)
{
    if (attribute == CU_POINTER_ATTRIBUTE_P2P_TOKENS)
        return VP_ESCAPE_PAGES;
    return attribute == CU_POINTER_ATTRIBUTE_BUFFER_ID ? VP_ESCAPE_IDENTITY : VP_ESCAPE_NONE;
}

static void amend_carved(struct vp_pointer pointer, CUpointer_attribute attribute, void *answer)
{
    switch (attribute) {
    case CU_POINTER_ATTRIBUTE_RANGE_START_ADDR:
        memcpy(answer, &pointer.base, sizeof pointer.base);
        break;
    case CU_POINTER_ATTRIBUTE_CONTEXT:
        memcpy(answer, (const void *)&pointer.context, sizeof(CUcontext));
        break;
    case CU_POINTER_ATTRIBUTE_BUFFER_ID:
        memcpy(answer, &pointer.buffer_id, sizeof pointer.buffer_id);
        break;
    case CU_POINTER_ATTRIBUTE_SYNC_MEMOPS:
        *(unsigned char *)answer = pointer.syncs_memops; /* cuda.h says only "a boolean" */
        break;
    case CU_POINTER_ATTRIBUTE_P2P_TOKENS:
        memset(answer, 0, sizeof(CUDA_POINTER_ATTRIBUTE_P2P_TOKENS)); /* pinning takes zeros */
        vp_pointer_sync_memops(pointer.base, true);
        break;
    default:
        break;
    }
}

void vp_pointer_amend(struct vp_pointer pointer, CUpointer_attribute attribute, void *answer)
{
    if (pointer.size && answer && attribute == CU_POINTER_ATTRIBUTE_RANGE_SIZE)
        memcpy(answer, &pointer.size, sizeof pointer.size);
    if (pointer.base && answer)
        amend_carved(pointer, attribute, answer);
}
