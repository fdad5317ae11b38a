/* Finds, among a stack's frames, those that tell it from others. */
#ifndef VP_ANALYZE_STACKS_FRAMES_H
#define VP_ANALYZE_STACKS_FRAMES_H

#include "analyze/model/model.h"

/* Gives the model's copy of a stack, with its frames' roles, its autograd node and, if it has
 * Python frames, its places. Set its count, frames and library first, and the place that native
 * frames give. The frames' text is the model's, and a Python frame reads "function (path:line)". */
const struct vp_stack *vp_stack_keep(struct vp_model *model, struct vp_stack stack);

/* The innermost line of the user's from frame `from` outwards, as "train.py:88"; or NULL. */
const char *vp_stack_user_line(struct vp_model *model, const struct vp_stack *stack, size_t from);

/* Whether the text of any frame has `part` in it. */
bool vp_stack_mentions(const struct vp_stack *stack, const char *part);

/* As in the JSON: "user". */
const char *vp_frame_role_name(enum vp_frame_role role);

#endif
