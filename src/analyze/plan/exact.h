/* Decides whether the buffers' hulls fit a capacity, by a complete search. */
#ifndef VP_ANALYZE_PLAN_EXACT_H
#define VP_ANALYZE_PLAN_EXACT_H

#include "analyze/plan/problem.h"

enum vp_exact_result {
    VP_EXACT_FITS,
    VP_EXACT_CANNOT_FIT,
    VP_EXACT_GAVE_UP, /* at this try's limit on dead ends */
    VP_EXACT_LATE
};

struct vp_exact *vp_exact_make(const struct vp_plan_problem *problem, uint64_t seed);
void vp_exact_free(struct vp_exact *exact);

/* One try, in a new order. Later tries may go on for longer, without limit, so that repeated tries
 * always end in an answer. `offsets` are set if the hulls fit. */
enum vp_exact_result vp_exact_try(struct vp_exact *exact, uint64_t capacity, int64_t deadline,
                                  uint64_t *offsets);

/* The most bytes of hulls that are live at once. */
uint64_t vp_exact_lower_bound(const struct vp_exact *exact);

/* Turns of the inner loops so far, as a measure of time that is the same on every machine. */
uint64_t vp_exact_work(const struct vp_exact *exact);

/* About the most work that it takes to place each buffer once. */
uint64_t vp_exact_work_of_a_descent(const struct vp_plan_problem *problem);

#endif
