#include "runtime/sync/quiesce.h"

#include "runtime/core/errors.h"
#include "runtime/sync/call_gate.h"
#include "runtime/sync/capture.h"
#include "runtime/sync/idle.h"

#define FIRST_HOLD (250 * VP_MS)
#define BREATHER (20 * VP_MS)
#define POLL (200 * VP_US)

static bool waits_on(int64_t deadline, const atomic_bool *is_cancelled)
{
    if (*is_cancelled || vp_clock_now() >= deadline)
        return false;
    vp_clock_sleep(POLL);
    return true;
}

/* It also covers work that came by a call that we do not hook. */
static CUresult synchronize(struct vp_context *context)
{
    struct vp_guard guard;
    CUresult result = CUDA_SUCCESS;
    if (!vp_context_get(context))
        return result;
    uint64_t mark = vp_activity_mark(context);
    if (vp_guard_enter(context, &guard)) {
        result = vp_note_result(vp_driver.cuCtxSynchronize());
        vp_guard_leave(&guard);
        vp_activity_drained(context, result == CUDA_SUCCESS ? mark : 0);
    }
    vp_context_put(context);
    return result;
}

/* Inside the capture gate. Before driver 12.5 the only way to know is to wait without a bound. */
static enum vp_quiet drain(uint64_t devices, int64_t deadline, const atomic_bool *is_cancelled)
{
    while (vp_driver_can_fence() && !vp_saw_sticky_error() && !vp_devices_are_idle(devices)) {
        if (!waits_on(deadline, is_cancelled))
            return VP_QUIET_BUSY;
    }
    VP_EACH_DEVICE (device, devices) {
        VP_EACH_CONTEXT (context, device) {
            if (synchronize(context) != CUDA_SUCCESS)
                return VP_QUIET_BROKEN;
        }
    }
    return vp_devices_are_idle(devices) ? VP_QUIET_REACHED : VP_QUIET_BUSY;
}

static enum vp_quiet attempt(int64_t deadline, const atomic_bool *is_cancelled)
{
    vp_call_gate_close_until(deadline);
    while (!vp_call_gate_is_empty()) {
        if (!waits_on(deadline, is_cancelled))
            return VP_QUIET_BUSY;
    }
    uint64_t devices = vp_used_devices;
    if (!vp_capture_gate_enter(devices))
        return VP_QUIET_CAPTURING;
    enum vp_quiet quiet = drain(devices, deadline, is_cancelled);
    vp_capture_gate_leave(devices);
    return quiet == VP_QUIET_REACHED && !vp_call_gate_lock() ? VP_QUIET_BUSY : quiet;
}

enum vp_quiet vp_quiesce(int64_t timeout_ns, const atomic_bool *is_cancelled)
{
    int64_t deadline = vp_clock_now() + timeout_ns;
    /* A collective that is half launched ends only if the program gets to go on. */
    for (int64_t hold = FIRST_HOLD;; hold *= 2) {
        int64_t until = vp_clock_now() + hold;
        enum vp_quiet quiet = attempt(until < deadline ? until : deadline, is_cancelled);
        if (quiet != VP_QUIET_REACHED)
            vp_call_gate_open();
        if (quiet != VP_QUIET_BUSY || *is_cancelled || vp_clock_now() + BREATHER >= deadline)
            return quiet;
        vp_clock_sleep(BREATHER);
        hold = hold < timeout_ns ? hold : hold / 2;
    }
}
