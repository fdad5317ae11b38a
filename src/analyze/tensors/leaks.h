/* Finds the lines whose tensors pile up over the repeats of a loop. leaks_rules.c gives the rules.
 * Its memory grows with the stacks and the live tensors, and not with the events. */
#ifndef VP_ANALYZE_TENSORS_LEAKS_H
#define VP_ANALYZE_TENSORS_LEAKS_H

#include "analyze/model/model.h"
#include "analyze/model/tensor_events.h"

struct vp_tensor_leaks;

struct vp_tensor_leaks *vp_tensor_leaks_begin(struct vp_model *model,
                                              const struct vp_process *process,
                                              const struct vp_model_device *device);

/* A new stretch of events opens. */
void vp_tensor_leaks_restart(struct vp_tensor_leaks *leaks, const struct vp_tensor_state *state);

/* Takes every action. A free has the stack and the bytes of its allocation. */
void vp_tensor_leaks_take(struct vp_tensor_leaks *leaks, const struct vp_tensor_event *event);

/* Adds the findings to the model, and frees `leaks`. `levels` may be NULL. */
void vp_tensor_leaks_finish(struct vp_tensor_leaks *leaks, const struct vp_tensor_levels *levels);

#endif
