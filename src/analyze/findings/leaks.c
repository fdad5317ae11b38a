/* The rules for leaks in plain CUDA. A step is a new high in both blocks and bytes, and pinned
 * and managed memory count too. A leak has 8 steps or more, and keeps three quarters of its
 * highest bytes. It may free them after all work, in the last 5 s or tenth of the run, if it
 * grew for 0.5 s or looped until a refusal. It may free them at any time if it grew steadily for
 * 10 minutes up to near the end.
 *
 * A stack grew in a loop if frees came between half of its steps, or if it grew for 1 s or more
 * with 20 device operations a step. A leak grew in one of these ways:
 * - Until it was refused, or in a loop until anything was. This does not count if the program
 *   went on, as after filling an arena, unless the growth was a loop of 1 s or more.
 * - Steadily up to the end, for 0.5 s and through half the run or 10 minutes, unless much of the
 *   work came after it.
 * - In a loop until the work ended, unless only frees made it a loop and the program then rested
 *   for 1 s and five times as long as it grew.
 * - Steadily and in a loop, for 1 s and a quarter of the run, unless the rate of frees and
 *   operations more than doubled afterwards, as it does after loading.
 *
 * Stacks that share their place are also judged together, which finds a line that recursion or
 * many callers reach. Together they must grow for 0.5 s, in two steps a stack or 32 in all. The
 * finding names the narrowest group that explains the growth. */
#include "analyze/findings/leaks.h"

#include <math.h>

#define FEWEST_STEPS 8
#define STEPS_FOR_ANY_STACKS 32
#define OPERATIONS_A_STEP 20
#define SHORTEST_GROWTH_S 0.5
#define SHORTEST_LOOP_S 1 /* operations are known only by the sample */
#define LONG_GROWTH_S 600
#define SHORTEST_REST_S 0.25
#define SAME_STEP_S 0.1
#define LONG_REST_S 1
#define SHUTDOWN_S 5 /* a framework's can be slow */
#define MOST_TOLD_APART 5

struct suspect {
    const struct vp_site_totals *totals;
    const struct vp_site_growth *growth;
    const struct vp_past_device *past;
    double run_s, growing_s, rest_s; /* the last: from its last step to the end */
    double operations_during, operations_after;
};

static bool submitted_between_steps(const struct suspect *suspect)
{
    return suspect->growing_s >= SHORTEST_LOOP_S &&
           suspect->operations_during >= (double)suspect->growth->steps * OPERATIONS_A_STEP;
}

/* Loading a model also grows step by step, but with only other allocations between the steps. */
static bool is_in_a_loop(const struct suspect *suspect)
{
    return suspect->growth->steps_after_frees >= suspect->growth->steps / 2 ||
           submitted_between_steps(suspect);
}

/* The middle step lies somewhere in the middle of the time. */
static bool is_steady(const struct suspect *suspect)
{
    const struct vp_site_growth *growth = suspect->growth;
    double middle_s = growth->times_s[growth->steps / growth->stride / 2] - growth->first.time_s;
    return suspect->growing_s >= SHORTEST_GROWTH_S && middle_s >= suspect->growing_s / 10 &&
           middle_s <= suspect->growing_s * 9 / 10;
}

static bool grew_with_the_run(const struct suspect *suspect)
{
    return is_steady(suspect) && suspect->rest_s <= suspect->growing_s / 3 &&
           suspect->growing_s >= fmin(suspect->run_s / 2, LONG_GROWTH_S);
}

static bool is_followed_by_work(const struct suspect *suspect)
{
    uint64_t allocs = suspect->past->allocs;
    return suspect->growth->last.allocs < allocs - allocs / 4 ||
           suspect->operations_after > fmax(OPERATIONS_A_STEP, suspect->operations_during / 2);
}

static bool rested(const struct suspect *suspect, double shortest_s)
{
    return suspect->rest_s >= fmax(shortest_s, 5 * suspect->growing_s);
}

