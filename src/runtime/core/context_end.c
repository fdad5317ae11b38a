#include "runtime/core/context_end.h"

#include "runtime/core/guard.h"

void vp_lifecycle_lock(struct vp_context *context)
{
    if (context) {
        vp_lock(&context->lifecycle);
        vp_memory_call_begin(context->device);
    }
}

void vp_lifecycle_unlock(struct vp_context *context)
{
    if (context) {
        vp_memory_call_end(context->device);
        vp_unlock(&context->lifecycle);
    }
}

static void close_context(struct vp_context *context)
{
    struct vp_device *device = context->device;
    vp_lock(&device->lock);
    context->closing = true;
    while (context->users)
        vp_wait(&device->changed, &device->lock);
    vp_unlock(&device->lock);
}

/* Step 4, for a context that is closed. It is open again afterwards, even if it has ended. */
static void reopen(struct vp_context *context, bool has_ended)
{
    struct vp_device *device = context->device;
    if (has_ended) {
        vp_lock(&device->lock);
        context->generation++;
        vp_unlock(&device->lock);
        VP_NOTIFY(vp_on_context_end, context);
    }
    vp_lock(&device->lock);
    if (has_ended)
        vp_context_remove(context);
    context->closing = false;
    vp_wake_all(&device->changed);
    vp_unlock(&device->lock);
}

struct vp_ending vp_ending_begin(struct vp_context *context, enum vp_ending_kind kind)
{
    /* Libraries often release the primary. Waiting for its users then would be a new wait. */
    if (!context || (kind == VP_END_REFERENCE && context->references-- > 1))
        return (struct vp_ending){context, kind, false};
    VP_NOTIFY(vp_on_context_closing, context);
    close_context(context);
    VP_NOTIFY(vp_on_context_closed, context);
    return (struct vp_ending){context, kind, true};
}

static bool has_ended(const struct vp_ending *ending)
{
    unsigned flags;
    int active = 1;
    const struct vp_context *context = ending->context;
    if (ending->kind == VP_END_OUTRIGHT)
        return true;
    if (context->kind != VP_CONTEXT_PRIMARY)
        return ending->is_closed;
    vp_driver.cuDevicePrimaryCtxGetState(context->device->facts.ordinal, &flags, &active);
    return !active;
}

void vp_ending_finish(struct vp_ending *ending, CUresult result)
{
    struct vp_context *context = ending->context;
    if (!context)
        return;
    bool is_over = result == CUDA_SUCCESS && has_ended(ending);
    bool drops_reference = ending->kind == VP_END_REFERENCE;
    if (result != CUDA_SUCCESS && drops_reference)
        context->references++;
    /* A reset ends the primary, but drops no reference to it. */
    if (context->references < 0 ||
        (is_over && (drops_reference || context->kind != VP_CONTEXT_PRIMARY)))
        context->references = 0;
    if (is_over && !ending->is_closed)
        close_context(context);
    if (is_over || ending->is_closed)
        reopen(context, is_over);
}

void vp_context_catch_up(struct vp_context *context)
{
    if (context->kind != VP_CONTEXT_PRIMARY || !vp_context_is_stale(context))
        return;
    vp_lifecycle_lock(context);
    if (vp_context_is_stale(context)) {
        vp_reuse_disable("a context was reset out of our sight");
        close_context(context);
        reopen(context, true);
    }
    vp_lifecycle_unlock(context);
    vp_context_find(context->handle);
}
