#include "runtime/pointers.h"

#include "runtime/allocation.h"

static bool is_held(const struct vp_block *block)
{
    return block->state == VP_BLOCK_LIVE || block->state == VP_BLOCK_SETTLING;
}

bool vp_range_is_pools(CUdeviceptr address, uint64_t bytes)
{
    struct vp_allocation *allocation = bytes ? vp_allocation_lock(address) : NULL;
    if (!allocation)
        return false;
    const struct vp_block *block = &allocation->block;
    uint64_t own = is_held(block) ? vp_footprint(block->requested) : 0;
    bool is_pools = own < block->range.size && bytes > vp_excess(own, address - block->range.base);
    vp_unlock(&allocation->context->device->lock);
    return is_pools;
}

struct vp_pointer vp_pointer_look(CUdeviceptr address, bool escapes)
{
    struct vp_pointer pointer = {.ask = address};
    struct vp_allocation *allocation = vp_allocation_lock(address);
    if (!allocation)
        return pointer;
    const struct vp_block *block = &allocation->block;
    if (!is_held(block) || address - block->range.base >= block->requested) {
        pointer.ask = VP_NOWHERE;
    } else {
        pointer.size = block->requested == block->range.size ? 0 : block->requested;
        allocation->reusable &= !escapes;
    }
    vp_unlock(&allocation->context->device->lock);
    return pointer;
}

bool vp_attribute_escapes(CUpointer_attribute attribute)
{
    return attribute == CU_POINTER_ATTRIBUTE_BUFFER_ID ||
           attribute == CU_POINTER_ATTRIBUTE_P2P_TOKENS;
}

void vp_pointer_amend(struct vp_pointer pointer, CUpointer_attribute attribute, void *answer)
{
    if (pointer.size && answer && attribute == CU_POINTER_ATTRIBUTE_RANGE_SIZE)
        memcpy(answer, &pointer.size, sizeof pointer.size);
}
