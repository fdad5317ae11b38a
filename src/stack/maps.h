/* One reading of /proc/self/maps: the code, the files that hold it, and one stack. */
#ifndef VP_STACK_MAPS_H
#define VP_STACK_MAPS_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

struct vp_span {
    uintptr_t start, end;
};

static inline bool vp_span_holds(struct vp_span span, uintptr_t address)
{
    return address >= span.start && address < span.end;
}

struct vp_mapping {
    struct vp_span span;
    uint64_t offset, device;
    uint64_t inode; /* 0 unless it is a private mapping of a file */
    char *path;     /* only for code with an inode */
    bool readable, executable;
};

struct vp_maps {
    struct vp_mapping *mappings;
    size_t count, capacity;
    struct vp_span stack; /* the main stack's includes room to grow */
};

/* `maps` starts as zeros, and needs vp_maps_free even if this fails. Both may change errno. */
bool vp_maps_read(uintptr_t stack_pointer, struct vp_maps *maps);
void vp_maps_free(struct vp_maps *maps);

/* NULL if the address is not in code. */
const struct vp_mapping *vp_maps_code_at(const struct vp_maps *maps, uintptr_t address);

/* These two look only at readable mappings of the file that `code` is from. The span runs from
 * the address as far as can be read, and may be empty; the pointer may be NULL. */
struct vp_span vp_maps_readable_from(const struct vp_maps *maps, const struct vp_mapping *code,
                                     uintptr_t address);
const void *vp_maps_file_bytes(const struct vp_maps *maps, const struct vp_mapping *code,
                               uint64_t offset, uint64_t bytes);

#endif
