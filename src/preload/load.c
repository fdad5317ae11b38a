#include "preload/load.h"

#include "driver/loader.h"
#include "runtime/service/bypass.h"
#include "stack/room.h"

#include <errno.h>

static void prepare(void *in_other_namespace)
{
    vp_bypass_prepare(*(bool *)in_other_namespace);
}

static void run(void (*step)(void *), void *argument)
{
    int saved_errno = errno;
    vp_with_room(step, argument);
    errno = saved_errno;
}

VP_EARLY void vp_check_last_load(void *handle)
{
    if (vp_bypass_check_is_due())
        run(vp_bypass_check, handle);
}

VP_EARLY static void note_load(const char *path, int flags, bool in_other_namespace)
{
    /* Our own lookups of what is loaded already come through here too. */
    if (!path || flags & RTLD_NOLOAD)
        return;
    vp_check_last_load(NULL);
    if (flags & RTLD_DEEPBIND || in_other_namespace)
        run(prepare, &in_other_namespace);
}

VP_EARLY static void *next(void **found, const char *name)
{
    if (!__atomic_load_n(found, __ATOMIC_RELAXED))
        __atomic_store_n(found, vp_loader_dlsym()(RTLD_NEXT, name), __ATOMIC_RELAXED);
    return __atomic_load_n(found, __ATOMIC_RELAXED);
}

VP_EARLY __attribute__((used)) void *vp_route_dlopen(const char *path, int flags)
{
    static void *found;
    note_load(path, flags, false);
    return next(&found, "dlopen");
}

VP_EARLY __attribute__((used)) void *vp_route_dlmopen(Lmid_t namespace_id, const char *path,
                                                      int flags)
{
    static void *found;
    note_load(path, flags, namespace_id != LM_ID_BASE);
    return next(&found, "dlmopen");
}
