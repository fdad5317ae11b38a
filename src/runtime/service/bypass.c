#include "runtime/service/bypass.h"

#include "driver/loader.h"
#include "runtime/alloc/reclaim.h"
#include "runtime/service/log.h"

#include <dlfcn.h>

/* Any code that can reach the driver names its file: as a dependency, or for a dlopen. */
#define DRIVER_FILE "libcuda.so"
#define DRIVER_OR_RUNTIME "libcuda"

/* The objects from this index on were loaded by a call that we have yet to check. 0 for none. */
static VP_THREAD_LOCAL size_t first_unchecked;
static VP_THREAD_LOCAL bool awaits_namespace;

/* For threads that never call the loader again. */
static atomic_int unchecked_calls;
static atomic_size_t first_unchecked_anywhere;

static atomic_bool reaches_driver;

/* No device can be proved idle after this, so the vmm pool unmaps even if that waits. Inside a hook
 * the driver or a library below us is loading, and may not be entered again. */
static void release_idle_memory(void)
{
    bool may_call = vp_hook_depth++ == 0 && vp_process_page->is_watched && !vp_exiting;
    VP_EACH_DEVICE (device, may_call ? VP_ALL_DEVICES : 0) {
        vp_reclaim(device, (struct vp_demand){VP_IDLE_OURS, .bytes = VP_ALL_BYTES});
        vp_reclaim(device, (struct vp_demand){VP_IDLE_POOL, VP_ALL_BYTES, .may_wait = true});
        vp_reclaim_await(device);
    }
    vp_hook_depth--;
}

void vp_bypass_prepare(bool in_other_namespace)
{
    if (!vp_process_enabled())
        return;
    vp_reuse_disable(
        "a library was opened with RTLD_DEEPBIND or dlmopen, and can bypass our hooks");
    release_idle_memory();
    vp_hooks_may_be_bypassed = true;
    awaits_namespace |= in_other_namespace;
    if (in_other_namespace)
        return;
    first_unchecked = vp_loader_object_count();
    if (unchecked_calls++ == 0)
        first_unchecked_anywhere = first_unchecked;
}

VP_EARLY bool vp_bypass_check_is_due(void)
{
    return vp_hooks_may_be_bypassed && (first_unchecked || awaits_namespace);
}

static void report(void)
{
    static atomic_flag has_reported = ATOMIC_FLAG_INIT;
    if (!reaches_driver || !vp_used_devices || !vp_process_page->is_watched ||
        atomic_flag_test_and_set(&has_reported))
        return;
    vp_log_note_missed_calls();
    vp_say("warning: a library that can reach the driver was opened with RTLD_DEEPBIND or dlmopen; "
           "we do not see its CUDA calls, so the figures are incomplete");
}

void vp_bypass_check(void *handle)
{
    if (first_unchecked) {
        if (vp_loader_objects_mention(first_unchecked, DRIVER_FILE))
            reaches_driver = true;
        first_unchecked = 0;
        unchecked_calls--;
    }
    if (awaits_namespace && handle && vp_loader_other_namespace_has(handle, DRIVER_OR_RUNTIME))
        reaches_driver = true;
    awaits_namespace &= !reaches_driver;
    report();
}

void vp_bypass_report(void)
{
    if (unchecked_calls && !reaches_driver &&
        vp_loader_objects_mention(first_unchecked_anywhere, DRIVER_FILE))
        reaches_driver = true;
    report();
}

void vp_bypass_check_ucx(void)
{
    static atomic_ullong checked;
    unsigned long long generation = vp_loader_generation();
    if (atomic_exchange(&checked, generation) != generation && vp_loader_find("libucm.so", NULL))
        vp_reuse_disable("UCX (libucm) is loaded, and must see every free");
}
