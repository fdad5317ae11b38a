#include "runtime/alloc/pointers.h"

#include "runtime/alloc/allocation.h"

/* In the place of CU_CTX_SYNC_MEMOPS, on a driver without it. */
static atomic_bool waits_after_memops[VP_MOST_CONTEXTS];

bool vp_must_wait_after_memops(const struct vp_context *context)
{
    return waits_after_memops[context->index];
}

void vp_pointers_end_context(struct vp_context *context)
{
    waits_after_memops[context->index] = false;
}

static bool is_live(const struct vp_block *block)
{
    return block->state == VP_BLOCK_LIVE || block->state == VP_BLOCK_FREEING;
}

bool vp_range_is_pools(CUdeviceptr address, uint64_t bytes)
{
    struct vp_allocation *allocation = bytes ? vp_allocation_find_and_lock(address) : NULL;
    if (!allocation)
        return bytes && vp_pools_contain(address);
    const struct vp_block *block = &allocation->block;
    bool is_pools = !is_live(block) || (block->is_suballocated &&
                                        bytes > block->range.base + block->range.size - address);
    vp_unlock(&allocation->context->device->lock);
    return is_pools;
}

struct vp_pointer vp_pointer_find(CUdeviceptr address, enum vp_escape escape)
{
    struct vp_pointer pointer = {.ask = address};
    struct vp_allocation *allocation = vp_allocation_find_and_lock(address);
    if (!allocation)
        return (struct vp_pointer){.ask = vp_pools_hide(address)};
    const struct vp_block *block = &allocation->block;
    if (!is_live(block) || address - block->range.base >= block->requested) {
        pointer.ask = VP_NOWHERE;
    } else if (block->is_suballocated) {
        pointer = (struct vp_pointer){address,
                                      block->requested,
                                      block->range.base,
                                      allocation->context->handle,
                                      allocation->buffer_id,
                                      allocation->syncs_memops};
        allocation->pooled.is_reusable &= escape != VP_ESCAPE_PAGES;
    } else {
        pointer.size = block->requested == block->range.size ? 0 : block->requested;
        allocation->pooled.is_reusable &= escape == VP_ESCAPE_NONE;
    }
    vp_unlock(&allocation->context->device->lock);
    return pointer;
}

void vp_range_exported(CUdeviceptr address, uint64_t bytes)
{
    VP_EACH_DEVICE (device, vp_pools_contain(address) ? VP_ALL_DEVICES : 0) {
        vp_lock(&device->lock);
        struct vp_block *block;
        for (uint64_t at = address, end = address + bytes;
             at < end && (block = vp_blocks_overlap(vp_blocks_of(device), at, end - at));
             at = block->range.base + block->range.size)
            vp_allocation_of(block)->pooled.is_reusable = false;
        vp_unlock(&device->lock);
    }
}

static CUresult set_context_flag(struct vp_context *context)
{
    struct vp_guard guard;
    unsigned flags = 0;
    if (!vp_context_enter(context, &guard))
        return CUDA_ERROR_INVALID_CONTEXT;
    CUresult result = vp_driver.cuCtxGetFlags(&flags);
    if (result == CUDA_SUCCESS && !(flags & CU_CTX_SYNC_MEMOPS))
        result = vp_driver.cuCtxSetFlags(flags | CU_CTX_SYNC_MEMOPS);
    vp_context_leave(context, &guard);
    return result;
}

CUresult vp_pointer_sync_memops(CUdeviceptr address, bool syncs)
{
    struct vp_allocation *allocation = vp_allocation_find_and_lock(address);
    if (!allocation)
        return CUDA_ERROR_INVALID_VALUE;
    struct vp_context *context = allocation->context;
    allocation->syncs_memops = syncs;
    vp_unlock(&context->device->lock);
    if (syncs && set_context_flag(context) != CUDA_SUCCESS)
        waits_after_memops[context->index] = true;
    return CUDA_SUCCESS;
}

enum vp_escape vp_attribute_escape(CUpointer_attribute attribute)
{
    if (attribute == CU_POINTER_ATTRIBUTE_P2P_TOKENS)
        return VP_ESCAPE_PAGES;
    return attribute == CU_POINTER_ATTRIBUTE_BUFFER_ID ? VP_ESCAPE_IDENTITY : VP_ESCAPE_NONE;
}

static void amend_suballocated(struct vp_pointer pointer, CUpointer_attribute attribute,
                               void *answer)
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
        amend_suballocated(pointer, attribute, answer);
}
