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

/* Each level halves every side, down to one element; layers are not a side. */
static uint64_t bytes_of_levels(const struct sim_array *array, unsigned levels)
{
    const CUDA_ARRAY3D_DESCRIPTOR *shape = &array->shape;
    bool solid = !(shape->Flags & (CUDA_ARRAY3D_LAYERED | CUDA_ARRAY3D_CUBEMAP));
    uint64_t longest = SIM_MAX(SIM_MAX(shape->Width, array->rows), solid ? array->layers : 1);
    uint64_t elements = 0;
    for (unsigned level = 0; level < SIM_MAX(levels, 1) && longest >> level; level++) {
        elements += SIM_MAX(shape->Width >> level, 1) * SIM_MAX(array->rows >> level, 1) *
                    (solid ? SIM_MAX(array->layers >> level, 1) : array->layers);
    }
    return elements * array->element_bytes;
}

static CUresult create(enum sim_kind kind, const CUDA_ARRAY3D_DESCRIPTOR *shape, unsigned levels,
                       void **out)
{
    if (!shape || !shape->Width || !shape->NumChannels || shape->NumChannels == 3 ||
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
        sim_region_allocate(SIM_ARRAY_DATA, bytes_of_levels(&plan, levels));
    if (!data)
        return CUDA_ERROR_OUT_OF_MEMORY;
    struct sim_array *array = sim_new(sizeof *array);
    *array = plan;
    array->address = data->range.base;
    *out = sim_object_add(kind, &array->object);
    return CUDA_SUCCESS;
}

CUresult sim_cuArray3DCreate_v2(CUarray *out, const CUDA_ARRAY3D_DESCRIPTOR *shape)
{
    void *handle = NULL;
    CUresult result = out ? create(SIM_ARRAY, shape, 1, &handle) : CUDA_ERROR_INVALID_VALUE;
    return result ? result : SIM_ANSWER(out, handle);
}

CUresult sim_cuMipmappedArrayCreate(CUmipmappedArray *out, const CUDA_ARRAY3D_DESCRIPTOR *shape,
                                    unsigned levels)
{
    void *handle = NULL;
    CUresult result = out ? create(SIM_MIPMAP, shape, levels, &handle) : CUDA_ERROR_INVALID_VALUE;
    return result ? result : SIM_ANSWER(out, handle);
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

static CUresult destroy(struct sim_array *array)
{
    CUresult result = array ? sim_unsafe_call() : CUDA_ERROR_INVALID_HANDLE;
    if (result)
        return result;
    struct sim_region *data = sim_region_based(array->address);
    forget(array);
    return sim_region_free(data);
}

CUresult sim_cuArrayDestroy(CUarray handle)
{
    return destroy(sim_object_find(SIM_ARRAY, handle));
}

CUresult sim_cuMipmappedArrayDestroy(CUmipmappedArray handle)
{
    return destroy(sim_object_find(SIM_MIPMAP, handle));
}
