/* What the stubs in dlopen.S call. Each returns the function that the stub is to jump to. */
#ifndef VP_PRELOAD_LOAD_H
#define VP_PRELOAD_LOAD_H

#include "driver/loader.h"

#include <dlfcn.h>

void *vp_route_dlopen(const char *path, int flags);
void *vp_route_dlmopen(Lmid_t namespace_id, const char *path, int flags);
void *vp_route_glibcs_dlopen(const char *path, int flags);
void *vp_route_glibcs_dlmopen(Lmid_t namespace_id, const char *path, int flags);

/* What dlsym should give for this name in a library's handle, as ctypes and .NET ask for dlopen and
 * dlsym. NULL for the real answer. */
void *vp_load_hook_for(vp_dlsym_fn *real, void *handle, const char *name);

/* For the program's other calls to the loader. `handle` is that of a dlsym, or NULL. */
void vp_check_last_load(void *handle);

#endif
