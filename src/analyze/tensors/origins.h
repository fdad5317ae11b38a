/* What a stack's names tell of the tensors that it makes. */
#ifndef VP_ANALYZE_TENSORS_ORIGINS_H
#define VP_ANALYZE_TENSORS_ORIGINS_H

#include "analyze/model/holders.h"

struct vp_origin {
    enum vp_category named;  /* where the names settle it; else VP_NO_CATEGORY */
    const char *constructor; /* the frame of the innermost __init__, of any class; or NULL */
    bool makes_weights;      /* builds, moves or loads a module */
    bool in_forward;         /* of a module */
    bool in_loss;
    bool in_checkpoint; /* so the forward pass runs again within the backward one */
    bool in_backward;
    bool in_optimizer;   /* its own code, and not a closure that it calls */
    bool in_distributed; /* FSDP, or a collective */
};

struct vp_origin vp_origin_of(const struct vp_stack *stack);

/* Whether the stack runs the function of this frame, at any line. */
bool vp_stack_runs(const struct vp_stack *stack, const char *frame);

#endif
