/* Turns the frames of a PyTorch snapshot into stacks like our own. */
#ifndef VP_ANALYZE_FORMATS_SNAPSHOT_STACKS_H
#define VP_ANALYZE_FORMATS_SNAPSHOT_STACKS_H

#include "analyze/formats/pickle.h"

/* Set the first three. `made` has a zeroed place for each of the pickle's values. */
struct vp_snapshot_stacks {
    const struct vp_pickle *pickle;
    struct vp_model *model;
    const void **made; /* a list's stack or a dict's frame, so that sharing costs nothing */
    size_t text_bytes;
    bool is_past_limit; /* later frames were left out */
};

/* NULL if the list has no frames. */
const struct vp_stack *vp_snapshot_stack(struct vp_snapshot_stacks *stacks, vp_pickled list);

#endif
