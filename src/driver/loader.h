/* Questions for the dynamic loader. Never ask them under a lock. They may leave dlerror set. */
#ifndef VP_DRIVER_LOADER_H
#define VP_DRIVER_LOADER_H

#include <stdbool.h>
#include <stddef.h>

/* For code that runs before a sanitizer's runtime is ready, which calls dlsym to get ready. */
#define VP_EARLY __attribute__((no_sanitize("address", "thread", "undefined")))

typedef void *vp_dlsym_fn(void *handle, const char *name);

/* glibc's dlsym, for our own lookups; and the one that the program would call without us. */
vp_dlsym_fn *vp_loader_dlsym(void);
vp_dlsym_fn *vp_loader_next_dlsym(void);

struct vp_object {
    char path[4096]; /* empty for the program */
    const void *inside;
};

/* The nth loaded object, in the order in which the loader searches them. */
bool vp_loader_object(size_t index, struct vp_object *out);

/* The first loaded object whose file name starts so. `out` may be NULL. */
bool vp_loader_find(const char *prefix, struct vp_object *out);

size_t vp_loader_object_count(void);

/* Whether any object from the nth on has this text among its constants or its dependencies. Only
 * the first 64 MiB of a segment are searched; what follows is the kernels of a CUDA library. */
bool vp_loader_objects_mention(size_t first_index, const char *text);

/* Whether the handle is of a namespace of dlmopen's, with an object whose file name starts so. */
bool vp_loader_other_namespace_has(void *handle, const char *prefix);

/* A symbol from this loaded object or its dependencies, or NULL. */
void *vp_loader_lookup(const char *path, const char *name);

bool vp_loader_same_object(const void *a, const void *b);

/* Grows whenever an object is loaded. */
unsigned long long vp_loader_generation(void);

#endif
