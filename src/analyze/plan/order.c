#include "analyze/plan/order.h"

#include <stdlib.h>

static int compare_keys(const void *first, const void *second, void *context)
{
    const uint64_t *keys = context;
    uint32_t a = *(const uint32_t *)first, b = *(const uint32_t *)second;
    if (keys[a] != keys[b])
        return keys[a] < keys[b] ? -1 : 1;
    return (a > b) - (a < b);
}

void vp_order_by(const uint64_t *keys, uint32_t count, uint32_t *order)
{
    for (uint32_t at = 0; at < count; at++)
        order[at] = at;
    qsort_r(order, count, sizeof *order, compare_keys, (void *)keys);
}

/* The workload's limits keep each product within 2^63. */
static uint64_t key_of(const struct vp_plan_span *hull, enum vp_order kind)
{
    uint64_t length = hull->end - hull->begin;
    switch (kind) {
    case VP_LONGEST_FIRST:
        return ~(length * VP_LARGEST_BUFFER + hull->size);
    case VP_LARGEST_FIRST:
        return ~(hull->size * VP_MOST_BUFFERS + length);
    case VP_BULKIEST_FIRST:
        return ~(hull->size * length);
    default:
        return (uint64_t)hull->begin * VP_MOST_BUFFERS + (VP_MOST_BUFFERS - length);
    }
}

void vp_order_buffers(const struct vp_plan_problem *problem, enum vp_order kind, uint32_t *order)
{
    uint64_t *keys = vp_plan_array(problem->buffer_count, sizeof *keys);
    for (uint32_t at = 0; at < problem->buffer_count; at++)
        keys[at] = key_of(&problem->buffers[at].hull, kind);
    vp_order_by(keys, problem->buffer_count, order);
    free(keys);
}
