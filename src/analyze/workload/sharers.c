#include "analyze/workload/sharers.h"

#include <stdlib.h>

#define NONE UINT32_MAX

/* The sharers of one offset form a skew heap, with the largest on top. */
struct vp_sharer {
    uint32_t left, right;
    uint32_t top; /* of the heap that this one is canonical for */
};

struct vp_sharers vp_sharers_open(const struct vp_workload *workload)
{
    struct vp_sharer *nodes = vp_model_allocate((workload->buffer_count + 1) * sizeof *nodes);
    for (uint32_t at = 0; at < workload->buffer_count; at++)
        nodes[at] = (struct vp_sharer){NONE, NONE, NONE};
    return (struct vp_sharers){workload, nodes, 0};
}

void vp_sharers_close(struct vp_sharers *sharers)
{
    free(sharers->nodes);
}

static int largest_first(const void *first, const void *second, void *buffers)
{
    uint32_t a = *(const uint32_t *)first, b = *(const uint32_t *)second;
    const struct vp_buffer *of = buffers;
    return of[a].size != of[b].size ? (of[a].size < of[b].size ? 1 : -1) : (a > b) - (a < b);
}

static uint32_t merge(struct vp_sharers *sharers, uint32_t a, uint32_t b)
{
    struct vp_sharer *nodes = sharers->nodes;
    uint32_t top = NONE, *link = &top;
    while (a != NONE && b != NONE) {
        uint32_t larger = largest_first(&a, &b, sharers->workload->buffers) < 0 ? a : b;
        b = larger == a ? b : a;
        a = nodes[larger].right;
        nodes[larger].right = nodes[larger].left;
        *link = larger;
        link = &nodes[larger].left;
    }
    *link = a == NONE ? b : a;
    return top;
}

static uint64_t size_of(const struct vp_sharers *sharers, uint32_t buffer)
{
    return buffer == NONE ? 0 : sharers->workload->buffers[buffer].size;
}

struct vp_resize vp_sharers_step(struct vp_sharers *sharers)
{
    uint32_t at = sharers->steps_done++;
    const struct vp_buffer *buffers = sharers->workload->buffers;
    const struct vp_step *step = &sharers->workload->steps[at];
    uint32_t *top = &sharers->nodes[buffers[step->buffer].canonical].top;
    uint64_t before = size_of(sharers, *top);
    if (!step->frees)
        *top = merge(sharers, *top, step->buffer);
    while (*top != NONE && !vp_buffer_is_live_after(&buffers[*top], at))
        *top = merge(sharers, sharers->nodes[*top].left, sharers->nodes[*top].right);
    return (struct vp_resize){before, size_of(sharers, *top)};
}

uint32_t *vp_sharers_live(const struct vp_sharers *sharers, uint32_t *count)
{
    const struct vp_workload *workload = sharers->workload;
    uint32_t *live = vp_model_allocate((workload->buffer_count + 1) * sizeof *live);
    *count = 0;
    for (uint32_t at = 0; at < workload->buffer_count; at++) {
        if (size_of(sharers, sharers->nodes[at].top))
            live[(*count)++] = sharers->nodes[at].top;
    }
    qsort_r(live, *count, sizeof *live, largest_first, workload->buffers);
    return live;
}

uint32_t *vp_workload_live_after(const struct vp_workload *workload, uint32_t step, uint32_t *count)
{
    struct vp_sharers sharers = vp_sharers_open(workload);
    while (sharers.steps_done <= step && sharers.steps_done < workload->step_count)
        vp_sharers_step(&sharers);
    uint32_t *live = vp_sharers_live(&sharers, count);
    vp_sharers_close(&sharers);
    return live;
}
