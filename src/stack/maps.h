/* One reading of /proc/self/maps: the code, and the files that hold it. */
#ifndef VP_STACK_MAPS_H
#define VP_STACK_MAPS_H

#include "stack/span.h"

#include <limits.h>
#include <stddef.h>

struct vp_host_mapping {
    struct vp_host_range span;
    uint64_t offset, device;
    uint64_t inode; /* 0 unless it is a private mapping of a file */
    char *path;     /* only for code with an inode */
    bool readable, executable;
};

struct vp_maps {
    struct vp_host_mapping *mappings;
    size_t count, capacity;
    char link[PATH_MAX]; /* scratch space, kept off the caller's stack */
};

/* NULL on failure. All three may change errno. */
struct vp_maps *vp_maps_read(void);
void vp_maps_free(struct vp_maps *maps);

/* Whether the file that `code` is from is still mapped as it was read. It takes a few microseconds
 * whatever else is mapped. False where the system cannot say. */
bool vp_maps_confirm(struct vp_maps *maps, const struct vp_host_mapping *code);

/* NULL if the address is not in code. */
const struct vp_host_mapping *vp_maps_code_at(const struct vp_maps *maps, uintptr_t address);

/* These two look only at readable mappings of the file that `code` is from. The span runs from
 * the address as far as can be read, and may be empty; the pointer may be NULL. */
struct vp_host_range vp_maps_readable_from(const struct vp_maps *maps,
                                           const struct vp_host_mapping *code, uintptr_t address);
const void *vp_maps_file_bytes(const struct vp_maps *maps, const struct vp_host_mapping *code,
                               uint64_t offset, uint64_t bytes);

#endif