static bool did_little_after(const struct suspect *suspect, struct vp_instant instant)
{
    return suspect->past->allocs - instant.allocs <= suspect->growth->steps / 4 &&
           suspect->past->device->last_operation_s <= instant.time_s;
}

/* A loader that frees its staging buffers looks like a loop, and then waits to be used. */
static bool outlasted_the_work(const struct suspect *suspect)
{
    return submitted_between_steps(suspect) ||
           (is_in_a_loop(suspect) && !rested(suspect, LONG_REST_S));
}

/* Loading and warming up are short, or far less busy than the work that they prepare. */
static bool grew_through_a_phase(const struct suspect *suspect)
{
    const struct vp_site_growth *growth = suspect->growth;
    double during = suspect->operations_during + (double)(growth->last.frees - growth->first.frees);
    uint64_t frees = growth->has_fallen ? growth->fall.frees : suspect->past->frees;
    double after = suspect->operations_after + (double)(frees - growth->last.frees);
    return is_in_a_loop(suspect) && is_steady(suspect) &&
           suspect->growing_s >= fmax(SHORTEST_LOOP_S, suspect->run_s / 4) &&
           during * suspect->rest_s >= after * suspect->growing_s / 2;
}

/* Any request of the loop may be the one that is refused. */
static bool looped_until_a_refusal(const struct suspect *suspect)
{
    const struct vp_past_device *past = suspect->past;
    return past->listed_ooms && is_in_a_loop(suspect) &&
           (suspect->totals->ooms ||
            fabs(past->ooms[past->listed_ooms - 1].time_s - suspect->growth->last.time_s) <=
                fmax(SAME_STEP_S, suspect->growing_s / 3));
}

/* An arena is filled until it is refused, too, but quickly, and the program goes on. */
static bool ran_out(const struct suspect *suspect)
{
    bool was_refused = suspect->totals->ooms, looped = looped_until_a_refusal(suspect);
    if (!was_refused && !looped)
        return false;
    if (looped && suspect->growing_s >= SHORTEST_LOOP_S)
        return true;
    if (!did_little_after(suspect, suspect->growth->last))
        return false;
    if (looped)
        return was_refused || !rested(suspect, SHUTDOWN_S);
    /* Without operations, a short rest may be the shutdown that the error began. */
    bool works = suspect->operations_after > (double)suspect->growth->steps * OPERATIONS_A_STEP / 4;
    return !rested(suspect, works ? SHORTEST_REST_S : LONG_REST_S);
}

static bool fell_at_exit(const struct suspect *suspect)
{
    const struct vp_site_growth *growth = suspect->growth;
    double left_s = growth->last.time_s + suspect->rest_s - growth->fall.time_s;
    bool was_stopped = looped_until_a_refusal(suspect);
    return (was_stopped || suspect->growing_s >= SHORTEST_GROWTH_S) &&
           did_little_after(suspect, growth->fall) &&
           left_s <= fmax(SHUTDOWN_S, suspect->run_s / 10);
}

/* Many stacks that each allocate once may only share a helper. */
static bool grew_enough(const struct suspect *suspect)
{
    const struct vp_site_totals *totals = suspect->totals;
    uint64_t fewest =
        vp_min(vp_max(FEWEST_STEPS, 2 * totals->verdict.stacks), STEPS_FOR_ANY_STACKS);
    return totals->growth.steps >= fewest &&
           (totals->stack || suspect->growing_s >= SHORTEST_GROWTH_S);
}

static const char until_it_ran_out[] = "until memory ran out";

/* How its growth ended, or NULL if that is no leak. */
static const char *judge(const struct suspect *suspect)
{
    static const char still_growing[] = "and was still growing near the end";
    bool has_fallen = suspect->growth->has_fallen;
    if (!grew_enough(suspect))
        return NULL;
    if (has_fallen && !fell_at_exit(suspect))
        return suspect->growing_s >= LONG_GROWTH_S && grew_with_the_run(suspect) ? still_growing
                                                                                 : NULL;
    if (ran_out(suspect))
        return until_it_ran_out;
    bool to_the_end = !is_followed_by_work(suspect) &&
                      (outlasted_the_work(suspect) || grew_with_the_run(suspect));
    if (!to_the_end && !grew_through_a_phase(suspect))
        return NULL;
    return has_fallen   ? "and was freed only at the end"
           : to_the_end ? still_growing
                        : "and kept it";
}

