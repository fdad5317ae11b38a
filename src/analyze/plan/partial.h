/* A partial packing, built from the bottom up, with what can be inferred about the buffers that
 * are still to be placed. Every change can be undone. A buffer counts as its hull, and its
 * neighbours are the buffers that are live with it.
 *
 * The inferences hold for canonical packings, in which no buffer could move down into free space.
 * Any packing becomes canonical when its buffers are moved down, and that makes it no higher. */
#ifndef VP_ANALYZE_PLAN_PARTIAL_H
#define VP_ANALYZE_PLAN_PARTIAL_H

#include "analyze/plan/problem.h"

#define VP_NO_SECTION UINT32_MAX

struct vp_partial_buffer {
    uint64_t least;  /* its offset is at least this; once it is placed, exactly this */
    uint64_t ground; /* the highest top among its placed neighbours */
    bool is_placed;
    bool needs_support; /* it may not lie on `ground`, so it must lie on an unplaced neighbour */
};

struct vp_partial_section {
    uint64_t floor; /* the lowest `least` among its unplaced buffers */
    uint64_t load;  /* the sum of their sizes */
};

struct vp_partial {
    const struct vp_plan_problem *problem;
    struct vp_partial_buffer *buffers;
    struct vp_partial_section *sections; /* up to date after vp_partial_infer has succeeded */
    uint64_t work;                       /* turns of the inner loops so far */

    uint32_t *by_least;              /* the buffers, highest first */
    uint32_t stale_begin, stale_end; /* the sections that must be inferred again */
    struct vp_partial_change {
        uint32_t buffer;
        struct vp_partial_buffer before;
    } * trail;
    size_t trail_length, trail_capacity;
};

struct vp_partial vp_partial_make(const struct vp_plan_problem *problem);
void vp_partial_free(struct vp_partial *partial);

/* Takes back the changes since `trail_length` had this value. */
void vp_partial_undo(struct vp_partial *partial, size_t trail_length);

/* Takes back everything, after which the capacity may change. */
void vp_partial_clear(struct vp_partial *partial);

/* Brings the sections up to date. Returns one whose buffers cannot all end within `capacity`, or
 * VP_NO_SECTION. */
uint32_t vp_partial_infer(struct vp_partial *partial, uint64_t capacity);

/* Places a buffer at its `least`, which no unplaced neighbour may be able to go below. Two buffers
 * with one lifetime that touch can swap places, so with `ranks` only the one of the higher rank may
 * lie on the other. */
void vp_partial_place(struct vp_partial *partial, uint32_t buffer, const uint32_t *ranks);

/* Places a buffer at any offset and infers nothing, for when its neighbours are all placed so. */
void vp_partial_fix(struct vp_partial *partial, uint32_t buffer, uint64_t offset);

/* Rules out such a buffer's `least`. False if no canonical packing is then left. */
bool vp_partial_lift(struct vp_partial *partial, uint32_t buffer);

#endif
