#include "analyze/plan/plan.h"

#include "analyze/plan/bound.h"
#include "analyze/plan/order.h"
#include "analyze/plan/placers.h"

#include <stdlib.h>

struct vp_plan vp_plan_make_with(const struct vp_workload *workload,
                                 const struct vp_plan_options *options)
{
    struct vp_workload_peak peak = vp_plan_bound(workload, options->alignment);
    struct vp_puzzle puzzle = vp_puzzle_make(workload, options->alignment);
    uint32_t *order = vp_plan_array(puzzle.piece_count, sizeof *order);
    uint64_t *offsets = vp_plan_array(puzzle.piece_count, sizeof *offsets);
    struct vp_skyline *skyline = vp_skyline_make(&puzzle);
    vp_order_pieces(&puzzle, VP_LONGEST_FIRST, order);
    vp_place_on_skyline(skyline, order, VP_NO_DEADLINE, offsets);
    struct vp_plan plan = {vp_plan_array(workload->buffer_count, sizeof *plan.offsets),
                           vp_puzzle_height(&puzzle, offsets),
                           peak.bytes,
                           peak.step,
                           options->alignment,
                           0};
    for (uint32_t at = 0; at < workload->buffer_count; at++)
        plan.offsets[at] = puzzle.piece_of[at] == VP_NO_PIECE ? 0 : offsets[puzzle.piece_of[at]];
    vp_skyline_free(skyline);
    free(order);
    free(offsets);
    vp_puzzle_free(&puzzle);
    return plan;
}

struct vp_plan vp_plan_make(const struct vp_workload *workload, double seconds, uint64_t seed)
{
    return vp_plan_make_with(workload, &(struct vp_plan_options){seconds, VP_ANY_ROUNDS, seed, 1});
}

void vp_plan_free(struct vp_plan *plan)
{
    free(plan->offsets);
    plan->offsets = NULL;
}
