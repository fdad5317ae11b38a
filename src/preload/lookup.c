/* dlsym and cuGetProcAddress. Both ask the real one first, and swap its answer by address. */
#include "preload/lookup.h"

#include "driver/loader.h"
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

static bool has_hooked_stem(const char *name)
{
    int id = 0;
    while (id < VP_HOOK_COUNT && !same_stem(name, vp_function_names[id]))
        id++;
    return id < VP_HOOK_COUNT;
}

static bool begins_capture(const char *name)
{
    static const char prefix[] = "cuStreamBegin";
    return strncmp(name, prefix, sizeof prefix - 1) == 0;
}

/* For an export of the driver's that the program now holds, and that we do not hook. Through a
 * newer version of a hooked call it could free, export, capture or submit behind our back. */
static void distrust_if_newer(const char *exported_name)
{
    if (begins_capture(exported_name) ||
        (strstr(exported_name, "_v") && has_hooked_stem(exported_name))) {
        VP_DEBUG_SAY("no hook for %s", exported_name);
        vp_reuse_disable("the program holds a driver call that is newer than this vrampool");
    }
}

static bool leads_to_driver(int id, const void *function)
{
    return vp_driver_has(id) && (function == vp_driver.by_id[id] || function == vp_next.by_id[id]);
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
    Dl_info place;
    if (match != NO_HOOK)
        *function = hand_out(match);
    else if ((begins_capture(name) || has_hooked_stem(name)) && dladdr(*function, &place) &&
             place.dli_sname)
        distrust_if_newer(place.dli_sname);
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
static void *real_answer(void *handle, const char *name, const void *caller)
{
    if (handle == RTLD_NEXT)
        return next_passes_us(caller, name) ? vp_loader_dlsym()(RTLD_NEXT, name) : NULL;
    void *found = vp_loader_next_dlsym()(handle, name);
    Dl_info place;
    if (!found && handle == RTLD_DEFAULT && dladdr(caller, &place))
        return vp_loader_lookup(place.dli_fname, name);
    return found;
}

/* Another library's handle must give that library's own function. */
static bool is_way_to_driver(void *handle, int id)
{
    if (handle == RTLD_DEFAULT || handle == RTLD_NEXT ||
        vp_loader_dlsym()(handle, vp_function_names[id]) == vp_driver.by_id[id])
        return true;
    void *program = dlopen(NULL, RTLD_LAZY);
    dlclose(program);
    return handle == program;
}

static void *hook_for(void *handle, const char *name, const void *caller)
{
    if (!vp_driver_bind() || !vp_process_enabled())
        return NULL;
    vp_bypass_check_ucx();
    int id = hook_named(name);
    void *found = real_answer(handle, name, caller);
    if (id != NO_HOOK)
        return leads_to_driver(id, found) && is_way_to_driver(handle, id) ? hand_out(id) : NULL;
    if (found)
        distrust_if_newer(name);
    return NULL;
}

VP_APART static struct vp_route find_route(void *handle, const char *name, const void *caller)
{
    int saved_errno = errno;
    void *hook = hook_for(handle, name, caller);
    dlerror();
    errno = saved_errno;
    return (struct vp_route){hook ? NULL : vp_loader_next_dlsym(), hook};
}

static struct vp_route route_driver_name(void *handle, const char *name, const void *caller);
VP_WITH_ROOM(struct vp_route, route_driver_name, find_route, (void *, handle), (const char *, name),
             (const void *, caller))

VP_EARLY struct vp_route vp_dlsym_route(void *handle, const char *name, const void *caller)
{
    bool in_library = handle != RTLD_DEFAULT && handle != RTLD_NEXT;
    vp_check_last_load(in_library ? handle : NULL);
    if (name && name[0] == 'c' && name[1] == 'u' && name[2] >= 'A' && name[2] <= 'Z')
        return route_driver_name(handle, name, caller);
    void *hook =
        in_library && name && strcmp(name, "dlclose") == 0 ? vp_unload_hook_for(handle) : NULL;
    return (struct vp_route){hook ? NULL : vp_loader_next_dlsym(), hook};
}
