#include "runtime/core/context.h"

#include "runtime/core/device.h"
#include "runtime/core/errors.h"
#include "runtime/work/launch.h"

#include <stdlib.h>

static VP_THREAD_LOCAL struct vp_context *last;

static struct vp_context *find_record(CUcontext handle)
{
    if (last && last->handle == handle)
        return last;
    VP_EACH_DEVICE (device, VP_ALL_DEVICES) {
        VP_EACH_CONTEXT (context, device) {
            if (context->handle == handle)
                return last = context;
        }
    }
    return NULL;
}

void vp_context_renew_code_epoch(struct vp_context *context)
{
    static atomic_uint_fast64_t epochs;
    context->code_epoch = ++epochs << 48; /* above the bits of a handle */
    vp_quick_launch_forget_kernels(context);
}

/* Under the device's lock. */
static void bring_to_life(struct vp_context *context)
{
    if (context->alive)
        return;
    vp_context_renew_code_epoch(context);
    context->alive = true;
    vp_reuse_count_context(context, +1);
}

/* Under the device's lock. */
static struct vp_context *vacant_record(struct vp_device *device, enum vp_context_kind kind)
{
    struct vp_context *context = &device->primary;
    if (kind == VP_CONTEXT_PRIMARY)
        return context;
    while (context->next) {
        context = context->next;
        if (context->kind == kind && !context->alive && !context->closing)
            return context;
    }
    struct vp_context *fresh = calloc(1, sizeof *fresh);
    if (!fresh)
        return NULL;
    fresh->device = device;
    fresh->kind = kind;
    context->next = fresh;
    return fresh;
}

/* We hear of no end for these. The runtime can also make a primary current before it retains it. */
static void retire_if_foreign(struct vp_context *context)
{
    vp_lock(&context->device->lock);
    if (context->kind == VP_CONTEXT_FOREIGN && atomic_exchange(&context->alive, false))
        vp_reuse_count_context(context, -1);
    vp_unlock(&context->device->lock);
}

struct vp_context *vp_context_add(CUdevice ordinal, enum vp_context_kind kind, CUcontext handle)
{
    struct vp_device *device = vp_device_use(ordinal);
    if (!device)
        return NULL;
    /* Handle values recur, even before the end of their last context is booked. */
    struct vp_context *namesake = handle ? find_record(handle) : NULL;
    if (namesake && (kind != VP_CONTEXT_PRIMARY || namesake != &device->primary)) {
        CUcontext same = handle;
        if (atomic_compare_exchange_strong(&namesake->handle, &same, NULL))
            retire_if_foreign(namesake);
    }

    vp_lock(&device->lock);
    struct vp_context *context = vacant_record(device, kind);
    if (context) {
        context->references++;
        bring_to_life(context);
        if (handle)
            context->handle = handle;
    }
    vp_unlock(&device->lock);
    if (!context)
        vp_reuse_disable_for_no_memory();
    return context;
}

static struct vp_context *add_foreign(CUcontext handle)
{
    CUcontext popped;
    CUdevice ordinal;
    if (vp_driver.cuCtxPushCurrent_v2(handle) != CUDA_SUCCESS)
        return NULL;
    CUresult result = vp_driver.cuCtxGetDevice(&ordinal);
    vp_driver.cuCtxPopCurrent_v2(&popped);
    return result == CUDA_SUCCESS ? vp_context_add(ordinal, VP_CONTEXT_FOREIGN, handle) : NULL;
}

/* A primary context keeps its handle through a reset, and the runtime may start it again unseen. */
static bool revive(struct vp_context *context)
{
    unsigned flags;
    int active = 0;
    struct vp_device *device = context->device;
    if (context->kind != VP_CONTEXT_PRIMARY || context->closing)
        return false;
    vp_driver.cuDevicePrimaryCtxGetState(device->facts.ordinal, &flags, &active);
    vp_lock(&device->lock);
    if (active)
        bring_to_life(context);
    vp_unlock(&device->lock);
    return active;
}

