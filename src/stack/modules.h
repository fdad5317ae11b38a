/* ELF files as they lie in memory, found without the loader. */
#ifndef VP_STACK_MODULES_H
#define VP_STACK_MODULES_H

#include "stack/maps.h"

#define VP_MOST_BUILD_ID_BYTES 32

/* Records are made once and never freed, so equal ones have equal addresses. `note` is the
 * caller's, and starts as 0. */
struct vp_module {
    const char *path;
    uint8_t build_id[VP_MOST_BUILD_ID_BYTES];
    size_t build_id_bytes;
    uint64_t note;
    _Atomic uint64_t seen_in; /* the last epoch in which it was found loaded */
};

struct vp_native_frame {
    struct vp_module *module; /* NULL for code that no file holds */
    uint64_t address;         /* to return to: as in the module's ELF file, else as in memory */
    uint64_t note;
    bool catches_oom; /* it is PyTorch's own, and catches PyTorch's out-of-memory errors */
};

/* Valid as long as `maps` is. */
struct vp_image {
    const struct vp_maps *maps;
    const struct vp_host_mapping *code;
    uintptr_t bias;
    uintptr_t frame_index; /* where .eh_frame_hdr is, or 0 */
    bool is_ours;
    uint8_t build_id[VP_MOST_BUILD_ID_BYTES];
    size_t build_id_bytes;
};

/* `address` is in `code`. False if no ELF file holds it. */
bool vp_image_find(const struct vp_maps *maps, const struct vp_host_mapping *code,
                   uintptr_t address, struct vp_image *image);

/* The one record for this path, build ID and bias; NULL if memory ran out. Hold no lock. */
struct vp_module *vp_module_intern(const struct vp_image *image);

#endif
