#include "runtime/service/session.h"

#include "runtime/service/bypass.h"
#include "runtime/service/control.h"
#include "runtime/service/log.h"
#include "runtime/service/oom.h"
#include "runtime/service/oom_summary.h"
#include "runtime/service/sampler.h"
#include "stack/python.h"
#include "stats/log_file.h"

#include <stdlib.h>

static atomic_int exit_status = -1;
static atomic_bool awaits_status, finish_is_due;

static bool can_finish(void)
{
    return vp_used_devices && vp_process_is_original() && !vp_holds_table_lock();
}

/* Registered after the driver's own handlers, so it runs while the driver still works. */
static void begin_exit(void)
{
    if (can_finish())
        vp_sampler_stop();
}

/* It runs before our destructor, unless a library's constructor was the first to use a device. */
static void take_exit_status(int status, void *unused)
{
    (void)unused;
    exit_status = status & 0xff;
    awaits_status = false;
    if (finish_is_due)
        vp_session_finish();
}

void vp_session_start(struct vp_device *device)
{
    (void)device;
    vp_bypass_check_ucx();
    vp_bypass_report();
    const char *reason = vp_settings.trace == VP_TRACE_STACKS ? vp_python_start() : NULL;
    if (reason && vp_settings.verbosity != VP_QUIET)
        vp_say("stacks will lack Python's frames: %s", reason);
    awaits_status = on_exit(take_exit_status, NULL) == 0;
    bool can_stop = atexit(begin_exit) == 0;
    if (!can_stop)
        vp_reuse_disable_for_no_memory();
    if (!(can_stop && vp_sampler_start()) && vp_tracing)
        vp_trace_stop_ticking();
    vp_control_start();
}

void vp_session_close_context(struct vp_context *context)
{
    (void)context;
    if (vp_exiting)
        vp_session_finish();
}

void vp_session_finish(void)
{
    static atomic_flag has_begun = ATOMIC_FLAG_INIT;
    finish_is_due = true;
    if (awaits_status || !can_finish() || atomic_flag_test_and_set(&has_begun))
        return;
    vp_control_stop();
    int64_t end = vp_sampler_stop();
    vp_oom_finish(exit_status);
    vp_bypass_report();
    vp_log_finish(end, exit_status);
    if (vp_settings.verbosity != VP_QUIET)
        vp_oom_say_summary(vp_log_path(), exit_status);
}
