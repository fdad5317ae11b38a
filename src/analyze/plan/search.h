/* Looks for the lowest packing. */
#ifndef VP_ANALYZE_PLAN_SEARCH_H
#define VP_ANALYZE_PLAN_SEARCH_H

#include "analyze/plan/problem.h"

struct vp_packing {
    uint64_t *offsets; /* one a buffer */
    uint64_t height;   /* UINT64_MAX while there is none */
    bool is_optimal;   /* it is at the bound, or the search has ruled out every lower one */
};

struct vp_search_limits {
    uint64_t bound; /* that no packing can go below */
    uint64_t rounds, seed;
    int64_t deadline;
};

/* Replaces `best` with each lower packing that it finds, and always leaves one there. The same
 * seed tries the same packings in the same order. Returns the rounds after the first plan. */
uint64_t vp_search(const struct vp_plan_problem *problem, const struct vp_search_limits *limits,
                   struct vp_packing *best);

#endif
