/* Turns the stacks that leak into findings, one for each line. */
#ifndef VP_ANALYZE_TENSORS_LEAKS_FINDINGS_H
#define VP_ANALYZE_TENSORS_LEAKS_FINDINGS_H

#include "analyze/model/model.h"
#include "analyze/tensors/leaks_site.h"

struct vp_leaking_stack {
    const struct vp_stack *stack;
    struct vp_leak_verdict verdict;
    enum vp_errand errand;
    bool ran_out;
    double error_s; /* if it ran out; NaN if the file has no times */
};

/* Reorders and merges `stacks`. */
void vp_leak_add_findings(struct vp_model *model, const struct vp_process *process, int device,
                          struct vp_leaking_stack *stacks, size_t count);

#endif
