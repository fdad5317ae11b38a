#include "runtime/alloc/dummy_free.h"

#include <stdlib.h>

/* Those whose free the driver refused, for a later one. Under the device's lock. */
static struct dummy {
    CUdeviceptr address;
    struct dummy *next;
} * leftovers[VP_MOST_CONTEXTS];

static void keep_leftover(const struct vp_context *context, CUdeviceptr address)
{
    struct dummy *dummy = malloc(sizeof *dummy);
    if (!dummy)
        return;
    dummy->address = address;
    vp_lock(&context->device->lock);
    LL_PREPEND(leftovers[context->index], dummy);
    vp_unlock(&context->device->lock);
}

/* 0 if there is none. */
static CUdeviceptr take_leftover(const struct vp_context *context)
{
    vp_lock(&context->device->lock);
    struct dummy *dummy = leftovers[context->index];
    leftovers[context->index] = dummy ? dummy->next : NULL;
    vp_unlock(&context->device->lock);
    CUdeviceptr address = dummy ? dummy->address : 0;
    free(dummy);
    return address;
}

/* In the program's own capture mode, which forbids an allocation wherever it forbids a free. It is
 * exempt from the limit, which a pool often fills: the wide fence could stall the program. */
static CUresult allocate(const struct vp_context *context, CUdeviceptr *address)
{
    CUcontext popped;
    CUresult result = vp_driver.cuCtxPushCurrent_v2(context->handle);
    if (result != CUDA_SUCCESS)
        return result;
    result = vp_driver.cuMemAlloc_v2(address, 1);
    vp_driver.cuCtxPopCurrent_v2(&popped);
    return result;
}

CUresult vp_dummy_free(vp_cuMemFree_v2_fn *real, struct vp_fence *fence, bool *is_fenced)
{
    CUdeviceptr address = take_leftover(fence->context);
    CUresult result = address ? CUDA_SUCCESS : allocate(fence->context, &address);
    /* A full card has no dummy to give, and we then wait for all that the driver might. */
    fence->is_wide = result == CUDA_ERROR_OUT_OF_MEMORY;
    if (result == CUDA_SUCCESS && (result = real(address)) != CUDA_SUCCESS)
        keep_leftover(fence->context, address);
    if (result != CUDA_SUCCESS && !fence->is_wide)
        return result;
    /* With no fences to be had, the driver's wait must do. The pages are then never reused. */
    *is_fenced = vp_hooks_may_be_bypassed ? !fence->is_wide : !vp_exiting && vp_fence_wait(fence);
    return fence->sticky_error;
}

void vp_dummies_end_context(struct vp_context *context)
{
    while (take_leftover(context))
        continue;
}