struct vp_context *vp_context_find(CUcontext handle)
{
    struct vp_context *context = handle ? find_record(handle) : NULL;
    return context && (context->alive || revive(context)) ? context : NULL;
}

VP_APART static struct vp_context *find_or_adopt(CUcontext handle)
{
    struct vp_context *context = vp_context_find(handle);
    if (context || !handle)
        return context;
    /* The handle of a context that we saw end can stay current on other threads. */
    return find_record(handle) ? NULL : add_foreign(handle);
}

struct vp_context *vp_context_find_green(CUgreenCtx green)
{
    VP_EACH_DEVICE (device, green ? VP_ALL_DEVICES : 0) {
        VP_EACH_CONTEXT (context, device) {
            if (context->alive && context->green == green)
                return context;
        }
    }
    return NULL;
}

struct vp_context *vp_context_current(void)
{
    CUcontext handle;
    if (vp_driver.cuCtxGetCurrent(&handle) != CUDA_SUCCESS || !handle)
        return NULL;
    return VP_LIKELY(last && last->handle == handle && last->alive) ? last : find_or_adopt(handle);
}

struct vp_context *vp_context_recent(void)
{
    return last;
}

struct vp_context *vp_context_of_stream(CUstream stream)
{
    CUcontext handle;
    CUgreenCtx green;
    if (!stream || stream == CU_STREAM_LEGACY || stream == CU_STREAM_PER_THREAD)
        return vp_context_current();
    if (vp_driver.cuStreamGetCtx(stream, &handle) == CUDA_SUCCESS)
        return find_or_adopt(handle);
    /* Some drivers answer for a green context's stream only this way. */
    if (vp_driver_has(VP_ID_cuStreamGetGreenCtx) && vp_driver_version >= VP_GREEN_DRIVER &&
        vp_driver.cuStreamGetGreenCtx(stream, &green) == CUDA_SUCCESS)
        return vp_context_find_green(green);
    return NULL;
}

struct vp_context *vp_context_root(struct vp_context *context)
{
    return context && context->kind == VP_CONTEXT_GREEN ? &context->device->primary : context;
}

bool vp_context_get(struct vp_context *context)
{
    context->pins++;
    if (!context->closing && context->alive && context->handle &&
        context->kind != VP_CONTEXT_GREEN && context->kind != VP_CONTEXT_FOREIGN)
        return true;
    context->pins--;
    return false;
}

void vp_context_put(struct vp_context *context)
{
    context->pins--;
}

bool vp_guard_enter(struct vp_context *context, struct vp_guard *guard)
{
    CUcontext current;
    CUcontext wanted = context->handle;
    *guard = (struct vp_guard){.mode = CU_STREAM_CAPTURE_MODE_RELAXED};
    if (vp_driver.cuCtxGetCurrent(&current) != CUDA_SUCCESS ||
        vp_driver.cuThreadExchangeStreamCaptureMode(&guard->mode) != CUDA_SUCCESS)
        return false;
    if (current == wanted)
        return true;
    guard->pushed = vp_driver.cuCtxPushCurrent_v2(wanted) == CUDA_SUCCESS;
    if (!guard->pushed)
        vp_guard_leave(guard);
    return guard->pushed;
}

void vp_guard_leave(struct vp_guard *guard)
{
    CUcontext popped;
    if (guard->pushed)
        vp_driver.cuCtxPopCurrent_v2(&popped);
    vp_driver.cuThreadExchangeStreamCaptureMode(&guard->mode);
}

CUstream vp_context_stream(struct vp_context *context, enum vp_side side)
{
    struct vp_lock *lock = &context->device->lock;
    vp_lock(lock);
    CUstream stream = context->side_streams[side];
    vp_unlock(lock);
    CUstream fresh;
    if (stream || vp_driver.cuStreamCreate(&fresh, CU_STREAM_NON_BLOCKING) != CUDA_SUCCESS)
        return stream;

    vp_lock(lock);
    if (!context->side_streams[side])
        context->side_streams[side] = fresh;
    stream = context->side_streams[side];
    vp_unlock(lock);
    if (stream != fresh)
        vp_driver.cuStreamDestroy_v2(fresh);
    return stream;
}
