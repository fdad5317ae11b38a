#include "runtime/sync/idle.h"

#include "runtime/core/errors.h"
#include "runtime/core/peers.h"
#include "runtime/sync/capture.h"
#include "runtime/work/launch.h"

/* An event on an idle device completes within microseconds. A slower one is read next time. */
#define PROBE_TIMEOUT (50 * VP_US)

void vp_activity_begin(struct vp_context *context)
{
    /* Counted first: a holder either sees this call and gives up, or is seen here. */
    context->activity.begun++;
    while (context->device->holds)
        vp_pause();
}

void vp_activity_end(struct vp_context *context)
{
    context->activity.returned++;
}

uint64_t vp_activity_mark(const struct vp_context *context)
{
    /* A fence may or may not cover a call that has not returned, so it then proves nothing. */
    uint64_t returned = context->activity.returned + context->activity.launched;
    return returned == context->activity.begun ? returned : 0;
}

void vp_activity_drained(struct vp_context *context, uint64_t mark)
{
    uint_fast64_t seen = context->activity.drained;
    while (seen < mark && !atomic_compare_exchange_weak(&context->activity.drained, &seen, mark))
        ;
}

bool vp_driver_can_fence(void)
{
    return vp_driver_version >= VP_FENCE_DRIVER && vp_driver_has(VP_ID_cuCtxRecordEvent);
}

CUresult vp_event_poll(CUevent event, int64_t timeout_ns)
{
    int64_t deadline = vp_clock_now() + timeout_ns;
    for (;;) {
        bool is_last = vp_clock_now() >= deadline;
        CUresult result = vp_note_result(vp_driver.cuEventQuery(event));
        if (result != CUDA_ERROR_NOT_READY || is_last)
            return result;
    }
}

static bool is_drained(const struct vp_context *context)
{
    uint64_t drained = context->activity.drained;
    return drained >= context->activity.begun;
}

static void read_probe(struct vp_context *context, int64_t timeout_ns)
{
    struct vp_activity *activity = &context->activity;
    if (activity->probe_mark > activity->drained &&
        vp_event_poll(activity->probe, timeout_ns) == CUDA_SUCCESS)
        vp_activity_drained(context, activity->probe_mark);
}

static void probe(struct vp_context *context)
{
    struct vp_activity *activity = &context->activity;
    uint64_t mark = vp_activity_mark(context);
    if (mark == activity->probe_mark || !mark) {
        read_probe(context, 0);
        return;
    }
    if (!activity->probe &&
        vp_driver.cuEventCreate(&activity->probe, CU_EVENT_DISABLE_TIMING) != CUDA_SUCCESS) {
        activity->probe = NULL;
        return;
    }
    CUresult result = vp_note_result(vp_driver.cuCtxRecordEvent(context->handle, activity->probe));
    activity->probe_mark = result == CUDA_SUCCESS ? mark : 0;
    read_probe(context, PROBE_TIMEOUT);
}

static bool is_idle(struct vp_context *context)
{
    struct vp_guard guard;
    if (is_drained(context))
        return true;
    if (!vp_driver_can_fence() || !vp_context_get(context))
        return false;
    if (!atomic_exchange(&context->activity.probing, true)) {
        if (vp_guard_enter(context, &guard)) {
            probe(context);
            vp_guard_leave(&guard);
        }
        context->activity.probing = false;
    }
    vp_context_put(context);
    return is_drained(context);
}

static bool all_contexts(uint64_t devices, bool may_probe)
{
    VP_EACH_DEVICE (device, devices) {
        VP_EACH_CONTEXT (context, device) {
            if (context->alive && !(may_probe ? is_idle(context) : is_drained(context)))
                return false;
        }
    }
    return true;
}

bool vp_devices_are_idle(uint64_t devices)
{
    return all_contexts(devices, true);
}

static uint64_t hold(const struct vp_device *device, bool may_probe)
{
    uint64_t devices = device->bit | vp_peers_direct(device) | vp_peers_indirect(device);
    if (vp_exiting || !vp_capture_gate_enter(devices))
        return 0;
    if (!all_contexts(devices, may_probe)) {
        vp_capture_gate_leave(devices);
        return 0;
    }
    vp_launch_detours++;
    VP_EACH_DEVICE (member, devices)
        member->holds++;
    if (all_contexts(devices, false))
        return devices;
    vp_idle_release(devices);
    return 0;
}

uint64_t vp_idle_hold(const struct vp_device *device)
{
    return hold(device, true);
}

uint64_t vp_idle_hold_if_known(const struct vp_device *device)
{
    return hold(device, false);
}

void vp_idle_release(uint64_t held)
{
    VP_EACH_DEVICE (device, held)
        device->holds--;
    if (held)
        vp_launch_detours--;
    vp_capture_gate_leave(held);
}
