/* The physical GPUs of a job. Ordinals differ from process to process, so they go by UUID. */
#ifndef VP_ANALYZE_MODEL_CARDS_H
#define VP_ANALYZE_MODEL_CARDS_H

#include "analyze/model/model.h"

struct vp_use {
    const struct vp_process *process;
    const struct vp_model_device *device;
};

struct vp_uses {
    struct vp_use *of; /* for the caller to free */
    size_t count;
};

/* Of the processes from `first` up to `end`, with those of one run and card together, by rank. */
struct vp_uses vp_uses_by_card(const struct vp_process *first, const struct vp_process *end);

/* How many from `first` on share its run and card. */
size_t vp_card_use_count(const struct vp_uses *uses, size_t first);

#endif
