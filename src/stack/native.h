/* The calling thread's native frames. It never calls the loader or takes its locks. */
#ifndef VP_STACK_NATIVE_H
#define VP_STACK_NATIVE_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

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

/* Each is a vp_native_frame: innermost first, without those of the module that this code is in.
 * Returns how many. Hold no lock. */
size_t vp_native_capture(void **frames, size_t most);

#endif
