#include "analyze/plan/bound.h"

#include "analyze/plan/order.h"

#include <stdlib.h>

#define NONE UINT32_MAX

/* The sharers of one offset form a skew heap, with the largest on top. */
struct sharer {
    uint32_t left, right;
    uint32_t top; /* of the heap that this one is canonical for */
};

static uint32_t merge(const struct vp_buffer *buffers, struct sharer *sharers, uint32_t a,
                      uint32_t b)
{
    uint32_t top = NONE, *link = &top;
    while (a != NONE && b != NONE) {
        uint32_t larger = buffers[a].size > buffers[b].size ? a : b;
        b = larger == a ? b : a;
        a = sharers[larger].right;
        sharers[larger].right = sharers[larger].left;
        *link = larger;
        link = &sharers[larger].left;
    }
    *link = a == NONE ? b : a;
    return top;
}

struct vp_workload_peak vp_plan_bound(const struct vp_workload *workload, uint64_t alignment)
{
    const struct vp_buffer *buffers = workload->buffers;
    struct sharer *sharers = vp_plan_array(workload->buffer_count, sizeof *sharers);
    for (uint32_t at = 0; at < workload->buffer_count; at++)
        sharers[at] = (struct sharer){NONE, NONE, NONE};

    struct vp_workload_peak peak = {0};
    uint64_t live = 0;
    for (uint32_t at = 0; at < workload->step_count; at++) {
        const struct vp_step *step = &workload->steps[at];
        uint32_t *top = &sharers[buffers[step->buffer].canonical].top;
        live -= *top == NONE ? 0 : vp_aligned(buffers[*top].size, alignment);
        if (!step->frees)
            *top = merge(buffers, sharers, *top, step->buffer);
        while (*top != NONE && !vp_buffer_is_live_after(&buffers[*top], at))
            *top = merge(buffers, sharers, sharers[*top].left, sharers[*top].right);
        live += *top == NONE ? 0 : vp_aligned(buffers[*top].size, alignment);
        if (live > peak.bytes)
            peak = (struct vp_workload_peak){live, at};
    }
    free(sharers);
    return peak;
}

uint32_t *vp_plan_live_buffers(const struct vp_workload *workload, uint32_t step, uint32_t *count)
{
    const struct vp_buffer *buffers = workload->buffers;
    uint64_t *keys = vp_plan_array(workload->buffer_count, sizeof *keys);
    uint32_t *order = vp_plan_array(workload->buffer_count, sizeof *order);
    bool *counted = vp_plan_array(workload->buffer_count, sizeof *counted);
    for (uint32_t at = 0; at < workload->buffer_count; at++)
        keys[at] = ~buffers[at].size;
    vp_order_by(keys, workload->buffer_count, order);

    *count = 0;
    for (uint32_t at = 0; at < workload->buffer_count; at++) {
        const struct vp_buffer *buffer = &buffers[order[at]];
        if (buffer->size && vp_buffer_is_live_after(buffer, step) && !counted[buffer->canonical]) {
            counted[buffer->canonical] = true;
            order[(*count)++] = order[at];
        }
    }
    free(keys);
    free(counted);
    return order;
}
