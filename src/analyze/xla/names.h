/* Says which instruction made a buffer, and where in the program that is. */
#ifndef VP_ANALYZE_XLA_NAMES_H
#define VP_ANALYZE_XLA_NAMES_H

#include "analyze/xla/outline.h"

struct vp_xla_names;

/* Both must outlast the result. It sorts the outline's instructions. */
struct vp_xla_names *vp_xla_names_open(struct vp_xla_outline *outline, struct vp_model *model);

/* Sets the name and the stack, unless the file has no name for it. Once for each buffer. */
void vp_xla_names_give(struct vp_xla_names *names, const struct vp_xla_buffer *logical,
                       const struct vp_xla_event *event, struct vp_buffer *buffer);

/* For a buffer that no instruction made. */
void vp_xla_names_give_plain(struct vp_xla_names *names, const char *name,
                             struct vp_buffer *buffer);

void vp_xla_names_close(struct vp_xla_names *names);

#endif
