/* A two-level segregated fit over a range of offsets, in constant time. Records are on the host. */
#ifndef VP_POOL_FIT_H
#define VP_POOL_FIT_H

#include <stdbool.h>
#include <stdint.h>

#define VP_FIT_UNIT UINT64_C(512)
#define VP_FIT_LEVELS 32
#define VP_FIT_STEPS 32
#define VP_FIT_MOST_BYTES (UINT64_C(1) << 44)

struct vp_extent {
    uint64_t offset, size;
    bool is_free;
    struct vp_extent *before, *after; /* by offset */
    struct vp_extent *prev, *next;    /* in its class, while it is free */
};

struct vp_fit {
    uint32_t used_levels;
    uint32_t used_steps[VP_FIT_LEVELS];
    struct vp_extent *first;
    struct vp_extent *spare_records;
    struct vp_extent *classes[VP_FIT_LEVELS][VP_FIT_STEPS];
};

/* Starts from zeroes. Sizes and offsets are multiples of the unit. */
bool vp_fit_start(struct vp_fit *fit, uint64_t offset, uint64_t size);
void vp_fit_end(struct vp_fit *fit);

/* A free extent of at least this size, and close to the smallest; or NULL. */
struct vp_extent *vp_fit_find(const struct vp_fit *fit, uint64_t size);

/* Takes a part of a free extent. NULL, with nothing changed, if there is no memory for records. */
struct vp_extent *vp_fit_take(struct vp_fit *fit, struct vp_extent *hole, uint64_t offset,
                              uint64_t size);

/* Returns the free extent that it has become part of. */
const struct vp_extent *vp_fit_free(struct vp_fit *fit, struct vp_extent *extent);

/* NULL, or the first broken invariant. Walks everything: for tests. */
const char *vp_fit_first_violation(const struct vp_fit *fit);

#endif