static struct suspect suspect_of(const struct vp_history *history,
                                 const struct vp_site_totals *totals)
{
    const struct vp_past_device *past = totals->key.device;
    const struct vp_timeline *samples = &past->device->sampled;
    double first_s = totals->growth.first.time_s, last_s = totals->growth.last.time_s;
    return (struct suspect){
        .totals = totals,
        .growth = &totals->growth,
        .past = past,
        .run_s = history->end_s - history->first_s,
        .growing_s = last_s - first_s,
        .rest_s = history->end_s - last_s,
        .operations_during = vp_timeline_total(samples, VP_RATE_OPERATIONS, first_s, last_s),
        .operations_after = vp_timeline_total(samples, VP_RATE_OPERATIONS, last_s, history->end_s)};
}

/* The narrower leaks say more, unless they are splinters of one or leave much of it out. */
static bool says_more(const struct vp_site_totals *totals)
{
    const struct vp_site_growth *growth = &totals->growth;
    const struct vp_leaks_below *below = &totals->verdict.below;
    if (!below->count)
        return true;
    uint64_t earlier_steps = vp_excess(below->first_alloc, growth->first.allocs); /* at most */
    if (vp_excess(growth->steps, earlier_steps + below->steps) > below->steps / 4)
        return true;
    return below->count > (totals->is_one_call ? 1 : MOST_TOLD_APART) &&
           below->bytes >= growth->highest.bytes / 4 * 3;
}

static void pass_up(const struct vp_site_totals *totals, struct vp_site_verdict *parent)
{
    const struct vp_site_verdict *own = &totals->verdict;
    const struct vp_site_growth *growth = &totals->growth;
    struct vp_leaks_below leaks =
        own->ending
            ? (struct vp_leaks_below){1, growth->steps, growth->highest.bytes, growth->first.allocs}
            : own->below;
    if (leaks.count && (!parent->below.count || leaks.first_alloc < parent->below.first_alloc))
        parent->below.first_alloc = leaks.first_alloc;
    parent->below.count += leaks.count;
    parent->below.steps += leaks.steps;
    parent->below.bytes += leaks.bytes;
    parent->stacks += own->stacks;
    if (!parent->example || own->example->growth.steps > parent->example->growth.steps)
        parent->example = own->example;
}

/* A cache's growth says nothing about what it holds. Where PyTorch ran, a stack that does not show
 * which library asked may be its cache's too. */
static bool may_be_a_cache(const struct vp_site_totals *totals)
{
    bool has_tensors = totals->key.device->device->figures.peak_tensor_bytes > 0;
    return totals->key.cache || (has_tensors && !totals->verdict.example->stack->library);
}

void vp_leaks_find(struct vp_history *history)
{
    struct vp_site_totals *last = history->all_totals;
    while (last && last->hh.next)
        last = last->hh.next;
    for (struct vp_site_totals *totals = last; totals; totals = totals->hh.prev) {
        if (totals->stack)
            totals->verdict =
                (struct vp_site_verdict){.example = totals, .stacks = totals->growth.steps > 0};
        if (totals->key.kind != VP_KIND_GRAPH && totals->growth.steps >= FEWEST_STEPS &&
            !may_be_a_cache(totals) && says_more(totals)) {
            struct suspect suspect = suspect_of(history, totals);
            totals->verdict.ending = judge(&suspect);
            totals->verdict.ran_out = totals->verdict.ending == until_it_ran_out;
        }
        if (totals->key.parent)
            pass_up(totals, &totals->key.parent->verdict);
    }
    for (struct vp_site_totals *totals = history->all_totals; totals; totals = totals->hh.next) {
        for (const struct vp_site_totals *above = totals->key.parent; above;
             above = above->key.parent) {
            if (above->verdict.ending)
                totals->verdict.ending = NULL;
        }
    }
}
