/* What a report says of a device's tensors. */
#ifndef VP_ANALYZE_MODEL_TENSOR_MOMENT_H
#define VP_ANALYZE_MODEL_TENSOR_MOMENT_H

#include "analyze/model/holders.h"

#define VP_TENSOR_SLOTS 2048

enum vp_phase {
    VP_PHASE_UNKNOWN,
    VP_PHASE_SETUP, /* before the model first ran */
    VP_PHASE_FORWARD,
    VP_PHASE_LOSS,
    VP_PHASE_BACKWARD,
    VP_PHASE_OPTIMIZER
};

/* One tensor's place in a segment. What lies between blocks is free. */
struct vp_used_block {
    uint64_t address;
    int64_t bytes;
    const struct vp_stack *stack;
    enum vp_category category;
};

/* A range that the cache has from the driver. Expandable segments' pages are joined where they
 * touch. */
struct vp_cache_segment {
    uint64_t address;
    int64_t bytes, used_bytes;
    bool is_expandable;
    const struct vp_used_block *blocks; /* by address */
    size_t block_count;
};

/* The cache at one moment. Starts zeroed, which means unknown. */
struct vp_tensor_moment {
    double time_s; /* NaN if the file has no times */
    int64_t tensor_bytes;
    int64_t reserved_bytes;    /* or VP_UNKNOWN */
    struct vp_holders holders; /* largest first; they sum to `tensor_bytes` */
    int64_t step;              /* of training, from 1; VP_UNKNOWN if the run does not train */
    enum vp_phase phase;
    bool known;

    /* At an error alone, and only where each tensor is known. By address. */
    struct vp_cache_segment *segments;
    size_t segment_count;
    struct vp_used_block *blocks; /* the storage of the segments' */
};

/* Tensors by category over time. A slot has the moment at which their sum was highest within it. */
struct vp_tensor_timeline {
    double start_s, slot_s; /* in steps, if the device `is_by_step` */
    int count;
    struct vp_tensor_slot {
        int64_t bytes[VP_CATEGORIES];
        int64_t reserved_bytes; /* the highest in the slot, or VP_UNKNOWN */
    } slots[VP_TENSOR_SLOTS];
};

/* "forward", and so on; NULL for VP_PHASE_UNKNOWN. */
const char *vp_phase_name(enum vp_phase phase);

void vp_tensor_moment_free(struct vp_tensor_moment *moment);

#endif
