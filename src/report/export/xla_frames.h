/* Our stacks as the stack frame index of an XLA module. */
#ifndef VP_REPORT_EXPORT_XLA_FRAMES_H
#define VP_REPORT_EXPORT_XLA_FRAMES_H

#include "analyze/model/holders.h"

#include <stdio.h>

/* A FrameIndex message grows in `stream`. The rest starts zeroed. */
struct vp_xla_frames {
    FILE *stream;
    struct vp_xla_id *stacks, *places;
    int32_t frame_count;
};

/* The id of the frame where a user would look first, or 0. Only the first call for a stack writes.
 */
int32_t vp_xla_frames_add(struct vp_xla_frames *frames, const struct vp_stack *stack);

void vp_xla_frames_free(struct vp_xla_frames *frames);

#endif
