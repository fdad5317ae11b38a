/* The copy functions. Each describes its copy, and copy.c does the rest. */
#include "sim/driver/copy.h"

#include <stdlib.h>

#define HOST(pointer)                                                                              \
    {                                                                                              \
        .type = CU_MEMORYTYPE_HOST, .address = (uintptr_t)(pointer)                                \
    }
#define DEVICE(pointer)                                                                            \
    {                                                                                              \
        .type = CU_MEMORYTYPE_DEVICE, .address = (pointer)                                         \
    }
#define UNIFIED(pointer)                                                                           \
    {                                                                                              \
        .type = CU_MEMORYTYPE_UNIFIED, .address = (pointer)                                        \
    }
#define ARRAY(array, offset)                                                                       \
    {                                                                                              \
        .type = CU_MEMORYTYPE_ARRAY, .address = (uintptr_t)(array), .x = (offset)                  \
    }
#define LINEAR(to, from, size) (&(struct sim_copy){to, from, size, 1, 1})

/* The descriptions of planes and volumes name their members alike. `side` is src or dst. */
#define PLACE(given, side)                                                                         \
    .type = (given)->side##MemoryType,                                                             \
    .address = address_of((given)->side##MemoryType, (given)->side##Host, (given)->side##Device,   \
                          (given)->side##Array),                                                   \
    .x = (given)->side##XInBytes, .y = (given)->side##Y, .pitch = (given)->side##Pitch
#define LAYERS(given, side) .z = (given)->side##Z, .rows = (given)->side##Height
#define PLANE(given)                                                                               \
    (&(struct sim_copy){                                                                           \
        {PLACE(given, dst)}, {PLACE(given, src)}, (given)->WidthInBytes, (given)->Height, 1})
#define VOLUME(given)                                                                              \
    (&(struct sim_copy){{PLACE(given, dst), LAYERS(given, dst)},                                   \
                        {PLACE(given, src), LAYERS(given, src)},                                   \
                        (given)->WidthInBytes,                                                     \
                        (given)->Height,                                                           \
                        (given)->Depth})

static uint64_t address_of(CUmemorytype type, const void *host, CUdeviceptr device, CUarray array)
{
    return type == CU_MEMORYTYPE_HOST    ? (uintptr_t)host
           : type == CU_MEMORYTYPE_ARRAY ? (uintptr_t)array
                                         : device;
}

static CUresult copy_async(const struct sim_copy *copy, CUstream stream)
{
    return sim_copies_async(copy, 1, stream, NULL);
}

static CUresult check_contexts(CUcontext to, CUcontext from)
{
    struct sim_context *context;
    CUresult result = sim_context_find(to, &context);
    return result ? result : sim_context_find(from, &context);
}

static CUresult check_volume(const CUDA_MEMCPY3D *given)
{
    return given && !given->srcLOD && !given->dstLOD ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;
}

static CUresult check_peer_volume(const CUDA_MEMCPY3D_PEER *given)
{
    return given && !given->srcLOD && !given->dstLOD
               ? check_contexts(given->dstContext, given->srcContext)
               : CUDA_ERROR_INVALID_VALUE;
}

CUresult sim_cuMemcpy(CUdeviceptr to, CUdeviceptr from, size_t size)
{
    return sim_copy_sync(LINEAR(UNIFIED(to), UNIFIED(from), size));
}

CUresult sim_cuMemcpyAsync(CUdeviceptr to, CUdeviceptr from, size_t size, CUstream stream)
{
    return copy_async(LINEAR(UNIFIED(to), UNIFIED(from), size), stream);
}

CUresult sim_cuMemcpyHtoD_v2(CUdeviceptr to, const void *from, size_t size)
{
    return sim_copy_sync(LINEAR(DEVICE(to), HOST(from), size));
}

CUresult sim_cuMemcpyHtoDAsync_v2(CUdeviceptr to, const void *from, size_t size, CUstream stream)
{
    return copy_async(LINEAR(DEVICE(to), HOST(from), size), stream);
}

CUresult sim_cuMemcpyDtoH_v2(void *to, CUdeviceptr from, size_t size)
{
    return sim_copy_sync(LINEAR(HOST(to), DEVICE(from), size));
}

CUresult sim_cuMemcpyDtoHAsync_v2(void *to, CUdeviceptr from, size_t size, CUstream stream)
{
    return copy_async(LINEAR(HOST(to), DEVICE(from), size), stream);
}

CUresult sim_cuMemcpyDtoD_v2(CUdeviceptr to, CUdeviceptr from, size_t size)
{
    return sim_copy_sync(LINEAR(DEVICE(to), DEVICE(from), size));
}

CUresult sim_cuMemcpyDtoDAsync_v2(CUdeviceptr to, CUdeviceptr from, size_t size, CUstream stream)
{
    return copy_async(LINEAR(DEVICE(to), DEVICE(from), size), stream);
}

CUresult sim_cuMemcpyHtoA_v2(CUarray to, size_t to_offset, const void *from, size_t size)
{
    return sim_copy_sync(LINEAR(ARRAY(to, to_offset), HOST(from), size));
}

CUresult sim_cuMemcpyHtoAAsync_v2(CUarray to, size_t to_offset, const void *from, size_t size,
                                  CUstream stream)
{
    return copy_async(LINEAR(ARRAY(to, to_offset), HOST(from), size), stream);
}

CUresult sim_cuMemcpyAtoH_v2(void *to, CUarray from, size_t from_offset, size_t size)
{
    return sim_copy_sync(LINEAR(HOST(to), ARRAY(from, from_offset), size));
}

CUresult sim_cuMemcpyAtoHAsync_v2(void *to, CUarray from, size_t from_offset, size_t size,
                                  CUstream stream)
{
    return copy_async(LINEAR(HOST(to), ARRAY(from, from_offset), size), stream);
}

CUresult sim_cuMemcpyDtoA_v2(CUarray to, size_t to_offset, CUdeviceptr from, size_t size)
{
    return sim_copy_sync(LINEAR(ARRAY(to, to_offset), DEVICE(from), size));
}

CUresult sim_cuMemcpyAtoD_v2(CUdeviceptr to, CUarray from, size_t from_offset, size_t size)
{
    return sim_copy_sync(LINEAR(DEVICE(to), ARRAY(from, from_offset), size));
}

CUresult sim_cuMemcpyAtoA_v2(CUarray to, size_t to_offset, CUarray from, size_t from_offset,
                             size_t size)
{
    return sim_copy_sync(LINEAR(ARRAY(to, to_offset), ARRAY(from, from_offset), size));
}

CUresult sim_cuMemcpyPeer(CUdeviceptr to, CUcontext to_context, CUdeviceptr from,
                          CUcontext from_context, size_t size)
{
    CUresult result = check_contexts(to_context, from_context);
    return result ? result : sim_copy_sync(LINEAR(DEVICE(to), DEVICE(from), size));
}

CUresult sim_cuMemcpyPeerAsync(CUdeviceptr to, CUcontext to_context, CUdeviceptr from,
                               CUcontext from_context, size_t size, CUstream stream)
{
    CUresult result = check_contexts(to_context, from_context);
    return result ? result : copy_async(LINEAR(DEVICE(to), DEVICE(from), size), stream);
}

CUresult sim_cuMemcpy2D_v2(const CUDA_MEMCPY2D *given)
{
    return given ? sim_copy_sync(PLANE(given)) : CUDA_ERROR_INVALID_VALUE;
}

CUresult sim_cuMemcpy2DAsync_v2(const CUDA_MEMCPY2D *given, CUstream stream)
{
    return given ? copy_async(PLANE(given), stream) : CUDA_ERROR_INVALID_VALUE;
}

CUresult sim_cuMemcpy3D_v2(const CUDA_MEMCPY3D *given)
{
    CUresult result = check_volume(given);
    return result ? result : sim_copy_sync(VOLUME(given));
}

CUresult sim_cuMemcpy3DAsync_v2(const CUDA_MEMCPY3D *given, CUstream stream)
{
    CUresult result = check_volume(given);
    return result ? result : copy_async(VOLUME(given), stream);
}

CUresult sim_cuMemcpy3DPeer(const CUDA_MEMCPY3D_PEER *given)
{
    CUresult result = check_peer_volume(given);
    return result ? result : sim_copy_sync(VOLUME(given));
}

CUresult sim_cuMemcpy3DPeerAsync(const CUDA_MEMCPY3D_PEER *given, CUstream stream)
{
    CUresult result = check_peer_volume(given);
    return result ? result : copy_async(VOLUME(given), stream);
}

static bool is_access_order(CUmemcpySrcAccessOrder order)
{
    return order >= CU_MEMCPY_SRC_ACCESS_ORDER_STREAM && order <= CU_MEMCPY_SRC_ACCESS_ORDER_ANY;
}

/* Frees the copies. */
static CUresult submit_batch(struct sim_copy *copies, size_t count, size_t *failed, CUstream handle)
{
    struct sim_stream *stream;
    CUresult result = sim_stream_use(handle, &stream);
    if (!result && stream == stream->object.context->legacy)
        result = CUDA_ERROR_INVALID_VALUE;
    else if (!result && stream->capture)
        result = sim_capture_break(stream->capture, CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED);
    else if (!result)
        result = sim_copies_async(copies, count, handle, failed);
    free(copies);
    return result;
}

CUresult sim_cuMemcpyBatchAsync(CUdeviceptr *to, CUdeviceptr *from, size_t *sizes, size_t count,
                                CUmemcpyAttributes *attributes, size_t *starts,
                                size_t attribute_count, size_t *failed, CUstream stream)
{
    if (failed)
        *failed = SIZE_MAX;
    if (!to || !from || !sizes || !attributes || !starts || !attribute_count ||
        attribute_count > count || count > INT_MAX || starts[0])
        return CUDA_ERROR_INVALID_VALUE;
    for (size_t i = 0; i < attribute_count; i++)
        if (!is_access_order(attributes[i].srcAccessOrder) || starts[i] >= count ||
            (i && starts[i] <= starts[i - 1]))
            return CUDA_ERROR_INVALID_VALUE;
    struct sim_copy *copies = sim_new(count * sizeof *copies);
    for (size_t i = 0; i < count; i++)
        copies[i] = *LINEAR(UNIFIED(to[i]), UNIFIED(from[i]), sizes[i]);
    return submit_batch(copies, count, failed, stream);
}

CUresult sim_cuMemcpyBatchAsync_v2(CUdeviceptr *to, CUdeviceptr *from, size_t *sizes, size_t count,
                                   CUmemcpyAttributes *attributes, size_t *starts,
                                   size_t attribute_count, CUstream stream)
{
    return sim_cuMemcpyBatchAsync(to, from, sizes, count, attributes, starts, attribute_count, NULL,
                                  stream);
}

static uint64_t element_bytes(const CUmemcpy3DOperand *operand)
{
    const struct sim_array *array = operand->type == CU_MEMCPY_OPERAND_TYPE_ARRAY
                                        ? sim_object_find(SIM_ARRAY, operand->op.array.array)
                                        : NULL;
    return array ? array->element_bytes : 1;
}

static struct sim_copy_end end_of(const CUmemcpy3DOperand *operand, CUextent3D extent,
                                  uint64_t element)
{
    struct sim_copy_end end = {0};
    if (operand->type == CU_MEMCPY_OPERAND_TYPE_ARRAY) {
        end = (struct sim_copy_end)ARRAY(operand->op.array.array,
                                         operand->op.array.offset.x * element);
        end.y = operand->op.array.offset.y;
        end.z = operand->op.array.offset.z;
    } else if (operand->type == CU_MEMCPY_OPERAND_TYPE_POINTER) {
        end = (struct sim_copy_end)UNIFIED(operand->op.ptr.ptr);
        end.pitch =
            (operand->op.ptr.rowLength ? operand->op.ptr.rowLength : extent.width) * element;
        end.rows = operand->op.ptr.layerHeight ? operand->op.ptr.layerHeight : extent.height;
    }
    return end;
}

CUresult sim_cuMemcpy3DBatchAsync(size_t count, CUDA_MEMCPY3D_BATCH_OP *list, size_t *failed,
                                  unsigned long long flags, CUstream stream)
{
    if (failed)
        *failed = SIZE_MAX;
    if (!list || !count || count > INT_MAX || flags)
        return CUDA_ERROR_INVALID_VALUE;
    for (size_t i = 0; i < count; i++)
        if (!is_access_order(list[i].srcAccessOrder))
            return CUDA_ERROR_INVALID_VALUE;
    struct sim_copy *copies = sim_new(count * sizeof *copies);
    for (size_t i = 0; i < count; i++) {
        CUextent3D extent = list[i].extent;
        uint64_t element = SIM_MAX(element_bytes(&list[i].src), element_bytes(&list[i].dst));
        copies[i] = (struct sim_copy){end_of(&list[i].dst, extent, element),
                                      end_of(&list[i].src, extent, element), extent.width * element,
                                      extent.height, extent.depth};
    }
    return submit_batch(copies, count, failed, stream);
}

CUresult sim_cuMemcpy3DBatchAsync_v2(size_t count, CUDA_MEMCPY3D_BATCH_OP *list,
                                     unsigned long long flags, CUstream stream)
{
    return sim_cuMemcpy3DBatchAsync(count, list, NULL, flags, stream);
}

CUresult sim_cuMemcpyWithAttributesAsync(CUdeviceptr to, CUdeviceptr from, size_t size,
                                         CUmemcpyAttributes *attributes, CUstream stream)
{
    return sim_cuMemcpyBatchAsync_v2(&to, &from, &size, 1, attributes, &(size_t){0}, 1, stream);
}

CUresult sim_cuMemcpy3DWithAttributesAsync(CUDA_MEMCPY3D_BATCH_OP *copy, unsigned long long flags,
                                           CUstream stream)
{
    return sim_cuMemcpy3DBatchAsync_v2(1, copy, flags, stream);
}
