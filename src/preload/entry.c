/* The ways into the library that are not the driver's memory or work: load, cuInit and exit. */
#include "driver/loader.h"
#include "preload/hook.h"
#include "runtime/service/session.h"

#include <unistd.h>

static int loaded_in; /* a PID */
static atomic_bool saw_init;

struct vp_call vp_hook_enter_slowly(enum vp_function_id id)
{
    if (!vp_driver_bind())
        return (struct vp_call){vp_driver_displaced(id), false};
    /* A library below us is calling what it takes for the driver. */
    if (vp_hook_depth > 1)
        return (struct vp_call){vp_driver.by_id[id], false};
    return (struct vp_call){vp_next.by_id[id], vp_process_watch()};
}

/* Unwatched calls count too: a shim loads the driver only inside this one. */
VP_APART static CUresult init(unsigned flags)
{
    struct vp_call call = vp_hook_enter(VP_ID_cuInit);
    saw_init = true;
    CUresult result = ((vp_cuInit_fn *)call.real)(flags);
    if (result == CUDA_SUCCESS)
        vp_process_note_driver_started();
    return vp_hook_leave(call, result);
}

VP_EXPORT(cuInit)
VP_WITH_ROOM(CUresult, vp_hook_cuInit, init, (unsigned, flags))

__attribute__((constructor)) static void on_load(void)
{
    loaded_in = getpid();
    vp_message_note_stderr();
}

static bool was_bypassed(void)
{
    int count;
    if (saw_init || vp_process_saw_driver_start() || loaded_in != getpid() ||
        !vp_loader_find("libcuda.so", NULL) || !vp_driver_bind())
        return false;
    CUresult result = vp_driver.cuDeviceGetCount(&count);
    return (result == CUDA_SUCCESS || result == CUDA_ERROR_DEINITIALIZED) && vp_process_enabled();
}

VP_APART static void finish(void *unused VP_UNUSED)
{
    vp_session_finish();
    if (was_bypassed())
        vp_say("warning: the program used the driver, but we saw no CUDA calls; a library opened "
               "with RTLD_DEEPBIND can bypass the preload");
}

__attribute__((destructor)) static void on_unload(void)
{
    vp_with_room(finish, NULL);
}
