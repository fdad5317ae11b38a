#ifndef VP_PRELOAD_UNLOAD_H
#define VP_PRELOAD_UNLOAD_H

/* What dlsym should give for "dlclose" in a library's handle, as ctypes asks for it. NULL for the
 * real answer. */
void *vp_unload_hook_for(void *handle);

#endif
