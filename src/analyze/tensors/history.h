/* Adds a device's tensor events up to what the model says of them: holders with their categories,
 * the timeline and leaks. Its memory grows with the live tensors, and not with the events. */
#ifndef VP_ANALYZE_TENSORS_HISTORY_H
#define VP_ANALYZE_TENSORS_HISTORY_H

#include "analyze/model/model.h"
#include "analyze/model/tensor_events.h"

struct vp_tensor_history;

struct vp_tensor_history *vp_tensor_history_begin(struct vp_model *model,
                                                  const struct vp_process *process,
                                                  struct vp_model_device *device);

/* Opens a stretch, unless the events so far lead up to this very state. */
void vp_tensor_history_restart(struct vp_tensor_history *history,
                               const struct vp_tensor_state *state);

/* A state that no events follow. It stands for the present until the next state, which may open
 * a stretch that began earlier. */
void vp_tensor_history_glimpse(struct vp_tensor_history *history,
                               const struct vp_tensor_state *state);

/* A free needs its address, and its stack and bytes only if its tensor came with no address. */
void vp_tensor_history_take(struct vp_tensor_history *history, struct vp_tensor_event event);

/* Keeps the present moment, with its segments, in place `slot` of VP_MOST_OOMS, and drops what that
 * place had. `asker` is the stack that found no memory, or NULL; it tells the phase. Where the
 * events of `time_s` are still to come, as a long run's are, the moment is taken when they do. */
void vp_tensor_history_keep(struct vp_tensor_history *history, int slot, double time_s,
                            const struct vp_stack *asker);

/* Fills in the device's tensors and its peak of reserved bytes, adds leaks to the model, and frees
 * the history. The kept moments go to `kept`, by slot, and are the caller's. `levels` may be NULL.
 */
void vp_tensor_history_finish(struct vp_tensor_history *history,
                              const struct vp_tensor_levels *levels,
                              struct vp_tensor_moment kept[static VP_MOST_OOMS]);

#endif
