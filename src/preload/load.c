#include "preload/load.h"

#include "runtime/service/bypass.h"
#include "stack/room.h"

#include <errno.h>
#include <string.h>

/* These stubs do not go by way of the next interposer, which may be the one that asked for them. */
void glibcs_dlopen(void);
void glibcs_dlmopen(void);
void glibcs_dlsym(void);
static void *_Atomic dlopen_in_glibc, *_Atomic dlmopen_in_glibc;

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

__attribute__((used)) void *vp_route_glibcs_dlopen(const char *path, int flags)
{
    note_load(path, flags, false);
    return dlopen_in_glibc;
}

__attribute__((used)) void *vp_route_glibcs_dlmopen(Lmid_t namespace_id, const char *path,
                                                    int flags)
{
    note_load(path, flags, namespace_id != LM_ID_BASE);
    return dlmopen_in_glibc;
}

void *vp_load_hook_for(vp_dlsym_fn *real, void *handle, const char *name)
{
    if (strcmp(name, "dlsym") == 0)
        return real(handle, name) == vp_loader_dlsym() ? glibcs_dlsym : NULL;
    bool is_dlopen = strcmp(name, "dlopen") == 0;
    if (!is_dlopen && strcmp(name, "dlmopen") != 0)
        return NULL;
    void *found = real(handle, name);
    if (!found || !vp_loader_same_object(found, vp_loader_dlsym()))
        return NULL;
    *(is_dlopen ? &dlopen_in_glibc : &dlmopen_in_glibc) = found;
    return is_dlopen ? glibcs_dlopen : glibcs_dlmopen;
}
