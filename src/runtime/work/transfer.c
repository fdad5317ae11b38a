#include "runtime/work/transfer.h"

#include "driver/array_size.h"
#include "runtime/alloc/pointers.h"
#include "runtime/core/peers.h"

/* Any other place is a device's ordinal. */
#define ON_HOST (-1)
#define PAGEABLE (-2) /* and so unknown to the driver */

static bool needs_detail(const struct vp_work *work)
{
    return work->context && !work->captured;
}

static int place_of_address(CUdeviceptr address, int if_unknown)
{
    unsigned type = 0;
    int ordinal = -1;
    CUpointer_attribute questions[] = {CU_POINTER_ATTRIBUTE_MEMORY_TYPE,
                                       CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL};
    void *answers[] = {&type, &ordinal};
    if (vp_driver.cuPointerGetAttributes(2, questions, answers, address) != CUDA_SUCCESS)
        return if_unknown;
    if (type == CU_MEMORYTYPE_HOST)
        return ON_HOST;
    return type && ordinal >= 0 ? ordinal : if_unknown;
}

/* `plain` says that the direction does not depend on which device it is. */
static int place_of(const struct vp_work *work, struct vp_end end, bool plain)
{
    const struct vp_device *device = work->context->device;
    const struct vp_context *named = vp_context_find(end.context);
    int place = (named ? named->device : device)->facts.ordinal;
    if (end.type == CU_MEMORYTYPE_HOST)
        return ON_HOST;
    if (end.type == CU_MEMORYTYPE_UNIFIED) {
        place = place_of_address(end.address, ON_HOST);
    } else if (end.type == CU_MEMORYTYPE_DEVICE && (!plain || vp_used_devices != device->bit)) {
        int found = place_of_address(end.address, place);
        place = plain && found == ON_HOST ? place : found;
    }
    vp_peers_note_use(device, vp_device_bit(place));
    return place;
}

static void add(struct vp_work *work, enum vp_direction direction, uint64_t bytes)
{
    work->traffic.count[direction]++;
    work->traffic.bytes[direction] += bytes;
}

/* Without the pool, the driver would refuse it. With it, the next owner would get dirty memory. */
static void check(struct vp_work *work, struct vp_end end, uint64_t bytes)
{
    if (end.type == CU_MEMORYTYPE_DEVICE || end.type == CU_MEMORYTYPE_UNIFIED)
        work->invalid |= vp_range_is_pools(end.address, bytes);
}

void vp_transfer_copy(struct vp_work *work, struct vp_end to, struct vp_end from, uint64_t bytes)
{
    work->operations++;
    if (!needs_detail(work))
        return;
    check(work, to, bytes);
    check(work, from, bytes);
    int target = place_of(work, to, from.type == CU_MEMORYTYPE_HOST);
    int source = place_of(work, from, to.type == CU_MEMORYTYPE_HOST);
    if (source != ON_HOST && target != ON_HOST)
        add(work, source == target ? VP_D2D : VP_P2P, bytes);
    else if (source != target)
        add(work, source == ON_HOST ? VP_H2D : VP_D2H, bytes);
    if (vp_tracing && bytes >= VP_MIB && (source == ON_HOST) != (target == ON_HOST) &&
        place_of_address((source == ON_HOST ? from : to).address, PAGEABLE) == PAGEABLE)
        work->pageable_bytes += bytes;
}

void vp_transfer_set(struct vp_work *work, CUdeviceptr to, uint64_t bytes)
{
    work->operations++;
    if (!needs_detail(work))
        return;
    check(work, VP_DEVICE_END(to), bytes);
    place_of(work, VP_DEVICE_END(to), true);
    add(work, VP_MEMSET, bytes);
}

#define END_OF(copy, side, owner)                                                                  \
    ((struct vp_end){(copy)->side##MemoryType,                                                     \
                     (copy)->side##MemoryType == CU_MEMORYTYPE_HOST                                \
                         ? (uintptr_t)(copy)->side##Host                                           \
                         : (copy)->side##Device,                                                   \
                     owner})

void vp_transfer_2d(struct vp_work *work, const CUDA_MEMCPY2D *copy)
{
    if (copy)
        vp_transfer_copy(work, END_OF(copy, dst, NULL), END_OF(copy, src, NULL),
                         copy->WidthInBytes * copy->Height);
}

void vp_transfer_3d(struct vp_work *work, const CUDA_MEMCPY3D *copy)
{
    if (copy)
        vp_transfer_copy(work, END_OF(copy, dst, NULL), END_OF(copy, src, NULL),
                         copy->WidthInBytes * copy->Height * copy->Depth);
}

void vp_transfer_3d_peer(struct vp_work *work, const CUDA_MEMCPY3D_PEER *copy)
{
    if (copy)
        vp_transfer_copy(work, END_OF(copy, dst, copy->dstContext),
                         END_OF(copy, src, copy->srcContext),
                         copy->WidthInBytes * copy->Height * copy->Depth);
}

void vp_transfer_batch(struct vp_work *work, const CUdeviceptr *to, const CUdeviceptr *from,
                       const size_t *sizes, size_t count)
{
    for (size_t index = 0; to && from && sizes && index < count; index++)
        vp_transfer_copy(work, VP_UNIFIED_END(to[index]), VP_UNIFIED_END(from[index]),
                         sizes[index]);
}

/* A batch gives its extents in elements, which are bytes unless an array takes part. */
static struct vp_end end_of_operand(const CUmemcpy3DOperand *operand, uint64_t *element_bytes)
{
    CUDA_ARRAY3D_DESCRIPTOR shape;
    if (operand->type != CU_MEMCPY_OPERAND_TYPE_ARRAY)
        return VP_UNIFIED_END(operand->op.ptr.ptr);
    if (vp_driver.cuArray3DGetDescriptor_v2(&shape, operand->op.array.array) == CUDA_SUCCESS)
        *element_bytes = vp_max(vp_array_element_bits(&shape) / 8, 1);
    return VP_ARRAY_END;
}

void vp_transfer_3d_batch(struct vp_work *work, const CUDA_MEMCPY3D_BATCH_OP *copies, size_t count)
{
    for (size_t index = 0; copies && index < count; index++) {
        const CUextent3D *extent = &copies[index].extent;
        uint64_t element_bytes = 1;
        struct vp_end to = end_of_operand(&copies[index].dst, &element_bytes);
        struct vp_end from = end_of_operand(&copies[index].src, &element_bytes);
        vp_transfer_copy(work, to, from,
                         element_bytes * extent->width * extent->height * extent->depth);
    }
}
