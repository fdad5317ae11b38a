#include "runtime/sync/fence.h"

#include "runtime/core/guard.h"
#include "runtime/core/peers.h"
#include "runtime/sync/capture.h"
#include "runtime/sync/events.h"
#include "runtime/sync/idle.h"

/* One context's part of a fence. */
struct part {
    struct vp_context *context;
    CUevent event; /* NULL on a driver without context events */
    uint64_t mark;
};

/* The contexts besides the owner. We are one of the users of each. */
struct others {
    int count;
    struct part of[VP_MOST_DEVICES];
};

typedef CUresult step_fn(struct part *part);

static CUresult record(struct part *part)
{
    part->mark = vp_submissions_mark(part->context);
    if (!vp_driver_has_context_events())
        return CUDA_SUCCESS;
    if (!part->event && !(part->event = vp_event_take(part->context)))
        return CUDA_ERROR_UNKNOWN;
    return vp_driver.cuCtxRecordEvent(part->context->handle, part->event);
}

static CUresult wait_on_host(struct part *part)
{
    CUresult result = vp_driver_has_context_events() ? vp_driver.cuEventSynchronize(part->event)
                                                     : vp_driver.cuCtxSynchronize();
    if (result == CUDA_SUCCESS)
        vp_submissions_drained(part->context, part->mark);
    return result;
}

/* For the result of a call in the owner. */
static bool succeeded(struct vp_fence *fence, CUresult result)
{
    if (vp_note_result(result) != CUDA_SUCCESS && vp_result_is_sticky(result))
        fence->sticky_error = result;
    return result == CUDA_SUCCESS;
}

static bool add(struct others *others, struct vp_context *context)
{
    if (others->count == VP_MOST_DEVICES || !vp_context_get(context))
        return false;
    others->of[others->count++] = (struct part){.context = context};
    return true;
}

VP_APART static bool find_others(const struct vp_fence *fence, uint64_t devices,
                                 struct others *others)
{
    const struct vp_device *own = fence->context->device;
    uint64_t direct = vp_peers_direct(own) & devices;
    if (!fence->is_wide && !vp_devices_are_idle(devices & ~direct & ~own->bit, VP_BRIEF_PROBE))
        return false;
    VP_EACH_DEVICE (device, fence->is_wide ? devices : direct) {
        int count = 0;
        VP_EACH_CONTEXT (context, device) {
            if (context == fence->context || !context->alive || context->kind == VP_CONTEXT_GREEN)
                continue;
            /* We do not know which of several has the access, and may wait for no other. */
            if ((!add(others, context) || count++) && !fence->is_wide)
                return false;
        }
    }
    return true;
}

static bool for_others(struct others *others, step_fn *step)
{
    for (struct part *part = others->of; part < others->of + others->count; part++) {
        struct vp_guard guard;
        if (!vp_guard_enter(part->context, &guard))
            return false;
        CUresult result = vp_note_result(step(part));
        vp_guard_leave(&guard);
        if (result != CUDA_SUCCESS)
            return false;
    }
    return true;
}

static void drop_others(struct others *others)
{
    for (struct part *part = others->of; part < others->of + others->count; part++) {
        vp_event_put(part->context, part->event);
        vp_context_put(part->context);
    }
}

/* Queues the clear, if there is one, and then the fence's event. */
static bool queue_end(struct vp_fence *fence, CUstream stream)
{
    if (!fence->event && !(fence->event = vp_event_take(fence->context)))
        return false;
    return (!fence->clear_bytes ||
            succeeded(fence, vp_driver.cuMemsetD8Async(fence->clear_base, 0, fence->clear_bytes,
                                                       stream))) &&
           succeeded(fence, vp_driver.cuEventRecord(fence->event, stream));
}

VP_APART static bool queue_behind(struct vp_fence *fence, const struct others *others)
{
    CUstream stream = fence->context->streams[VP_STREAM_FENCED];
    for (const struct part *part = others->of; part < others->of + others->count; part++) {
        if (!succeeded(fence, vp_driver.cuStreamWaitEvent(stream, part->event, 0)))
            return false;
    }
    return succeeded(fence, vp_driver.cuStreamWaitEvent(stream, fence->event, 0)) &&
           queue_end(fence, stream);
}

VP_APART static bool clear_now(struct vp_fence *fence)
{
    return queue_end(fence, fence->context->streams[VP_STREAM_FREE_RUNNING]) &&
           succeeded(fence, vp_driver.cuEventSynchronize(fence->event));
}

/* Inside a guard. It records an event in each context. Then either our fenced stream waits for
 * them and clears the block, or the host waits for them and clears it afterwards. */
static bool run(struct vp_fence *fence, bool host_waits)
{
    const struct vp_device *device = fence->context->device;
    uint64_t devices = device->bit | vp_peers_all(device);
    if (!vp_capture_gate_enter(devices))
        return false;
    struct part own = {.context = fence->context, .event = fence->event};
    struct others others;
    others.count = 0;
    bool has_others = devices != device->bit || fence->is_wide;
    bool going = (!has_others || find_others(fence, devices, &others)) &&
                 succeeded(fence, record(&own)) && for_others(&others, record);
    fence->event = own.event;
    fence->was_placed = going;

    /* Waiting for an event harms no capture. Synchronizing a context does. */
    bool has_events = vp_driver_has_context_events();
    if (has_events)
        vp_capture_gate_leave(devices);
    bool stream_waits = !host_waits || (fence->clear_bytes && has_events && !others.count);
    going =
        going && (stream_waits ? queue_behind(fence, &others) : for_others(&others, wait_on_host));
    drop_others(&others);
    going = going && (!host_waits || succeeded(fence, wait_on_host(&own)));
    if (!has_events)
        vp_capture_gate_leave(devices);
    return going && (stream_waits || !fence->clear_bytes || clear_now(fence));
}

static bool run_guarded(struct vp_fence *fence, bool host_waits)
{
    /* Recording a spare event and waiting for it need no current context. */
    bool needs_context =
        !host_waits || !fence->event || fence->clear_bytes || !vp_driver_has_context_events();
    struct vp_guard guard;
    if (!vp_guard_enter(needs_context ? fence->context : NULL, &guard))
        return false;
    bool is_done = run(fence, host_waits);
    vp_guard_leave(&guard);
    return is_done;
}

bool vp_fence_wait(struct vp_fence *fence)
{
    return run_guarded(fence, true);
}

bool vp_fence_queue(struct vp_fence *fence)
{
    return vp_driver_has_context_events() && run_guarded(fence, false);
}

bool vp_fence_queue_in(struct vp_fence *fence, CUstream stream)
{
    struct vp_guard guard;
    if (!vp_guard_enter(fence->context, &guard))
        return false;
    vp_submission_begin(fence->context);
    bool is_queued = queue_end(fence, stream);
    vp_submission_end(fence->context);
    vp_guard_leave(&guard);
    return is_queued;
}
