/* A device's tensors as a file tells of them, whether it is our trace or PyTorch's snapshot.
 *
 * A file holds one or more stretches of events. Each opens with a state, which is empty if the
 * stretch begins with the run. A long run of ours has two: its first steps and its last minutes.
 * Of the time between them there are only levels, and states without events. */
#ifndef VP_ANALYZE_MODEL_TENSOR_EVENTS_H
#define VP_ANALYZE_MODEL_TENSOR_EVENTS_H

#include "analyze/model/holders.h"

struct vp_tensor_event {
    enum vp_tensor_action action;
    double time_s; /* NaN if the file has no times */
    uint64_t address;
    int64_t bytes;
    const struct vp_stack *stack; /* never NULL. A free has that of its allocation */
    bool is_expandable;           /* of a segment */
};

/* A tensor that is older than a state. Where there are too many to list, those of one stack come as
 * one, with no address. */
struct vp_older_tensor {
    uint64_t address;
    int64_t bytes, count;
    const struct vp_stack *stack;
    struct vp_progress born, died; /* of one of them. The second counts unless it `is_live` */
    bool is_live, was_at_peak;
};

struct vp_older_segment {
    uint64_t address;
    int64_t bytes;
    bool is_expandable;
};

struct vp_tensor_state {
    uint64_t sequence; /* how many events came before it */
    double time_s;
    enum vp_tensor_state_kind kind;
    bool knows_births; /* else `progress` and each `born` mean nothing, as in a snapshot */
    struct vp_progress progress;
    int64_t reserved_bytes, peak_reserved_bytes; /* or VP_UNKNOWN */

    /* The peak so far, which the tensors with `was_at_peak` add up to. 0 if it is not known. */
    int64_t peak_bytes, reserved_at_peak_bytes;
    double peak_time_s;
    struct vp_progress peak_progress;

    struct vp_older_tensor *tensors;
    size_t tensor_count;
    struct vp_older_segment *segments;
    size_t segment_count;
};

/* The run in windows of one length. For each stack, the least that it held in each window, which is
 * what stayed throughout. A stack that never kept anything through a window is not listed. */
struct vp_tensor_levels {
    size_t window_count;
    double window_s; /* window i ends at (i + 1) * window_s */
    struct vp_stack_levels {
        const struct vp_stack *stack; /* may recur; add them up */
        int64_t bytes[VP_MOST_LEVELS], count[VP_MOST_LEVELS];
    } * stacks;
    size_t stack_count;
};

#endif
