/* The calling thread's native frames. It never calls the loader or takes its locks. */
#ifndef VP_STACK_NATIVE_H
#define VP_STACK_NATIVE_H

#include "stack/modules.h"
#include "stack/room.h"

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* Each is a vp_native_frame: innermost first, without those of the module that this code is in.
 * Returns how many. Hold no lock. */
size_t vp_native_capture(void **frames, size_t most);

#define VP_TRAIL_WITNESSES 12
#define VP_TRAIL_WORDS 160

/* All that a walk depended on, given where it started and the epoch of stack/unloads.h. */
struct vp_native_trail {
    bool is_whole; /* else the walk was cut short by chance, or needed more than fits here */
    bool needs_first_fp;
    uint8_t witness_count, word_count;
    uint64_t fingerprint; /* of the words */
    /* The innermost call in each module. Its code shows a module that was replaced unannounced. */
    struct vp_witness {
        const void *code;
        uint64_t fingerprint;
    } witnesses[VP_TRAIL_WITNESSES];
    uint16_t words[VP_TRAIL_WORDS]; /* where they lie: so many words above the first sp */
};

/* A walk may start here for as long as the calling function runs. */
__attribute__((always_inline)) static inline struct vp_registers vp_native_start(void)
{
    /* The frames on a spare stack are ours, which are left out anyway. */
    return vp_is_on_spare_stack() ? *vp_thread_stacks.left_at : vp_registers_here();
}

/* As vp_native_capture, but from that start. It fills in the trail, if given one. */
size_t vp_native_walk(const struct vp_registers *from, void **frames, size_t most,
                      struct vp_native_trail *trail);

/* Whether a walk would now find the same frames as the one that left this whole trail. It must have
 * had the same pc, sp and epoch, on a thread's own stack with the same end. */
bool vp_native_retrace(const struct vp_native_trail *trail, const struct vp_registers *from);

#endif
