/* Hulls are points (begin, end), and a search asks for a quadrant. The leaves of a binary tree hold
 * them in Z order, which keeps each subtree's points close together. */
#include "analyze/plan/waiting.h"

#include "analyze/plan/order.h"

#include <stdlib.h>

#define NO_RANK UINT32_MAX

struct node {
    uint32_t rank, begin, end; /* of the subtree's first buffer */
    uint32_t latest_begin, earliest_end;
};

static const struct node empty = {NO_RANK, 0, UINT32_MAX, 0, UINT32_MAX};

struct vp_waiting {
    const struct vp_plan_problem *problem;
    const uint32_t *order;
    uint32_t leaves, *leaf_of;
    struct node *tree; /* the children of node n are 2n and 2n + 1 */
};

static uint64_t interleave(uint64_t a, uint64_t b)
{
    uint64_t mixed = 0;
    for (int bit = 0; (a | b) >> bit; bit++)
        mixed |= (a >> bit & 1) << (2 * bit + 1) | (b >> bit & 1) << 2 * bit;
    return mixed;
}

struct vp_waiting *vp_waiting_make(const struct vp_plan_problem *problem)
{
    uint32_t count = problem->buffer_count, leaves = 1;
    while (leaves < count)
        leaves *= 2;
    struct vp_waiting *waiting = vp_model_allocate(sizeof *waiting);
    *waiting = (struct vp_waiting){problem, NULL, leaves, vp_plan_array(count, sizeof(uint32_t)),
                                   vp_plan_array(2 * (size_t)leaves, sizeof(struct node))};

    uint64_t *keys = vp_plan_array(count, sizeof *keys);
    uint32_t *order = vp_plan_array(count, sizeof *order);
    for (uint32_t at = 0; at < count; at++)
        keys[at] = interleave(problem->buffers[at].hull.begin, problem->buffers[at].hull.end);
    vp_order_by(keys, count, order);
    for (uint32_t at = 0; at < count; at++)
        waiting->leaf_of[order[at]] = leaves + at;
    for (uint32_t at = count; at < leaves; at++)
        waiting->tree[leaves + at] = empty;
    free(keys);
    free(order);
    return waiting;
}

static void refresh(struct node *tree, size_t at)
{
    const struct node *a = &tree[2 * at], *b = a + 1;
    tree[at] = a->rank < b->rank ? *a : *b;
    tree[at].latest_begin = (uint32_t)vp_max(a->latest_begin, b->latest_begin);
    tree[at].earliest_end = (uint32_t)vp_min(a->earliest_end, b->earliest_end);
}

void vp_waiting_fill(struct vp_waiting *waiting, const uint32_t *order)
{
    waiting->order = order;
    for (uint32_t rank = 0; rank < waiting->problem->buffer_count; rank++) {
        const struct vp_plan_span *hull = &waiting->problem->buffers[order[rank]].hull;
        waiting->tree[waiting->leaf_of[order[rank]]] =
            (struct node){rank, hull->begin, hull->end, hull->begin, hull->end};
    }
    for (uint32_t at = waiting->leaves - 1; at; at--)
        refresh(waiting->tree, at);
}

/* The lowest rank below `best` that fits, or `best`. A leaf is always decided. */
static uint32_t find(const struct node *tree, size_t at, uint32_t begin, uint32_t end,
                     uint32_t best)
{
    const struct node *node = &tree[at];
    if (node->rank >= best || node->latest_begin < begin || node->earliest_end > end)
        return best;
    if (node->begin >= begin && node->end <= end)
        return node->rank;
    size_t likelier = 2 * at + (tree[2 * at].rank != node->rank);
    return find(tree, likelier ^ 1, begin, end, find(tree, likelier, begin, end, best));
}

uint32_t vp_waiting_take(struct vp_waiting *waiting, uint32_t begin, uint32_t end)
{
    uint32_t rank = find(waiting->tree, 1, begin, end, NO_RANK);
    if (rank == NO_RANK)
        return VP_NO_PLAN_BUFFER;
    uint32_t buffer = waiting->order[rank], at = waiting->leaf_of[buffer];
    waiting->tree[at] = empty;
    while (at /= 2)
        refresh(waiting->tree, at);
    return buffer;
}

void vp_waiting_free(struct vp_waiting *waiting)
{
    free(waiting->leaf_of);
    free(waiting->tree);
    free(waiting);
}
