/* Arrays of plain formats, laid out row after row. */
#include "sim/driver/memory.h"

#include <stdlib.h>

static unsigned channel_bytes(CUarray_format format)
{
    switch (format) {
    case CU_AD_FORMAT_UNSIGNED_INT8:
    case CU_AD_FORMAT_SIGNED_INT8:
        return 1;
    case CU_AD_FORMAT_UNSIGNED_INT16:
    case CU_AD_FORMAT_SIGNED_INT16:
    case CU_AD_FORMAT_HALF:
        return 2;
    case CU_AD_FORMAT_UNSIGNED_INT32:
    case CU_AD_FORMAT_SIGNED_INT32:
    case CU_AD_FORMAT_FLOAT:
        return 4;
    default:
        return 0;
    }
}

/* Its region ends with the context too. */
static void forget(void *self)
{
    struct sim_array *array = self;
    sim_object_remove(&array->object);
    free(array);
}

CUresult sim_cuArray3DCreate_v2(CUarray *out, const CUDA_ARRAY3D_DESCRIPTOR *shape)
{
    if (!out || !shape || !shape->Width || !shape->NumChannels || shape->NumChannels == 3 ||
        shape->NumChannels > 4)
        return CUDA_ERROR_INVALID_VALUE;
    if (!channel_bytes(shape->Format) ||
        shape->Flags & (CUDA_ARRAY3D_SPARSE | CUDA_ARRAY3D_DEFERRED_MAPPING))
        return sim_refuse("for packed formats, or for sparse or deferred arrays");
    struct sim_array plan = {.object = {.context = sim_current()->home, .destroy = forget},
                             .shape = *shape,
                             .element_bytes = channel_bytes(shape->Format) * shape->NumChannels,
                             .rows = SIM_MAX(shape->Height, 1),
                             .layers = SIM_MAX(shape->Depth, 1)};
    if (shape->Width > SIM_MOST_BYTES / plan.element_bytes / plan.rows / plan.layers)
        return CUDA_ERROR_INVALID_VALUE;
    plan.row_bytes = shape->Width * plan.element_bytes;
    CUresult result = sim_unsafe_call();
    if (result)
        return result;
    const struct sim_region *data =
        sim_region_allocate(SIM_ARRAY_DATA, plan.row_bytes * plan.rows * plan.layers);
    if (!data)
        return CUDA_ERROR_OUT_OF_MEMORY;
    struct sim_array *array = sim_new(sizeof *array);
    *array = plan;
    array->address = data->range.base;
    *out = sim_object_add(SIM_ARRAY, &array->object);
    return CUDA_SUCCESS;
}

CUresult sim_cuArrayCreate_v2(CUarray *out, const CUDA_ARRAY_DESCRIPTOR *flat)
{
    if (!flat)
        return CUDA_ERROR_INVALID_VALUE;
    CUDA_ARRAY3D_DESCRIPTOR shape = {flat->Width,  flat->Height,      0,
                                     flat->Format, flat->NumChannels, 0};
    return sim_cuArray3DCreate_v2(out, &shape);
}

CUresult sim_cuArray3DGetDescriptor_v2(CUDA_ARRAY3D_DESCRIPTOR *out, CUarray handle)
{
    const struct sim_array *array = sim_object_find(SIM_ARRAY, handle);
    return array ? SIM_ANSWER(out, array->shape) : CUDA_ERROR_INVALID_HANDLE;
}

CUresult sim_cuArrayGetDescriptor_v2(CUDA_ARRAY_DESCRIPTOR *out, CUarray handle)
{
    const struct sim_array *array = sim_object_find(SIM_ARRAY, handle);
    if (!array || array->shape.Depth)
        return array ? CUDA_ERROR_INVALID_VALUE : CUDA_ERROR_INVALID_HANDLE;
    const CUDA_ARRAY3D_DESCRIPTOR *shape = &array->shape;
    CUDA_ARRAY_DESCRIPTOR flat = {shape->Width, shape->Height, shape->Format, shape->NumChannels};
    return SIM_ANSWER(out, flat);
}

CUresult sim_cuArrayDestroy(CUarray handle)
{
    struct sim_array *array = sim_object_find(SIM_ARRAY, handle);
    CUresult result = array ? sim_unsafe_call() : CUDA_ERROR_INVALID_HANDLE;
    if (result)
        return result;
    struct sim_region *data = sim_region_based(array->address);
    forget(array);
    return sim_region_free(data);
}
