#include "driver/driver.h"

#include "driver/loader.h"

#include <dlfcn.h>
#include <errno.h>
#include <sched.h>
#include <stdatomic.h>
#include <unistd.h>

#define VP_NAME(name) #name,
const char *const vp_function_names[VP_FUNCTIONS] = {VP_HOOKS(VP_NAME) VP_CALLS(VP_NAME)};

union vp_functions vp_driver;
union vp_functions vp_next;

static bool simulated;
static atomic_bool bound;

static CUresult absent(void)
{
    return CUDA_ERROR_NOT_FOUND;
}

/* The handle is never closed, so the tables stay valid after the program's dlclose. */
static void *open_loaded_driver(void)
{
    struct vp_object object;
    void *handle = dlopen("libcuda.so.1", RTLD_LAZY | RTLD_NOLOAD);
    if (!handle && vp_loader_find("libcuda.so", &object))
        handle = dlopen(object.path, RTLD_LAZY | RTLD_NOLOAD);
    return handle;
}

/* Threads race to look up, since the loader may not be called under a lock, and one publishes.
 * The claim holds a PID, so that a child forked in the middle does not wait for its parent. */
static void publish(const union vp_functions *own, const union vp_functions *next,
                    bool is_simulator)
{
    static atomic_int publisher;
    int self = getpid();
    if (atomic_exchange(&publisher, self) != self && !bound) {
        vp_driver = *own;
        vp_next = *next;
        simulated = is_simulator;
        bound = true;
    }
    while (!bound)
        sched_yield();
}

static void look_up_all(void *handle)
{
    vp_dlsym_fn *lookup = vp_loader_dlsym();
    union vp_functions own, next;
    for (int id = 0; id < VP_FUNCTIONS; id++) {
        void *function = lookup(handle, vp_function_names[id]);
        void *after_us = id < VP_HOOK_COUNT ? lookup(RTLD_NEXT, vp_function_names[id]) : NULL;
        own.by_id[id] = function ? function : (void *)absent;
        next.by_id[id] = after_us ? after_us : own.by_id[id];
    }
    publish(&own, &next, lookup(handle, "vpsim_version") != NULL);
}

bool vp_driver_bind(void)
{
    static atomic_ullong searched_in_vain;
    if (bound)
        return true;
    unsigned long long generation = vp_loader_generation();
    if (generation == searched_in_vain)
        return false;

    int saved_errno = errno;
    void *handle = open_loaded_driver();
    if (handle)
        look_up_all(handle);
    else
        searched_in_vain = generation;
    dlerror();
    errno = saved_errno;
    return bound;
}

bool vp_driver_has(enum vp_function_id id)
{
    return vp_driver.by_id[id] != (void *)absent;
}

bool vp_driver_is_simulated(void)
{
    return simulated;
}

void *vp_driver_displaced(enum vp_function_id id)
{
    struct vp_object object;
    void *function = vp_loader_dlsym()(RTLD_NEXT, vp_function_names[id]);
    for (size_t index = 1; !function && vp_loader_object(index, &object); index++)
        function = vp_loader_lookup(object.path, vp_function_names[id]);
    dlerror();
    return function ? function : (void *)absent;
}
