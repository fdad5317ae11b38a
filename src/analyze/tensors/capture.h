/* Gathers the tensors of one moment. A tensor's category is known only when it ends, so each is
 * added then, if it lived at that moment. */
#ifndef VP_ANALYZE_TENSORS_CAPTURE_H
#define VP_ANALYZE_TENSORS_CAPTURE_H

#include "analyze/model/tensor_events.h"
#include "analyze/model/tensor_moment.h"

/* Starts zeroed. */
struct vp_moment_capture {
    struct vp_tensor_moment moment; /* the caller sets its figures */
    uint64_t event;                 /* tensors made up to this one lived at it */
    struct vp_progress progress;

    size_t block_count, block_capacity, segment_capacity;
    bool lacks_addresses;
};

/* Forgets what it had, and keeps its storage. */
void vp_capture_reset(struct vp_moment_capture *capture);

/* Add the segments first, by address. Without any, the tensors' places are not kept. */
void vp_capture_add_segment(struct vp_moment_capture *capture, struct vp_older_segment segment);

/* `address` is 0 for a group of tensors. */
void vp_capture_add(struct vp_moment_capture *capture, uint64_t address, struct vp_holder holder);

/* The moment is the caller's, and the capture is left zeroed. */
struct vp_tensor_moment vp_capture_finish(struct vp_moment_capture *capture);

#endif
