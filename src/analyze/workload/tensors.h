/* One stretch of a device's tensor events, held in memory and made whole: each free has its tensor,
 * among the older ones if the stretch did not allocate it. It comes from a snapshot or from our own
 * trace, and a workload's buffers are made from it. */
#ifndef VP_ANALYZE_WORKLOAD_TENSORS_H
#define VP_ANALYZE_WORKLOAD_TENSORS_H

#include "analyze/model/tensor_events.h"
#include "analyze/workload/workload.h"

#define VP_MOST_TENSOR_EVENTS ((size_t)4 * VP_MOST_BUFFERS)

struct vp_stretch {
    struct vp_tensor_state state; /* lists live tensors alone */
    struct vp_tensor_event *events;
    size_t event_count;
    bool is_past_limits;
    bool stops_early;                           /* the run is known to have had later events */
    struct vp_stretch_entry *addresses, *lumps; /* until it is played */
};

/* Copies the state. */
struct vp_stretch *vp_stretch_open(const struct vp_tensor_state *state);

void vp_stretch_add(struct vp_stretch *stretch, struct vp_tensor_event event);

/* After the events: a tensor that is known to be live at the end. */
void vp_stretch_add_survivor(struct vp_stretch *stretch, struct vp_tensor_event allocation);

/* Gives the empty workload a buffer for each tensor, the older ones first, and hands it the
 * stretch. False if that passes its limits. */
bool vp_stretch_play(struct vp_stretch *stretch, struct vp_workload *workload);

void vp_stretch_free(struct vp_stretch *stretch);

#endif
