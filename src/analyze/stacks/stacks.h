/* Turns a trace's frames into the one stack that a reader sees. */
#ifndef VP_ANALYZE_STACKS_STACKS_H
#define VP_ANALYZE_STACKS_STACKS_H

#include "analyze/stacks/frames.h"
#include "analyze/stacks/installed.h"
#include "analyze/stacks/symbols.h"

/* Its text is the model's. */
struct vp_raw_frame {
    bool is_python;
    const char *path; /* of the module or the script; NULL for code that no file holds */

    const char *function; /* Python's */
    uint32_t line;
    bool is_entry;

    const char *build_id; /* native */
    uint64_t address;

    /* A frame recurs in thousands of stacks, so stacks.c keeps what it has worked out. */
    const char *text; /* of a Python frame */
    const struct vp_frame_module *module;
    const struct vp_frame_place *places;
    size_t place_count;
    bool runs_python;
};

/* `frames` are innermost first within each language, and at most 2 * VP_MOST_FRAMES. */
const struct vp_stack *vp_stack_build(struct vp_model *model, struct vp_raw_frame *const *frames,
                                      size_t count);

#endif
