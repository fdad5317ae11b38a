#include "runtime/pointers.h"

#include "runtime/allocation.h"

struct vp_pointer vp_pointer_look(CUdeviceptr address, bool escapes)
{
    struct vp_pointer pointer = {.ask = address};
    struct vp_allocation *allocation = vp_allocation_lock(address);
    if (!allocation)
        return pointer;
    const struct vp_block *block = &allocation->block;
    bool is_held = block->state == VP_BLOCK_LIVE || block->state == VP_BLOCK_SETTLING;
    if (!is_held || address - block->range.base >= block->requested) {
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
