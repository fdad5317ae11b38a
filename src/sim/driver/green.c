/* Green contexts. Their share of the multiprocessors is reported, and slows nothing. */
#include "base/ranges.h"
#include "sim/driver/work.h"

#define SMALLEST_GROUP 8

struct resources {
    struct sim_object object;
    unsigned multiprocessors;
};

static struct sim_context *find(CUgreenCtx handle)
{
    struct sim_object *object = sim_object_find(SIM_GREEN, handle);
    return object ? VP_CONTAINER(object, struct sim_context, green) : NULL;
}

static CUresult describe(CUdevResource *out, CUdevResourceType type, unsigned multiprocessors)
{
    if (type != CU_DEV_RESOURCE_TYPE_SM)
        return CUDA_ERROR_INVALID_RESOURCE_TYPE;
    CUdevResource resource = {.type = type};
    resource.sm.smCount = multiprocessors;
    resource.sm.minSmPartitionSize = resource.sm.smCoscheduledAlignment = SMALLEST_GROUP;
    return SIM_ANSWER(out, resource);
}

CUresult sim_cuDeviceGetDevResource(CUdevice ordinal, CUdevResource *out, CUdevResourceType type)
{
    const struct sim_device *device = sim_device(ordinal);
    return device ? describe(out, type, device->primary->multiprocessors)
                  : CUDA_ERROR_INVALID_DEVICE;
}

CUresult sim_cuCtxGetDevResource(CUcontext handle, CUdevResource *out, CUdevResourceType type)
{
    struct sim_context *context;
    CUresult result = sim_context_find(handle, &context);
    return result ? result : describe(out, type, context->multiprocessors);
}

CUresult sim_cuGreenCtxGetDevResource(CUgreenCtx handle, CUdevResource *out, CUdevResourceType type)
{
    const struct sim_context *context = find(handle);
    return context ? describe(out, type, context->multiprocessors) : CUDA_ERROR_INVALID_CONTEXT;
}

CUresult sim_cuDevSmResourceSplitByCount(CUdevResource *groups, unsigned *count,
                                         const CUdevResource *whole, CUdevResource *rest,
                                         unsigned flags, unsigned least)
{
    (void)flags;
    if (!count || !whole || whole->type != CU_DEV_RESOURCE_TYPE_SM || least > whole->sm.smCount)
        return CUDA_ERROR_INVALID_VALUE;
    unsigned all = whole->sm.smCount;
    unsigned each = (unsigned)sim_round_up(least ? least : 1, SMALLEST_GROUP);
    *count = groups ? SIM_MIN(*count, all / each) : all / each;
    for (unsigned i = 0; groups && i < *count; i++)
        describe(&groups[i], CU_DEV_RESOURCE_TYPE_SM, each);
    if (rest)
        describe(rest, CU_DEV_RESOURCE_TYPE_SM, all - *count * each);
    return CUDA_SUCCESS;
}

CUresult sim_cuDevResourceGenerateDesc(CUdevResourceDesc *out, CUdevResource *parts, unsigned count)
{
    if (!out || !parts || !count)
        return CUDA_ERROR_INVALID_VALUE;
    unsigned multiprocessors = 0;
    for (unsigned i = 0; i < count; i++) {
        if (parts[i].type != CU_DEV_RESOURCE_TYPE_SM)
            return CUDA_ERROR_INVALID_RESOURCE_TYPE;
        multiprocessors += parts[i].sm.smCount;
    }
    struct resources *resources = sim_new(sizeof *resources);
    resources->multiprocessors = multiprocessors;
    *out = sim_object_add(SIM_RESOURCES, &resources->object);
    return CUDA_SUCCESS;
}

CUresult sim_cuGreenCtxCreate(CUgreenCtx *out, CUdevResourceDesc description, CUdevice ordinal,
                              unsigned flags)
{
    const struct resources *resources = sim_object_find(SIM_RESOURCES, description);
    if (!out || !resources || flags != CU_GREEN_CTX_DEFAULT_STREAM)
        return CUDA_ERROR_INVALID_VALUE;
    CUcontext primary;
    CUresult result = sim_cuDevicePrimaryCtxRetain(&primary, ordinal);
    if (result)
        return result;
    struct sim_context *context = sim_context_new(sim_device(ordinal));
    context->home = context->device->primary;
    context->multiprocessors = resources->multiprocessors;
    *out = sim_object_add(SIM_GREEN, &context->green);
    return sim_context_begin(context);
}

CUresult sim_cuGreenCtxDestroy(CUgreenCtx handle)
{
    struct sim_context *context = find(handle);
    if (!context)
        return CUDA_ERROR_INVALID_CONTEXT;
    CUdevice ordinal = context->device->ordinal;
    sim_object_remove(&context->green);
    if (context == sim_current())
        sim_context_pop();
    sim_context_end(context);
    return sim_cuDevicePrimaryCtxRelease_v2(ordinal);
}

CUresult sim_cuCtxFromGreenCtx(CUcontext *out, CUgreenCtx handle)
{
    const struct sim_context *context = find(handle);
    return context ? SIM_ANSWER(out, context->object.handle) : CUDA_ERROR_INVALID_CONTEXT;
}

CUresult sim_cuGreenCtxGetId(CUgreenCtx handle, unsigned long long *out)
{
    const struct sim_context *context = handle ? find(handle) : sim_current();
    return context && context->green.handle ? SIM_ANSWER(out, context->id)
                                            : CUDA_ERROR_INVALID_CONTEXT;
}

CUresult sim_cuGreenCtxRecordEvent(CUgreenCtx handle, CUevent event)
{
    const struct sim_context *context = find(handle);
    return context ? sim_cuCtxRecordEvent(context->object.handle, event)
                   : CUDA_ERROR_INVALID_CONTEXT;
}

CUresult sim_cuGreenCtxWaitEvent(CUgreenCtx handle, CUevent event)
{
    const struct sim_context *context = find(handle);
    return context ? sim_cuCtxWaitEvent(context->object.handle, event) : CUDA_ERROR_INVALID_CONTEXT;
}

CUresult sim_cuGreenCtxStreamCreate(CUstream *out, CUgreenCtx handle, unsigned flags, int priority)
{
    struct sim_context *context = find(handle);
    if (!context || !context->active)
        return context ? CUDA_ERROR_CONTEXT_IS_DESTROYED : CUDA_ERROR_INVALID_CONTEXT;
    return flags == CU_STREAM_NON_BLOCKING ? sim_stream_create(out, context, flags, priority)
                                           : CUDA_ERROR_INVALID_VALUE;
}
