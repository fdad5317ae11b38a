#include "driver/thin_loader.h"

#include "driver/loader.h"

#include <dlfcn.h>
#include <stdint.h>

#define OLDEST_DRIVER 12000

/* A loader may set itself up in these, so they go through it even once we know the way past. */
static bool may_start_loader(enum vp_function_id id)
{
    return id == VP_ID_cuInit || id == VP_ID_cuGetProcAddress || id == VP_ID_cuGetProcAddress_v2;
}

bool vp_thin_loader_adopt(enum vp_function_id id, void *answer)
{
    Dl_info place;
    if (!dladdr(answer, &place))
        return false;
    bool has_name = vp_loader_lookup(place.dli_fname, vp_function_names[id]) == answer;
    dlerror();
    if (!has_name)
        return false;
    /* Other threads may be reading the tables. Either value leads them to the same function. */
    bool is_new = !vp_driver_has(id);
    bool has_interposer = vp_next.by_id[id] != vp_driver.by_id[id];
    if (!has_interposer && (is_new || !may_start_loader(id)))
        __atomic_store_n(&vp_next.by_id[id], answer, __ATOMIC_RELEASE);
    if (is_new)
        __atomic_store_n(&vp_driver.by_id[id], answer, __ATOMIC_RELEASE);
    return true;
}

/* Within its library; 0 if it is in none. */
static uintptr_t offset_of(const void *function)
{
    Dl_info place;
    return dladdr(function, &place) ? (uintptr_t)function - (uintptr_t)place.dli_fbase : 0;
}

static void *driver_behind(vp_cuGetProcAddress_v2_fn *look_up)
{
    void *init = NULL;
    return look_up && look_up("cuInit", &init, OLDEST_DRIVER, 0, NULL) == CUDA_SUCCESS ? init
                                                                                       : NULL;
}

bool vp_thin_loader_is_copy(void *library, enum vp_function_id id, const void *found)
{
    /* Only a library that looks the same is called. A loader's own lookups in the real driver come
     * here too, while it is not ready for calls. */
    if (!found || !vp_driver_has(id) || offset_of(found) != offset_of(vp_driver.by_id[id]))
        return false;
    vp_cuGetProcAddress_v2_fn *theirs = vp_loader_dlsym()(library, "cuGetProcAddress_v2");
    if (!theirs || offset_of(theirs) != offset_of(vp_driver.cuGetProcAddress_v2))
        return false;
    void *behind = driver_behind(theirs);
    return behind && behind == driver_behind(vp_driver.cuGetProcAddress_v2);
}
