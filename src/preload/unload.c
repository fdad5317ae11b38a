/* dlclose, so that stacks do not take the next library at an address for the last one. Unlike
 * dlopen, it does not care who calls it. */
#include "preload/unload.h"

#include "driver/old_glibc.h"
#include "preload/load.h"
#include "stack/unloads.h"

#include <dlfcn.h>

typedef int dlclose_fn(void *handle);

static dlclose_fn *_Atomic glibcs_dlclose;

static int announced(dlclose_fn *real, void *handle)
{
    vp_check_last_load(handle);
    vp_unload_begin();
    int result = real(handle);
    vp_unload_end();
    return result;
}

/* NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name) */
__attribute__((visibility("default"))) int dlclose(void *handle)
{
    static dlclose_fn *_Atomic next;
    if (!next)
        next = vp_loader_dlsym()(RTLD_NEXT, "dlclose");
    return announced(next, handle);
}

/* Not by way of the next interposer, which may be the one that asked for it. */
static int close_directly(void *handle)
{
    return announced(glibcs_dlclose, handle);
}

void *vp_unload_hook_for(vp_dlsym_fn *real, void *handle)
{
    if (!glibcs_dlclose)
        glibcs_dlclose = dlvsym(RTLD_NEXT, "dlclose", VP_OLDEST_GLIBC);
    void *found = real(handle, "dlclose");
    return found && found == glibcs_dlclose ? close_directly : NULL;
}
