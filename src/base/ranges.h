/* An ordered index of disjoint address ranges. Nodes are the caller's, and so is locking. */
#ifndef VP_BASE_RANGES_H
#define VP_BASE_RANGES_H

#include <stddef.h>
#include <stdint.h>

#define VP_CONTAINER(pointer, type, member) ((type *)((char *)(pointer)-offsetof(type, member)))

struct vp_range {
    uint64_t base;
    uint64_t size;
    struct vp_range *child[2];
};

struct vp_ranges {
    struct vp_range *root;
};

/* The range must overlap none in the index. */
void vp_ranges_insert(struct vp_ranges *ranges, struct vp_range *range);
void vp_ranges_remove(struct vp_ranges *ranges, struct vp_range *range);

/* The lowest range that overlaps [base, base + size), or NULL. Size 1 finds an address. */
struct vp_range *vp_ranges_overlap(const struct vp_ranges *ranges, uint64_t base, uint64_t size);

#endif
