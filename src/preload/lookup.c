/* dlsym and cuGetProcAddress. Both ask the real one first, and swap its answer by address. */
#include "preload/lookup.h"

#include "driver/hazards.h"
#include "driver/loader.h"
#include "driver/thin_loader.h"
#include "preload/hook.h"
#include "preload/load.h"
#include "preload/unload.h"
#include "runtime/service/bypass.h"

#include <dlfcn.h>
#include <errno.h>
#include <string.h>

#define NO_HOOK (-1)

#define VP_ADDRESS(name) vp_hook_##name,
static void *const hooks[VP_HOOK_COUNT] = {VP_HOOKS(VP_ADDRESS)};

static void *hand_out(int id)
{
    static atomic_bool handed_out[VP_HOOK_COUNT];
    if (!atomic_exchange(&handed_out[id], true))
        VP_DEBUG_SAY("hooked %s", vp_function_names[id]);
    return hooks[id];
}

/* The stem is a name without its version and stream suffixes. */
static bool same_stem(const char *a, const char *b)
{
    size_t length = strcspn(a, "_");
    return strncmp(a, b, length) == 0 && (b[length] == '\0' || b[length] == '_');
}

/* The program now holds a function that could free, export, capture or submit behind our back. */
static void distrust(const char *name)
{
    VP_DEBUG_SAY("no hook for %s", name);
    vp_reuse_disable("the program holds a driver call that is newer than this vrampool");
}

static bool leads_to_driver(int id, const void *function)
{
    return vp_driver_has(id) && (function == vp_driver.by_id[id] || function == vp_next.by_id[id]);
}

/* For an answer that is in neither table. It is from the driver behind a thin loader, or it is a
 * function that we do not hook. */
static int hook_by_symbol(const char *name, void *function)
{
    int saved_errno = errno, match = NO_HOOK;
    for (int id = 0; id < VP_HOOK_COUNT && match == NO_HOOK; id++) {
        if (same_stem(name, vp_function_names[id]) && vp_thin_loader_adopt(id, function))
            match = id;
    }
    Dl_info place;
    if (match == NO_HOOK && vp_hazard_by_name(name)) {
        bool is_exported = dladdr(function, &place) && place.dli_sname;
        if (!is_exported || !same_stem(name, place.dli_sname) ||
            vp_hazard_if_unhooked(place.dli_sname))
            distrust(is_exported ? place.dli_sname : name);
    }
    errno = saved_errno;
    return match;
}

static CUresult swap(const char *name, void **function, CUresult result)
{
    if (result != CUDA_SUCCESS || !name || !function || !*function)
        return result;
    /* Older drivers export some functions under several names. */
    int match = NO_HOOK;
    for (int id = 0; id < VP_HOOK_COUNT; id++) {
        if (leads_to_driver(id, *function) &&
            (match == NO_HOOK || same_stem(name, vp_function_names[id])))
            match = id;
    }
    if (match == NO_HOOK)
        match = hook_by_symbol(name, *function);
    if (match != NO_HOOK)
        *function = hand_out(match);
    return result;
}

VP_HOOK(cuGetProcAddress, (const char *, name), (void **, function), (int, version),
        (cuuint64_t, flags))
{
    return swap(name, function, real(name, function, version, flags));
}

VP_HOOK(cuGetProcAddress_v2, (const char *, name), (void **, function), (int, version),
        (cuuint64_t, flags), (CUdriverProcAddressQueryResult *, status))
{
    return swap(name, function, real(name, function, version, flags, status));
}

static int hook_named(const char *name)
{
    int id = VP_HOOK_COUNT - 1;
    while (id > NO_HOOK && strcmp(name, vp_function_names[id]) != 0)
        id--;
    return id;
}

