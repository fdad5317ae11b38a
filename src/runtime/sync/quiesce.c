#include "runtime/sync/quiesce.h"

#include "runtime/core/guard.h"
#include "runtime/sync/call_gate.h"
#include "runtime/sync/capture.h"
#include "runtime/sync/events.h"
#include "runtime/sync/idle.h"

#define FIRST_ATTEMPT (250 * VP_MS)
#define TIME_BETWEEN_ATTEMPTS (20 * VP_MS)

/* It also covers work that came by a call that we do not hook. */
static CUresult synchronize(struct vp_context *context)
{
    struct vp_guard guard;
    if (!vp_context_enter(context, &guard))
        return CUDA_SUCCESS;
    uint64_t mark = vp_submissions_mark(context);
    CUresult result = vp_note_result(vp_driver.cuCtxSynchronize());
    vp_submissions_drained(context, result == CUDA_SUCCESS ? mark : 0);
    vp_context_leave(context, &guard);
    return result;
}

/* Inside the capture gate. Before driver 12.5 the only way to know is to wait without a bound. */
static enum vp_quiet drain(uint64_t devices, int64_t deadline)
{
    while (vp_driver_has_context_events() && !vp_saw_sticky_error() &&
           !vp_devices_are_idle(devices, VP_LONG_PROBE)) {
        if (vp_call_gate_is_cancelled() || vp_clock_now() >= deadline)
            return VP_QUIET_BUSY;
        vp_clock_sleep(VP_MS); /* a probe that cannot be placed fails at once */
    }
    VP_EACH_DEVICE (device, devices) {
        VP_EACH_CONTEXT (context, device) {
            if (synchronize(context) != CUDA_SUCCESS)
                return VP_QUIET_BROKEN;
        }
    }
    return vp_devices_are_idle(devices, 0) ? VP_QUIET_REACHED : VP_QUIET_BUSY;
}

static enum vp_quiet attempt(int64_t deadline)
{
    if (!vp_call_gate_close_until(deadline))
        return VP_QUIET_BUSY;
    uint64_t devices = vp_used_devices;
    if (!vp_capture_gate_enter(devices))
        return VP_QUIET_CAPTURING;
    enum vp_quiet quiet = drain(devices, deadline);
    vp_capture_gate_leave(devices);
    return quiet == VP_QUIET_REACHED && !vp_call_gate_keep_closed() ? VP_QUIET_BUSY : quiet;
}

/* A collective that is half launched ends only if the program gets to go on. So the gate opens
 * between attempts, and each one lasts twice as long as the last. */
enum vp_quiet vp_quiesce(int64_t timeout_ns)
{
    int64_t deadline = vp_clock_now() + timeout_ns;
    for (int64_t length = FIRST_ATTEMPT;; length *= length < timeout_ns ? 2 : 1) {
        int64_t until = vp_clock_now() + length;
        enum vp_quiet quiet = attempt(until < deadline ? until : deadline);
        if (quiet != VP_QUIET_REACHED)
            vp_call_gate_open();
        if (quiet != VP_QUIET_BUSY || vp_call_gate_is_cancelled() ||
            vp_clock_now() + TIME_BETWEEN_ATTEMPTS >= deadline)
            return quiet;
        vp_clock_sleep(TIME_BETWEEN_ATTEMPTS);
    }
}
