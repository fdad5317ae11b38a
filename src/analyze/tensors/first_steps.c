#include "analyze/tensors/first_steps.h"

#include <stdlib.h>

#define MOST_STEPS 3
#define MOST_PASSES 32 /* for a run that accumulates gradients, or has no optimizer */

void vp_first_steps_note(struct vp_first_steps *steps, struct vp_progress progress, uint64_t event,
                         int64_t tensor_bytes, int64_t reserved_bytes, bool follows_gap)
{
    if (!steps->noted)
        steps->start = progress;
    uint64_t passes = progress.passes - steps->start.passes;
    /* Several optimizers may step after one pass. */
    uint64_t taken = progress.steps - steps->start.steps;
    steps->is_over |= (follows_gap && steps->noted) || passes > MOST_PASSES ||
                      (taken > MOST_STEPS && passes > MOST_STEPS);
    if (steps->is_over || (steps->noted && event == steps->last_event))
        return;
    steps->last_event = event;
    steps->has_trained = passes > 0;
    vp_tensor_chart_note(steps->chart, (double)steps->noted++, event, tensor_bytes, reserved_bytes,
                         false);
}

static void leave_empty(const void *self, double from_s, double to_s, struct vp_tensor_slot *slot)
{
    (void)self, (void)from_s, (void)to_s, (void)slot;
}

struct vp_tensor_timeline *vp_first_steps_finish(struct vp_first_steps *steps)
{
    struct vp_tensor_timeline *timeline = vp_tensor_chart_finish(steps->chart, leave_empty, NULL);
    if (steps->has_trained)
        return timeline;
    free(timeline);
    return NULL;
}
