#include "runtime/sync/idle.h"

#include "runtime/core/guard.h"
#include "runtime/core/peers.h"
#include "runtime/sync/call_gate.h"
#include "runtime/sync/capture.h"
#include "runtime/sync/events.h"

static struct VP_OWN_CACHE_LINE submissions {
    atomic_uint_fast64_t begun, returned;
    atomic_uint_fast64_t drained; /* the work of this many has ended */
} submissions_of[VP_MOST_CONTEXTS];

static atomic_int pauses[VP_MOST_DEVICES];

static bool are_counted(void)
{
    return vp_call_gate_is_used() || vp_settings.retain_bytes ||
           vp_settings.free_mode == VP_FREE_DEFERRED;
}

VP_RARE static void await_pauses(struct vp_device *device)
{
    vp_lock(&device->lock);
    while (pauses[device->facts.ordinal])
        vp_wait(&device->changed, &device->lock);
    vp_unlock(&device->lock);
}

void vp_submission_begin(struct vp_context *context)
{
    if (!are_counted())
        return;
    submissions_of[context->index].begun++;
    if (pauses[context->device->facts.ordinal])
        await_pauses(context->device);
}

void vp_submission_end(struct vp_context *context)
{
    if (are_counted())
        submissions_of[context->index].returned++;
}

uint64_t vp_submissions_mark(const struct vp_context *context)
{
    /* A fence may or may not cover a call that has not returned, so it then proves nothing. */
    uint64_t returned = submissions_of[context->index].returned;
    return returned == submissions_of[context->index].begun ? returned : 0;
}

void vp_submissions_drained(struct vp_context *context, uint64_t mark)
{
    atomic_uint_fast64_t *drained = &submissions_of[context->index].drained;
    for (uint_fast64_t seen = *drained; seen < mark;) {
        if (atomic_compare_exchange_weak(drained, &seen, mark))
            break;
    }
}

static bool is_drained(const struct vp_context *context)
{
    uint64_t drained = submissions_of[context->index].drained;
    return context->kind == VP_CONTEXT_GREEN || !context->alive ||
           (are_counted() && drained >= submissions_of[context->index].begun);
}

static bool probe(struct vp_context *context, int64_t timeout_ns)
{
    struct vp_guard guard;
    if (!vp_driver_has_context_events() || !vp_context_enter(context, &guard))
        return false;
    uint64_t mark = vp_submissions_mark(context);
    CUevent event = vp_event_take(context);
    bool is_idle = event && !vp_note_result(vp_driver.cuCtxRecordEvent(context->handle, event)) &&
                   !vp_event_poll(event, timeout_ns);
    if (is_idle)
        vp_submissions_drained(context, mark);
    vp_event_put(context, event);
    vp_context_leave(context, &guard);
    return is_idle;
}

/* With no time for a probe, they must be drained. */
bool vp_devices_are_idle(uint64_t devices, int64_t probe_ns)
{
    VP_EACH_DEVICE (device, devices) {
        VP_EACH_CONTEXT (context, device) {
            if (!is_drained(context) && !(probe_ns && probe(context, probe_ns)))
                return false;
        }
    }
    return true;
}

VP_APART uint64_t vp_pause_begin(const struct vp_device *device, int64_t probe_ns)
{
    uint64_t devices = device->bit | vp_peers_all(device);
    if (vp_exiting || !vp_capture_gate_enter(devices))
        return 0;
    if (!vp_devices_are_idle(devices, probe_ns)) {
        vp_capture_gate_leave(devices);
        return 0;
    }
    VP_EACH_DEVICE (member, devices)
        pauses[member->facts.ordinal]++;
    if (vp_devices_are_idle(devices, 0))
        return devices;
    vp_pause_end(devices);
    return 0;
}

VP_APART void vp_pause_end(uint64_t paused)
{
    VP_EACH_DEVICE (device, paused) {
        vp_lock(&device->lock);
        pauses[device->facts.ordinal]--;
        vp_wake_all(&device->changed);
        vp_unlock(&device->lock);
    }
    vp_capture_gate_leave(paused);
}

void vp_submissions_end_context(struct vp_context *context)
{
    vp_submissions_drained(context, submissions_of[context->index].begun);
}
