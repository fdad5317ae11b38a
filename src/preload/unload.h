#ifndef VP_PRELOAD_UNLOAD_H
#define VP_PRELOAD_UNLOAD_H

#include "driver/loader.h"

/* What dlsym should give for "dlclose" in a library's handle, as ctypes asks for it. NULL for the
 * real answer. */
void *vp_unload_hook_for(vp_dlsym_fn *real, void *handle);

#endif
