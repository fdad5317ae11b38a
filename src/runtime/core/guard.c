#include "runtime/core/guard.h"

bool vp_context_get_locked(struct vp_context *context)
{
    bool is_usable = context->alive && !context->closing && context->handle &&
                     context->kind != VP_CONTEXT_GREEN && context->kind != VP_CONTEXT_FOREIGN;
    context->users += is_usable;
    return is_usable;
}

void vp_context_put_locked(struct vp_context *context)
{
    if (!--context->users && context->closing)
        vp_wake_all(&context->device->changed);
}

bool vp_context_get(struct vp_context *context)
{
    vp_lock(&context->device->lock);
    bool is_usable = vp_context_get_locked(context);
    vp_unlock(&context->device->lock);
    return is_usable;
}

void vp_context_put(struct vp_context *context)
{
    vp_lock(&context->device->lock);
    vp_context_put_locked(context);
    vp_unlock(&context->device->lock);
}

bool vp_context_is_stale(const struct vp_context *context)
{
    unsigned long long id;
    if (!context->is_ready)
        return false;
    CUresult result = vp_driver.cuCtxGetId(context->handle, &id);
    return result == CUDA_SUCCESS ? id != context->id : result == CUDA_ERROR_CONTEXT_IS_DESTROYED;
}

/* After a context has ended, its handle is safe to ask about only if it is primary or current. */
VP_RARE static bool may_have_ended_unseen(const struct vp_context *context, CUcontext current)
{
    bool can_ask = context->kind == VP_CONTEXT_PRIMARY || context->handle == current;
    return context->is_ready && (!can_ask || vp_context_is_stale(context));
}

bool vp_guard_enter(struct vp_context *context, struct vp_guard *guard)
{
    CUcontext current = NULL, wanted = context ? context->handle : NULL;
    *guard = (struct vp_guard){.mode = CU_STREAM_CAPTURE_MODE_RELAXED};
    if (context && (vp_driver.cuCtxGetCurrent(&current) != CUDA_SUCCESS ||
                    (vp_hooks_may_be_bypassed && may_have_ended_unseen(context, current))))
        return false;
    if (vp_driver.cuThreadExchangeStreamCaptureMode(&guard->mode) != CUDA_SUCCESS)
        return false;
    if (current == wanted)
        return true;
    guard->has_pushed = vp_driver.cuCtxPushCurrent_v2(wanted) == CUDA_SUCCESS;
    if (!guard->has_pushed)
        vp_guard_leave(guard);
    return guard->has_pushed;
}

void vp_guard_leave(struct vp_guard *guard)
{
    CUcontext popped;
    if (guard->has_pushed)
        vp_driver.cuCtxPopCurrent_v2(&popped);
    vp_driver.cuThreadExchangeStreamCaptureMode(&guard->mode);
}

bool vp_context_enter(struct vp_context *context, struct vp_guard *guard)
{
    if (!vp_context_get(context))
        return false;
    bool has_entered = vp_guard_enter(context, guard);
    if (!has_entered)
        vp_context_put(context);
    return has_entered;
}

void vp_context_leave(struct vp_context *context, struct vp_guard *guard)
{
    vp_guard_leave(guard);
    vp_context_put(context);
}

bool vp_device_ask_memory(struct vp_device *device, size_t *free_bytes, size_t *total_bytes)
{
    VP_EACH_CONTEXT (context, device) {
        struct vp_guard guard;
        if (vp_context_enter(context, &guard)) {
            CUresult result = vp_driver.cuMemGetInfo_v2(free_bytes, total_bytes);
            vp_context_leave(context, &guard);
            return result == CUDA_SUCCESS;
        }
    }
    return false;
}
