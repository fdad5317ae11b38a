/* Says which instruction made a buffer, and where in the program that is. */
#ifndef VP_ANALYZE_FORMATS_XLA_NAMES_H
#define VP_ANALYZE_FORMATS_XLA_NAMES_H

#include "analyze/formats/xla_message.h"

struct vp_xla_names;

/* The module may be NULL. All three must outlast the result. */
struct vp_xla_names *vp_xla_names_open(const Xla__Module *module, struct vp_model *model,
                                       struct vp_xla_budget *budget);

/* Sets the name and the stack, unless the file has no name for it. */
void vp_xla_names_give(struct vp_xla_names *names, const Xla__Location *location,
                       const Xla__Event *event, struct vp_buffer *buffer);

void vp_xla_names_close(struct vp_xla_names *names);

#endif
