#include "analyze/plan/plan.h"

#include "analyze/plan/placers.h"
#include "analyze/plan/search.h"

#include <stdlib.h>

static int64_t deadline_after(double seconds)
{
    double nanoseconds = seconds * (double)VP_SECOND;
    return nanoseconds < (double)INT64_MAX / 2 ? vp_clock_now() + (int64_t)nanoseconds
                                               : VP_NO_DEADLINE;
}

/* The file's offsets give only an order, so damaged ones cannot cause an overlap, and sound ones
 * give a packing that is no larger. */
static void start_from_given(const struct vp_workload *workload,
                             const struct vp_plan_problem *problem, struct vp_packing *packing)
{
    bool any_given = false;
    for (uint32_t at = 0; at < problem->buffer_count; at++)
        packing->offsets[at] = VP_NO_OFFSET;
    for (uint32_t at = 0; at < workload->buffer_count; at++) {
        const struct vp_buffer *buffer = &workload->buffers[at];
        if (buffer->size && buffer->given_offset != VP_NO_OFFSET) {
            packing->offsets[problem->index_of[at]] = buffer->given_offset;
            any_given = true;
        }
    }
    if (any_given) {
        vp_compact(problem, packing->offsets);
        packing->height = vp_plan_problem_height(problem, packing->offsets);
    }
}

struct vp_plan vp_plan_make_with(const struct vp_workload *workload,
                                 const struct vp_plan_options *options)
{
    int64_t deadline = deadline_after(options->seconds);
    struct vp_workload_peak peak = vp_workload_aligned_peak(workload, options->alignment);
    struct vp_plan plan = {vp_plan_array(workload->buffer_count, sizeof *plan.offsets),
                           .lower_bound_bytes = peak.bytes, .peak_step = peak.step,
                           .alignment = options->alignment, .is_optimal = true};
    if (!peak.bytes)
        return plan;

    struct vp_plan_problem problem = vp_plan_problem_make(workload, options->alignment);
    struct vp_packing best = {vp_plan_array(problem.buffer_count, sizeof *best.offsets),
                              .height = UINT64_MAX};
    struct vp_search_limits limits = {peak.bytes, options->rounds, options->seed, deadline};
    start_from_given(workload, &problem, &best);
    plan.rounds = vp_search(&problem, &limits, &best);
    plan.packed_bytes = best.height;
    plan.is_optimal = best.is_optimal;
    for (uint32_t at = 0; at < workload->buffer_count; at++) {
        if (problem.index_of[at] != VP_NO_PLAN_BUFFER)
            plan.offsets[at] = best.offsets[problem.index_of[at]];
    }
    free(best.offsets);
    vp_plan_problem_free(&problem);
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
