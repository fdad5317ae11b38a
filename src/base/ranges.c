/* A treap whose priorities are a hash of the base, so that it needs no random state. */
#include "base/ranges.h"

static uint64_t priority(const struct vp_range *range)
{
    uint64_t x = range->base;
    x = (x ^ x >> 30) * UINT64_C(0xbf58476d1ce4e5b9);
    x = (x ^ x >> 27) * UINT64_C(0x94d049bb133111eb);
    return x ^ x >> 31;
}

void vp_ranges_insert(struct vp_ranges *ranges, struct vp_range *range)
{
    struct vp_range **link = &ranges->root;
    while (*link && priority(*link) > priority(range))
        link = &(*link)->child[range->base > (*link)->base];

    struct vp_range *rest = *link;
    struct vp_range **side[2] = {&range->child[0], &range->child[1]};
    *link = range;
    while (rest) {
        int above = rest->base > range->base;
        *side[above] = rest;
        side[above] = &rest->child[!above];
        rest = *side[above];
    }
    *side[0] = *side[1] = NULL;
}

void vp_ranges_remove(struct vp_ranges *ranges, struct vp_range *range)
{
    struct vp_range **link = &ranges->root;
    while (*link != range)
        link = &(*link)->child[range->base > (*link)->base];

    struct vp_range *side[2] = {range->child[0], range->child[1]};
    while (side[0] && side[1]) {
        int first = priority(side[1]) > priority(side[0]);
        *link = side[first];
        link = &side[first]->child[!first];
        side[first] = *link;
    }
    *link = side[0] ? side[0] : side[1];
}

struct vp_range *vp_ranges_overlap(const struct vp_ranges *ranges, uint64_t base, uint64_t size)
{
    struct vp_range *first = NULL;
    for (struct vp_range *node = ranges->root; node;) {
        int ends_before = node->base + node->size <= base;
        if (!ends_before)
            first = node;
        node = node->child[ends_before];
    }
    return first && size && (first->base <= base || first->base - base < size) ? first : NULL;
}
