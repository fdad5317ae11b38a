/* A timeline of the first steps of training that advances by events and not by the clock, so that
 * a step's shape shows however fast the steps are and however long the run is. */
#ifndef VP_ANALYZE_TENSORS_FIRST_STEPS_H
#define VP_ANALYZE_TENSORS_FIRST_STEPS_H

#include "analyze/model/tensor_events.h"
#include "analyze/tensors/chart.h"

/* Starts zeroed but for `chart`, to which the caller adds each tensor that ends. */
struct vp_first_steps {
    struct vp_tensor_chart *chart;
    uint64_t noted, last_event;
    struct vp_progress start;
    bool has_trained, is_over;
};

/* As vp_tensor_chart_note. The steps end at the first gap. */
void vp_first_steps_note(struct vp_first_steps *steps, struct vp_progress progress, uint64_t event,
                         int64_t tensor_bytes, int64_t reserved_bytes, bool follows_gap);

/* Frees the chart. The timeline's seconds are events; it is NULL if no backward pass was seen. */
struct vp_tensor_timeline *vp_first_steps_finish(struct vp_first_steps *steps);

#endif
