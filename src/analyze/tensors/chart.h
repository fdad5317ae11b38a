/* Builds the timeline by category while a tensor's category is known only when it ends.
 *
 * Each slot notes the event at which the total was highest within it. A tensor that ends is added
 * to the slots whose event it lived through. Those are a run of slots, so closed slots hold
 * differences from the one before, and a tensor costs one search. */
#ifndef VP_ANALYZE_TENSORS_CHART_H
#define VP_ANALYZE_TENSORS_CHART_H

#include "analyze/model/tensor_moment.h"

struct vp_tensor_chart;

struct vp_tensor_chart *vp_tensor_chart_begin(void);

/* Unless something has been noted, makes it open with a gap from the run's start. */
void vp_tensor_chart_open_with_gap(struct vp_tensor_chart *chart);

/* The totals after event number `event`. Times must not go back, nor numbers. They have held since
 * the last call, unless `follows_gap`. */
void vp_tensor_chart_note(struct vp_tensor_chart *chart, double time_s, uint64_t event,
                          int64_t tensor_bytes, int64_t reserved_bytes, bool follows_gap);

/* A tensor made by event `born_at` ends now. Call it before its end is noted. */
void vp_tensor_chart_add(struct vp_tensor_chart *chart, uint64_t born_at, enum vp_category category,
                         int64_t bytes);

/* Frees the chart, and returns NULL if nothing was noted. `fill` gives each slot within a gap. */
typedef void vp_gap_fn(const void *self, double from_s, double to_s, struct vp_tensor_slot *slot);
struct vp_tensor_timeline *vp_tensor_chart_finish(struct vp_tensor_chart *chart, vp_gap_fn *fill,
                                                  const void *self);

#endif
