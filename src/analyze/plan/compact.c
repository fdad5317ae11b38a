#include "analyze/plan/order.h"
#include "analyze/plan/placers.h"

#include <stdlib.h>

/* A node of a segment tree over the sections. */
struct level {
    uint64_t everywhere, somewhere; /* heights reached in its range */
};

static uint64_t height_under(const struct level *tree, uint32_t leaves,
                             const struct vp_plan_span *span)
{
    uint32_t first = leaves + span->begin, last = leaves + span->end - 1;
    uint64_t height = 0;
    for (uint32_t low = first, high = last + 1; low < high; low /= 2, high /= 2) {
        if (low & 1)
            height = vp_max(height, tree[low++].somewhere);
        if (high & 1)
            height = vp_max(height, tree[--high].somewhere);
    }
    for (; first; first /= 2, last /= 2)
        height = vp_max(height, vp_max(tree[first].everywhere, tree[last].everywhere));
    return height;
}

static void cover(struct level *node, uint64_t height)
{
    *node = (struct level){vp_max(node->everywhere, height), vp_max(node->somewhere, height)};
}

static void raise_to(struct level *tree, uint32_t leaves, const struct vp_plan_span *span,
                     uint64_t height)
{
    uint32_t first = leaves + span->begin, last = leaves + span->end - 1;
    for (uint32_t low = first, high = last + 1; low < high; low /= 2, high /= 2) {
        if (low & 1)
            cover(&tree[low++], height);
        if (high & 1)
            cover(&tree[--high], height);
    }
    for (; first; first /= 2, last /= 2) {
        tree[first].somewhere = vp_max(tree[first].somewhere, height);
        tree[last].somewhere = vp_max(tree[last].somewhere, height);
    }
}

void vp_compact(const struct vp_plan_problem *problem, uint64_t *offsets)
{
    uint32_t *order = vp_plan_array(problem->buffer_count, sizeof *order);
    vp_order_by(offsets, problem->buffer_count, order);
    uint32_t leaves = 1;
    while (leaves < problem->section_count)
        leaves *= 2;
    struct level *tree = vp_plan_array(2 * (size_t)leaves, sizeof *tree);
    for (uint32_t at = 0; at < problem->buffer_count; at++) {
        const struct vp_plan_span *spans = vp_plan_buffer_spans(problem, order[at]);
        uint32_t count = problem->buffers[order[at]].span_count;
        uint64_t offset = 0;
        for (const struct vp_plan_span *span = spans; span < spans + count; span++)
            offset = vp_max(offset, height_under(tree, leaves, span));
        for (const struct vp_plan_span *span = spans; span < spans + count; span++)
            raise_to(tree, leaves, span, offset + span->size);
        offsets[order[at]] = offset;
    }
    free(tree);
    free(order);
}
