#include "analyze/workload/alias_groups.h"

#include <stdlib.h>

#define NONE UINT32_MAX

/* The buffers of one alias group form a skew heap, with the largest on top. */
struct vp_alias {
    uint32_t left, right;
    uint32_t top; /* of the heap that this one is canonical for */
};

struct vp_alias_groups vp_alias_groups_open(const struct vp_workload *workload)
{
    struct vp_alias *nodes = vp_model_allocate((workload->buffer_count + 1) * sizeof *nodes);
    for (uint32_t at = 0; at < workload->buffer_count; at++)
        nodes[at] = (struct vp_alias){NONE, NONE, NONE};
    return (struct vp_alias_groups){workload, nodes, 0};
}

void vp_alias_groups_close(struct vp_alias_groups *groups)
{
    free(groups->nodes);
}

static int largest_first(const void *first, const void *second, void *buffers)
{
    uint32_t a = *(const uint32_t *)first, b = *(const uint32_t *)second;
    const struct vp_buffer *of = buffers;
    return of[a].size != of[b].size ? (of[a].size < of[b].size ? 1 : -1) : (a > b) - (a < b);
}

static uint32_t merge(struct vp_alias_groups *groups, uint32_t a, uint32_t b)
{
    struct vp_alias *nodes = groups->nodes;
    uint32_t top = NONE, *link = &top;
    while (a != NONE && b != NONE) {
        uint32_t larger = largest_first(&a, &b, groups->workload->buffers) < 0 ? a : b;
        b = larger == a ? b : a;
        a = nodes[larger].right;
        nodes[larger].right = nodes[larger].left;
        *link = larger;
        link = &nodes[larger].left;
    }
    *link = a == NONE ? b : a;
    return top;
}

static uint64_t size_of(const struct vp_alias_groups *groups, uint32_t buffer)
{
    return buffer == NONE ? 0 : groups->workload->buffers[buffer].size;
}

struct vp_resize vp_alias_groups_step(struct vp_alias_groups *groups)
{
    uint32_t at = groups->steps_done++;
    const struct vp_buffer *buffers = groups->workload->buffers;
    const struct vp_step *step = &groups->workload->steps[at];
    uint32_t *top = &groups->nodes[buffers[step->buffer].canonical].top;
    uint64_t before = size_of(groups, *top);
    if (!step->frees)
        *top = merge(groups, *top, step->buffer);
    while (*top != NONE && !vp_buffer_is_live_after(&buffers[*top], at))
        *top = merge(groups, groups->nodes[*top].left, groups->nodes[*top].right);
    return (struct vp_resize){before, size_of(groups, *top)};
}

uint32_t *vp_alias_groups_live(const struct vp_alias_groups *groups, uint32_t *count)
{
    const struct vp_workload *workload = groups->workload;
    uint32_t *live = vp_model_allocate((workload->buffer_count + 1) * sizeof *live);
    *count = 0;
    for (uint32_t at = 0; at < workload->buffer_count; at++) {
        if (size_of(groups, groups->nodes[at].top))
            live[(*count)++] = groups->nodes[at].top;
    }
    qsort_r(live, *count, sizeof *live, largest_first, workload->buffers);
    return live;
}

uint32_t *vp_workload_live_after(const struct vp_workload *workload, uint32_t step, uint32_t *count)
{
    struct vp_alias_groups groups = vp_alias_groups_open(workload);
    while (groups.steps_done <= step && groups.steps_done < workload->step_count)
        vp_alias_groups_step(&groups);
    uint32_t *live = vp_alias_groups_live(&groups, count);
    vp_alias_groups_close(&groups);
    return live;
}