/* Whether RTLD_NEXT from the caller passes over us before it finds the name. */
static bool next_passes_us(const void *caller, const char *name)
{
    struct vp_object object;
    bool past_caller = false;
    for (size_t index = 0; vp_loader_object(index, &object); index++) {
        if (vp_loader_same_object(object.inside, hooks))
            return past_caller;
        if (past_caller &&
            vp_loader_same_object(object.inside, vp_loader_lookup(object.path, name)))
            return false;
        past_caller |= vp_loader_same_object(object.inside, caller);
    }
    return false;
}

/* What the caller would get, if that may be the driver's function or on the way to it. */
static void *real_answer(vp_dlsym_fn *real, void *handle, const char *name, const void *caller)
{
    if (handle == RTLD_NEXT)
        return next_passes_us(caller, name) ? vp_loader_dlsym()(RTLD_NEXT, name) : NULL;
    void *found = real(handle, name);
    Dl_info place;
    if (!found && handle == RTLD_DEFAULT && dladdr(caller, &place))
        return vp_loader_lookup(place.dli_fname, name);
    return found;
}

VP_EARLY static bool is_library(const void *handle)
{
    return handle != RTLD_DEFAULT && handle != RTLD_NEXT;
}

/* Another library's handle must give that library's own function. */
static bool is_way_to_driver(void *handle, int id)
{
    if (!is_library(handle) ||
        vp_loader_dlsym()(handle, vp_function_names[id]) == vp_driver.by_id[id])
        return true;
    void *program = dlopen(NULL, RTLD_LAZY);
    dlclose(program);
    return handle == program;
}

static void *hook_for(vp_dlsym_fn *real, void *handle, const char *name, const void *caller)
{
    if (!vp_driver_bind() || !vp_process_enabled())
        return NULL;
    vp_bypass_check_ucx();
    int id = hook_named(name);
    void *found = real_answer(real, handle, name, caller);
    if (id != NO_HOOK && leads_to_driver(id, found))
        return is_way_to_driver(handle, id) ? hand_out(id) : NULL;
    if (id != NO_HOOK)
        return is_library(handle) && vp_thin_loader_is_copy(handle, id, found) ? hand_out(id)
                                                                               : NULL;
    /* A thin loader looks up every function, whether or not the program will. */
    if (found && vp_hazard_if_unhooked(name) && !vp_loader_same_object(caller, vp_driver.cuInit))
        distrust(name);
    return NULL;
}

VP_APART static void *find_hook(vp_dlsym_fn *real, void *handle, const char *name,
                                const void *caller)
{
    int saved_errno = errno;
    void *hook = hook_for(real, handle, name, caller);
    dlerror();
    errno = saved_errno;
    return hook;
}

static void *driver_hook(vp_dlsym_fn *real, void *handle, const char *name, const void *caller);
VP_WITH_ROOM(void *, driver_hook, find_hook, (vp_dlsym_fn *, real), (void *, handle),
             (const char *, name), (const void *, caller))

VP_EARLY static struct vp_route route(vp_dlsym_fn *real, void *handle, const char *name,
                                      const void *caller)
{
    bool in_library = is_library(handle);
    vp_check_last_load(in_library ? handle : NULL);
    void *hook = NULL;
    if (name && name[0] == 'c' && name[1] == 'u' && name[2] >= 'A' && name[2] <= 'Z')
        hook = driver_hook(real, handle, name, caller);
    else if (in_library && name)
        hook = strcmp(name, "dlclose") == 0 ? vp_unload_hook_for(real, handle)
                                            : vp_load_hook_for(real, handle, name);
    return (struct vp_route){hook ? NULL : real, hook};
}

VP_EARLY __attribute__((used)) struct vp_route vp_route_dlsym(void *handle, const char *name,
                                                              const void *caller)
{
    return route(vp_loader_next_dlsym(), handle, name, caller);
}

__attribute__((used)) struct vp_route vp_route_glibcs_dlsym(void *handle, const char *name,
                                                            const void *caller)
{
    return route(vp_loader_dlsym(), handle, name, caller);
}
