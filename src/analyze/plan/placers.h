/* Ways to turn an order of the buffers into an offset for each. Any order gives a valid packing.
 * Those with a deadline, on vp_clock_now, return false once it has passed. */
#ifndef VP_ANALYZE_PLAN_PLACERS_H
#define VP_ANALYZE_PLAN_PLACERS_H

#include "analyze/plan/problem.h"
#include "base/clock.h"

#define VP_NO_DEADLINE INT64_MAX

/* Drops each buffer onto those before it, in the order of the offsets that they come with, in
 * O(n log n). If those were a valid packing, no buffer ends higher than it was. */
void vp_compact(const struct vp_plan_problem *problem, uint64_t *offsets);

enum vp_gap {
    VP_LOWEST_GAP,
    VP_TIGHTEST_GAP
};

/* Puts each buffer in a gap between those before it, in O(n^2). */
bool vp_place_in_gaps(const struct vp_plan_problem *problem, const uint32_t *order,
                      enum vp_gap choice, int64_t deadline, uint64_t *offsets);

/* Fills the arena from the bottom: a valley of the skyline gets the first buffer whose hull
 * fits on it, or else rises to its lower neighbour. A buffer is found in O(sqrt n) at worst. */
struct vp_skyline *vp_skyline_make(const struct vp_plan_problem *problem);
bool vp_place_on_skyline(struct vp_skyline *skyline, const uint32_t *order, int64_t deadline,
                         uint64_t *offsets);
void vp_skyline_free(struct vp_skyline *skyline);

/* Reads the clock at one turn of a loop in many. */
static inline bool vp_is_late(int64_t deadline, uint32_t turn)
{
    return turn % 256 == 0 && vp_clock_now() >= deadline;
}

#endif
