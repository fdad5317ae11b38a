/* A workload as a packing problem. Here an alias group, whose members share an offset, is one
 * buffer with a span for each member. Time is counted in sections, one for each run of allocations
 * with no free between them. */
#ifndef VP_ANALYZE_PLAN_PROBLEM_H
#define VP_ANALYZE_PLAN_PROBLEM_H

#include "analyze/workload/workload.h"

#define VP_NO_PLAN_BUFFER UINT32_MAX

/* So many bytes over the sections [begin, end). */
struct vp_plan_span {
    uint64_t size;
    uint32_t begin, end;
};

struct vp_plan_buffer {
    struct vp_plan_span hull; /* the smallest span that holds all of its own, which may overlap */
    uint32_t first_span, span_count;
};

struct vp_plan_problem {
    struct vp_plan_buffer *buffers; /* in the order of their first allocations */
    struct vp_plan_span *spans;     /* none is empty */
    /* For each of the workload's buffers; VP_NO_PLAN_BUFFER if its whole alias group is empty. */
    uint32_t *index_of;
    uint32_t buffer_count, span_count, section_count;
};

struct vp_plan_problem vp_plan_problem_make(const struct vp_workload *workload, uint64_t alignment);
void vp_plan_problem_free(struct vp_plan_problem *problem);

/* The arena that buffers at these offsets need. */
uint64_t vp_plan_problem_height(const struct vp_plan_problem *problem, const uint64_t *offsets);

static inline const struct vp_plan_span *vp_plan_buffer_spans(const struct vp_plan_problem *problem,
                                                              uint32_t buffer)
{
    return problem->spans + problem->buffers[buffer].first_span;
}

/* Zeroed, and never NULL, even for no items. */
static inline void *vp_plan_array(size_t count, size_t item_bytes)
{
    return vp_model_allocate((count + 1) * item_bytes);
}

#endif
