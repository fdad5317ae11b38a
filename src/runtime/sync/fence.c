#include "runtime/sync/fence.h"

#include "runtime/core/errors.h"
#include "runtime/core/peers.h"
#include "runtime/sync/capture.h"
#include "runtime/sync/idle.h"

struct fence {
    struct vp_context *context; /* pinned */
    uint64_t mark;
    CUevent event;
};

/* The owner's is the first. */
struct fences {
    int count;
    struct fence of[VP_MOST_DEVICES];
};

typedef CUresult step_fn(struct fence *fence);

static bool add(struct fences *fences, struct vp_context *context)
{
    if (fences->count == VP_MOST_DEVICES || !vp_context_get(context))
        return false;
    fences->of[fences->count++] = (struct fence){context, vp_activity_mark(context), NULL};
    return true;
}

static bool add_accessors(struct fences *fences, uint64_t accessors)
{
    VP_EACH_DEVICE (device, accessors) {
        struct vp_context *only = NULL;
        VP_EACH_CONTEXT (context, device) {
            if (!context->alive || context->kind == VP_CONTEXT_GREEN)
                continue;
            /* We do not know which of several has the access, and may wait for no other. */
            if (only)
                return false;
            only = context;
        }
        if (only && !add(fences, only))
            return false;
    }
    return true;
}

static void add_all_others(struct fences *fences, uint64_t devices)
{
    VP_EACH_DEVICE (device, devices) {
        VP_EACH_CONTEXT (context, device) {
            if (context != fences->of[0].context)
                add(fences, context);
        }
    }
}

CUresult vp_fence_take_event(struct vp_context *context, CUevent *event)
{
    vp_lock(&context->device->lock);
    *event =
        context->spare_fence_count ? context->spare_fences[--context->spare_fence_count] : NULL;
    vp_unlock(&context->device->lock);
    if (*event)
        return CUDA_SUCCESS;

    /* Spin or sleep, as the program chose for the context. */
    unsigned scheduling = 0;
    vp_driver.cuCtxGetFlags(&scheduling);
    bool sleeps = (scheduling & CU_CTX_SCHED_MASK) == CU_CTX_SCHED_BLOCKING_SYNC;
    CUresult result = vp_driver.cuEventCreate(event, CU_EVENT_DISABLE_TIMING |
                                                         (sleeps ? CU_EVENT_BLOCKING_SYNC : 0));
    if (result != CUDA_SUCCESS)
        *event = NULL;
    return result;
}

void vp_fence_give_event(struct vp_context *context, CUevent event)
{
    vp_lock(&context->device->lock);
    bool kept = event && context->spare_fence_count < VP_SPARE_FENCES;
    if (kept)
        context->spare_fences[context->spare_fence_count++] = event;
    vp_unlock(&context->device->lock);
    if (event && !kept)
        vp_driver.cuEventDestroy_v2(event);
}

static void finish(struct fence *fence)
{
    vp_fence_give_event(fence->context, fence->event);
    vp_context_put(fence->context);
}

static CUresult record(struct fence *fence)
{
    CUresult result = vp_fence_take_event(fence->context, &fence->event);
    return result ? result : vp_driver.cuCtxRecordEvent(fence->context->handle, fence->event);
}

static CUresult wait_out(struct fence *fence)
{
    CUresult result =
        fence->event ? vp_driver.cuEventSynchronize(fence->event) : vp_driver.cuCtxSynchronize();
    if (result == CUDA_SUCCESS)
        vp_activity_drained(fence->context, fence->mark);
    return result;
}

static bool take_step(struct fences *fences, int index, step_fn *step,
                      struct vp_fence_outcome *outcome)
{
    struct vp_guard guard;
    if (!vp_guard_enter(fences->of[index].context, &guard))
        return false;
    CUresult result = vp_note_result(step(&fences->of[index]));
    vp_guard_leave(&guard);
    if (index == 0 && vp_result_is_sticky(result))
        outcome->sticky = result;
    return result == CUDA_SUCCESS;
}

/* With no stream, the host waits. */
static struct vp_fence_outcome fence_for(struct vp_context *owner, CUstream stream, bool widely)
{
    struct vp_fence_outcome outcome = {0};
    uint64_t accessors = vp_peers_direct(owner->device);
    uint64_t neighbours = vp_peers_indirect(owner->device) & ~accessors;
    uint64_t gated = owner->device->bit | accessors | neighbours;
    if (!vp_capture_gate_enter(gated))
        return outcome;

    struct fences fences;
    fences.count = 0;
    bool by_event = vp_driver_can_fence();
    bool going = (widely || vp_devices_are_idle(neighbours)) && add(&fences, owner) &&
                 (widely || add_accessors(&fences, accessors));
    if (going && widely)
        add_all_others(&fences, gated);
    for (int index = 0; going && by_event && index < fences.count; index++)
        going = take_step(&fences, index, record, &outcome);
    outcome.waited = going;

    /* Waiting for an event harms no capture. Synchronizing a context does. */
    if (by_event)
        vp_capture_gate_leave(gated);
    /* The owner is last, so that an idle peer is soon free to end. */
    for (int index = fences.count - 1; index >= 0; index--) {
        CUevent event = fences.of[index].event;
        if (going && stream)
            going = !vp_note_result(vp_driver.cuStreamWaitEvent(stream, event, 0));
        else if (going)
            going = take_step(&fences, index, wait_out, &outcome);
        finish(&fences.of[index]);
    }
    if (!by_event)
        vp_capture_gate_leave(gated);
    outcome.complete = going;
    return outcome;
}

struct vp_fence_outcome vp_fence(struct vp_context *owner)
{
    return fence_for(owner, NULL, false);
}

struct vp_fence_outcome vp_fence_widely(struct vp_context *owner)
{
    return fence_for(owner, NULL, true);
}

struct vp_fence_outcome vp_fence_stream(struct vp_context *owner, CUstream stream, bool widely)
{
    return fence_for(owner, stream, widely);
}
