/* The figures that explain an error, and what follows from them. */
#ifndef VP_ANALYZE_OOMS_VERDICT_H
#define VP_ANALYZE_OOMS_VERDICT_H

#include "analyze/model/model.h"

/* A size is 0 where nothing is known, unless it says otherwise. */
struct vp_oom_verdict {
    const struct vp_model_device *device;
    const struct vp_oom *oom;
    enum vp_diagnosis diagnosis;
    enum vp_oom_cause cause;

    int64_t room_bytes; /* the card, or the limit if that refused */
    int64_t free_bytes; /* of the room; or VP_UNKNOWN */
    int64_t requested_bytes, owned_bytes, code_bytes, context_bytes;
    int64_t tensor_bytes, unused_bytes; /* in PyTorch's cache */
    int64_t idle_bytes;                 /* in the driver's pools and ours */
    int64_t closed_bytes;               /* in caches that we cannot see into */
    const char *closed_cache;
    int64_t others_bytes;
    bool others_are_listed; /* by NVML; else they are what the card lacks */
    bool is_expandable;     /* PyTorch's segments are */

    /* What is at fault, and by how much. The stack is NULL if no code of this process is. */
    const struct vp_stack *stack;
    int64_t bytes;
    const struct vp_finding *leak; /* the largest */
    int64_t leaked_bytes;          /* of all leaks */
    struct vp_pinning {
        int64_t segment_count;
        enum vp_category category;
        int64_t tensor_bytes, segment_bytes; /* if there is one segment */
    } pinning;                               /* by `stack`, which so strands `bytes` */
    struct vp_holder most; /* the place that held the most, with no stack if none is known */
};

struct vp_oom_verdict vp_oom_judge(struct vp_model *model, const struct vp_process *process,
                                   const struct vp_model_device *device, const struct vp_oom *oom);

/* For the judge: names the stack at fault for fragmentation, if the segments are known. */
void vp_oom_find_pins(struct vp_model *model, struct vp_oom_verdict *verdict);

/* The sentences of struct vp_oom. */
const char *vp_oom_what(struct vp_model *model, const struct vp_oom_verdict *verdict);
const char *vp_oom_memory(struct vp_model *model, const struct vp_oom_verdict *verdict);
const char *vp_oom_why(struct vp_model *model, const struct vp_oom_verdict *verdict);
const char *vp_oom_advice(struct vp_model *model, const struct vp_oom_verdict *verdict);

const struct vp_oom_part *vp_oom_parts(struct vp_model *model,
                                       const struct vp_oom_verdict *verdict);

#endif
