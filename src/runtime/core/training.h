/* Follows PyTorch's backward passes and optimizer steps, for the trace. Hold no lock.
 *
 * Only a step's start has a hook. All else is noticed at the next event. A pass has begun when an
 * event comes from a thread that runs an autograd task. It has ended when the thread that called
 * backward() makes an event outside that call. A step has ended when its thread makes an event with
 * the optimizer's frame gone from its stack. */
#ifndef VP_RUNTIME_CORE_TRAINING_H
#define VP_RUNTIME_CORE_TRAINING_H

#include "trace/sites.h"

struct vp_pass {
    bool runs_here;               /* this thread is running an autograd task */
    const struct vp_site *caller; /* then, who called backward(); else NULL, as when unknown */
};

/* Call it before each event is recorded. */
struct vp_pass vp_training_poll(bool is_allocation);

void vp_training_note_saved_state(void);
void vp_training_note_step(void);

#endif
