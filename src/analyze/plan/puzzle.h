/* A workload as shapes to pack. Buffers that share an offset make one piece. Time is counted in
 * sections, one for each run of allocations with no free between them. */
#ifndef VP_ANALYZE_PLAN_PUZZLE_H
#define VP_ANALYZE_PLAN_PUZZLE_H

#include "analyze/workload/workload.h"

#define VP_NO_PIECE UINT32_MAX

/* So many bytes over the sections [begin, end). */
struct vp_plan_span {
    uint64_t size;
    uint32_t begin, end;
};

struct vp_piece {
    struct vp_plan_span hull; /* the smallest span that holds all of its own, which may overlap */
    uint32_t first_span, span_count;
};

struct vp_puzzle {
    struct vp_piece *pieces;    /* in the order of their first allocations */
    struct vp_plan_span *spans; /* none is empty */
    uint32_t *piece_of;         /* for each buffer; VP_NO_PIECE if it and its groups are empty */
    uint32_t piece_count, span_count, section_count;
};

struct vp_puzzle vp_puzzle_make(const struct vp_workload *workload, uint64_t alignment);
void vp_puzzle_free(struct vp_puzzle *puzzle);

/* The arena that pieces at these offsets need. */
uint64_t vp_puzzle_height(const struct vp_puzzle *puzzle, const uint64_t *offsets);

static inline const struct vp_plan_span *vp_piece_spans(const struct vp_puzzle *puzzle,
                                                        uint32_t piece)
{
    return puzzle->spans + puzzle->pieces[piece].first_span;
}

/* Zeroed, and never NULL, even for no items. */
static inline void *vp_plan_array(size_t count, size_t item_bytes)
{
    return vp_model_allocate((count + 1) * item_bytes);
}

#endif
