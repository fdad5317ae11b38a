/* The rules that tell a leak from memory that only looks like one. Each stack is judged alone.
 *
 * A repeat is a backward pass, or else a return to the same stack after other code has
 * allocated. A leak grew in 8 repeats or more, or in 5 if memory then ran out and leaks held a
 * twentieth of the cache. A loop with a single stack needs twice as many. One that frees nothing
 * and calls no model looks like loading, and needs 33, or 10 if memory ran out. The growth must
 * last until the end of training, the end of the run's work, or an error. Later frees, as at
 * exit, hide nothing.
 *
 * These are not leaks:
 * - A bounded window, a replay buffer, or a data set cached in the first epoch: the loop went on
 *   for more than twice its longest pause without a new high.
 * - A cache that is filling up: under a quarter of its growth came in the later half.
 * - Gradient accumulation, a KV cache, or results gathered in each epoch: the stack has dropped
 *   such a pile before. A pile counts again once it is 16 times as tall, or twice at an error.
 * - Results that are joined, or one request's KV cache, without backward passes: a later tensor
 *   has the pile's size, or another tensor grew along with the pile, which was then dropped.
 * - Loading, or filling an arena, without backward passes: other work followed the growth.
 * - Building a model or an optimizer's state: constructors, .to(), loaders, comprehensions and
 *   torch.optim repeat only if other work lies between their calls.
 * - One forward pass through many layers: the loop made no more turns than the model has
 *   tensors, under 8 allocations for each of them, and in one turn under one for every two.
 * - Converting weights one by one, or refilling a ring: as many older tensors were freed.
 * - Loading weights in the user's own loop: it frees nothing, and a sixteenth of its tensors or
 *   more are tiny beside the largest, as norms and biases are.
 * - Optimizer state for layers that are unfrozen in turn: the stack has no more tensors than the
 *   model.
 * - A varying number of requests in flight: the floor beneath it rose in a few bursts.
 *
 * One tensor that is replaced by ever larger ones is a leak only if that ends in an error, it
 * explains much of the growth, no temporary grew with it, and it is not a known KV cache.
 *
 * In a long run, a slow leak is a stack whose level rose in 8 windows or more, steadily and up
 * to the end, and never fell by a quarter. */
#include "analyze/model/model.h"
#include "analyze/tensors/categories.h"
#include "analyze/tensors/leaks_site.h"

#include <fnmatch.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/param.h>

#define FEWEST_BEFORE_AN_ERROR 5
#define FEWEST_BARE_REPEATS 33
#define FEWEST_PAUSES 4

/* How many times taller than any pile that its stack has dropped a pile must be. */
#define TALLER 16
#define TALLER_AT_AN_ERROR 2

/* One forward pass makes up to five tensors for each of the model's. */
#define ALLOCS_A_WEIGHT 8
#define STRAY_ALLOCS 3 /* after a loop, these are no other work yet */
#define MOST_REPLACED 4
#define NAME_BYTES 64

/* A frame reads "function (file:line)", and from Python 3.11 on "Class.function (file:line)". */
static void copy_function(const char *frame, char name[static NAME_BYTES])
{
    size_t end = strcspn(frame, " ");
    const char *dot = memrchr(frame, '.', end), *start = dot ? dot + 1 : frame;
    snprintf(name, NAME_BYTES, "%.*s", (int)MIN(frame + end - start, NAME_BYTES), start);
}

static bool matches(const char *name, const char *patterns)
{
    return fnmatch(patterns, name, FNM_EXTMATCH) == 0;
}

enum vp_errand vp_errand_of(const struct vp_stack *stack, size_t *outermost_call)
{
    bool builds_model = false, builds_other = false, prints = false;
    for (size_t at = stack->count; at--;) {
        const char *frame = stack->frames[at];
        char name[NAME_BYTES];
        if (strstr(frame, "::")) /* C++ */
            continue;
        copy_function(frame, name);
        if (matches(name, "@(_wrapped_call_impl|_call_impl|forward)")) {
            *outermost_call = at;
            return VP_ERRAND_FORWARD;
        }
        builds_model |=
            matches(
                name,
                "@(__init__|_apply|__deepcopy__|from_pretrained|from_config|load_state_dict)") ||
            strstr(frame, "/torch/serialization.py") || strstr(frame, "/safetensors/");
        builds_other |= matches(name, "@(<listcomp>|<dictcomp>|<genexpr>|?(_|pre)load*)") ||
                        strstr(frame, "/torch/optim/");
        prints |= strstr(frame, "_tensor_str.py:") != NULL;
    }
    return prints         ? VP_ERRAND_PRINT
           : builds_model ? VP_ERRAND_BUILD_MODEL
           : builds_other ? VP_ERRAND_BUILD_OTHER
                          : VP_ERRAND_NONE;
}

/* A stack that has dropped a pile before will drop this one too, unless it is far taller. */
static bool will_drop_again(const struct vp_leak_site *site, bool is_error)
{
    int64_t rise = vp_leak_top(site) - site->drop.to_count;
    return site->deepest_drop &&
           rise <= site->deepest_drop * (is_error ? TALLER_AT_AN_ERROR : TALLER);
}

/* How many of its rises have outlasted what it usually drops. */
static size_t lasting_rises(const struct vp_leak_site *site, bool is_error)
{
    if (!will_drop_again(site, is_error))
        return site->rise_count;
    int64_t level = MIN(site->drop.to_count, site->highest - site->deepest_drop);
    return MIN((size_t)MAX(level - site->base, 0), site->rise_count);
}

/* Whether it has allocated as often since its last lasting rise as between the last two. */
static bool is_due(const struct vp_leak_site *site, size_t rises)
{
    const struct vp_rise *last = &site->rises[rises - 1];
    return site->allocs - 1 - last->turns[VP_TURN_ALLOC] >=
           last->turns[VP_TURN_ALLOC] - last[-1].turns[VP_TURN_ALLOC];
}

int64_t vp_leak_kept_bytes(const struct vp_leak_site *site, bool is_error)
{
    if (!will_drop_again(site, is_error))
        return site->top_bytes;
    size_t rises = lasting_rises(site, is_error);
    int64_t kept = site->drop.to_bytes;
    if (rises >= 2 && is_due(site, rises))
        kept = MIN(vp_sum(kept, kept / site->drop.to_count), site->top_bytes);
    return MAX(kept, site->top_bytes - site->drop.freed_bytes);
}

/* The repeats in which a stack grew, as places on some clock, in order. */
struct series {
    int64_t *at;
    size_t count;
};

/* Of the later half, since a loop's first turns are often unlike the rest. */
static int64_t longest_gap(struct series series)
{
    int64_t longest = 0;
    for (size_t at = MAX(series.count / 2, 1); at < series.count; at++)
        longest = MAX(longest, series.at[at] - series.at[at - 1]);
    return longest;
}

/* A cache that is filling up misses less and less often. */
static bool is_steady(struct series series)
{
    int64_t middle = series.at[0] + (series.at[series.count - 1] - series.at[0]) / 2;
    size_t later = 0;
    for (size_t at = 0; at < series.count; at++)
        later += series.at[at] > middle;
    return later * 4 >= series.count;
}

struct trial {
    const struct vp_leak_site *site;
    const struct vp_odometer *now;
    bool is_error;
    size_t rises;
    struct series series; /* with room for each rise */
};

static size_t fewest_repeats(const struct trial *trial)
{
    return trial->is_error ? FEWEST_BEFORE_AN_ERROR : VP_FEWEST_REPEATS;
}

/* A count that goes up and down at random has a floor too, which dates from its few deepest dips.
 * A leak beneath it raises the floor all along. */
static bool is_chance(const struct trial *trial)
{
    struct series series = trial->series;
    return will_drop_again(trial->site, trial->is_error) &&
           longest_gap(series) * FEWEST_PAUSES > series.at[series.count - 1] - series.at[0];
}

/* As when a ring of tensors is refilled from another line. What is live after a backward pass
 * varies little from one to the next. */
static bool takes_over_from_others(const struct trial *trial)
{
    const struct vp_rise *last = &trial->site->rises[trial->rises - 1];
    const struct vp_rise *middle = &trial->site->rises[trial->rises / 2];
    return llabs(last->at.live_after_pass - middle->at.live_after_pass) * 4 < last - middle;
}

static bool grew_by_pass(struct trial *trial)
{
    const struct vp_leak_site *site = trial->site;
    struct series *series = &trial->series;
    series->count = 0;
    for (size_t at = 0; at < trial->rises; at++) {
        int64_t pass = site->rises[at].at.passes;
        if (!series->count || pass != series->at[series->count - 1])
            series->at[series->count++] = pass;
    }
    return series->count >= fewest_repeats(trial) && is_steady(*series) && !is_chance(trial) &&
           trial->now->passes - site->highest_at.passes <= 2 * longest_gap(*series) &&
           !takes_over_from_others(trial);
}

/* The turns of a loop without backward passes. */
struct loop {
    const struct vp_rise *first, *last;
    enum vp_loop_turn turn;
    int64_t longest_pass_gap;
};

static struct loop find_turns(struct trial *trial, enum vp_loop_turn turn)
{
    const struct vp_rise *rises = trial->site->rises;
    struct series *series = &trial->series;
    struct loop loop = {rises, rises, turn, 0};
    series->count = 0;
    for (const struct vp_rise *rise = rises; rise < rises + trial->rises; rise++) {
        if (series->count && rise->turns[turn] == loop.last->turns[turn])
            continue;
        if (rise >= rises + trial->rises / 2)
            loop.longest_pass_gap =
                MAX(loop.longest_pass_gap, rise->at.passes - loop.last->at.passes);
        series->at[series->count++] = rise->at.allocs;
        loop.last = rise;
    }
    return loop;
}

#define DURING(loop, member) ((loop)->last->at.member - (loop)->first->at.member)

/* A loop over a model's layers has the same stacks as a loop over batches. But it makes no more
 * turns than the model has tensors, and only a few allocations for each of them, and no turn is
 * long enough to have used the whole model. */
static bool may_walk_the_model(const struct trial *trial, const struct loop *loop)
{
    const struct vp_odometer *start = &loop->first->at;
    int64_t turns = (int64_t)trial->series.count, in_forward = DURING(loop, forward_allocs);
    int64_t weights =
        in_forward && start->live_in_model ? start->live_in_model : start->live - trial->site->base;
    return turns <= weights * (loop->turn == VP_TURN_ENTRY ? 1
                               : in_forward                ? 4
                                                           : 2) &&
           DURING(loop, allocs) < weights * ALLOCS_A_WEIGHT && in_forward / turns < weights / 2 + 1;
}

/* As when each weight is converted: as many older tensors go as new ones come. */
static bool replaces_others(const struct loop *loop)
{
    return DURING(loop, live) * 4 < loop->last - loop->first;
}

static bool other_work_followed(const struct trial *trial, const struct loop *loop, bool is_bare)
{
    const struct vp_leak_site *site = trial->site;
    int64_t gap = longest_gap(trial->series);
    int64_t allowed = is_bare ? gap : MAX(2 * gap, 1 + STRAY_ALLOCS);
    return trial->now->allocs - site->highest_at.allocs > allowed ||
           trial->now->passes - site->highest_at.passes > loop->longest_pass_gap ||
           (site->fell_at >= 0 && site->fell_at < trial->now->allocs);
}

static bool grew_by_turn(struct trial *trial, enum vp_loop_turn turn, bool *is_bare)
{
    struct loop loop = find_turns(trial, turn);
    bool is_one_stack = turn == VP_TURN_ALLOC;
    size_t turns = trial->series.count;
    if (is_one_stack && (loop.last->turns[VP_TURN_ALLOC] - loop.first->turns[VP_TURN_ALLOC]) * 4 <
                            DURING(&loop, allocs) * 3)
        return false;
    *is_bare = !DURING(&loop, forward_allocs) && DURING(&loop, frees) * 2 < (int64_t)turns;
    if (*is_bare && (DURING(&loop, build_allocs) ||
                     vp_is_mix_of_weights(trial->site->allocs, trial->site->sizes.vectors)))
        return false;
    size_t fewest = *is_bare && !trial->is_error ? FEWEST_BARE_REPEATS
                    : *is_bare || is_one_stack   ? fewest_repeats(trial) * 2
                                                 : fewest_repeats(trial);
    return turns >= fewest && is_steady(trial->series) && !is_chance(trial) &&
           !may_walk_the_model(trial, &loop) && !replaces_others(&loop) &&
           !other_work_followed(trial, &loop, *is_bare);
}

static enum vp_repeat find_repeat(struct trial *trial, bool *is_bare)
{
    const struct vp_leak_site *site = trial->site;
    if (grew_by_pass(trial))
        return VP_BY_PASS;
    if (!site->stack->count) /* any code may be behind it, so a return means nothing */
        return VP_NO_REPEAT;
    bool may_loop_alone = site->errand == VP_ERRAND_NONE ||
                          (site->errand == VP_ERRAND_FORWARD && site->region->opener == site);
    for (enum vp_loop_turn turn = 0; turn < (may_loop_alone ? VP_TURNS : VP_TURN_ALLOC); turn++) {
        if (grew_by_turn(trial, turn, is_bare))
            return VP_BY_TURN;
    }
    return VP_NO_REPEAT;
}

/* An optimizer makes a weight's state once, which is late if the weight was frozen until then. */
static bool is_state_of_one_model(const struct vp_leak_site *site)
{
    return vp_leak_top(site) <= site->rises[0].at.live_in_model &&
           vp_origin_of(site->stack).in_optimizer;
}

struct vp_leak_verdict vp_leak_judge_pile(const struct vp_leak_site *site,
                                          const struct vp_odometer *now, bool is_error)
{
    struct trial trial = {site, now, is_error, lasting_rises(site, is_error), {0}};
    struct vp_leak_verdict verdict = {0};
    int64_t lasting = site->base + (int64_t)trial.rises;
    if (trial.rises < fewest_repeats(&trial) || (is_error && site->count * 4 < lasting * 3) ||
        is_state_of_one_model(site))
        return verdict;
    trial.series.at = vp_model_allocate(trial.rises * sizeof *trial.series.at);
    verdict.repeat = find_repeat(&trial, &verdict.is_bare);
    verdict.repeats = (int64_t)trial.series.count;
    verdict.bytes = MIN(vp_leak_kept_bytes(site, is_error), is_error ? site->bytes : INT64_MAX);
    verdict.count = lasting;
    free(trial.series.at);
    return verdict;
}

static bool gets_larger(const struct vp_leak_site *site)
{
    return site->sizes.records >= VP_FEWEST_REPEATS &&
           (site->allocs - site->sizes.record_at) * site->sizes.records <= 2 * site->allocs;
}

/* As by torch.cat or torch.stack, after the loop. Each piece may be smaller than its block. */
static bool joins(const struct vp_leak_site *site, const struct vp_leak_site *pile,
                  struct vp_leak_verdict verdict)
{
    int64_t slack = verdict.bytes / 10, bytes = site->sizes.largest;
    return site->allocs && site->first_alloc > pile->highest_at.allocs &&
           bytes - slack <= verdict.bytes &&
           bytes >= verdict.bytes - slack - vp_leak_top(pile) * VP_SMALLEST_BLOCK;
}

/* Attention over a cache makes a larger temporary for each token that the cache gains. */
bool vp_leak_was_used(const struct vp_leak_site *sites, const struct vp_leak_site *pile,
                      struct vp_leak_verdict verdict)
{
    for (const struct vp_leak_site *site = sites; site; site = site->hh.next) {
        if (joins(site, pile, verdict) ||
            (pile->fell_at >= 0 && site != pile && gets_larger(site) &&
             site->last_alloc >= pile->rises[pile->rise_count / 2].at.allocs))
            return true;
    }
    return false;
}

int64_t vp_leak_growing_temporaries(const struct vp_leak_site *sites)
{
    int64_t largest = 0;
    for (const struct vp_leak_site *site = sites; site; site = site->hh.next) {
        if (gets_larger(site) && site->sizes.streak < FEWEST_BEFORE_AN_ERROR)
            largest = MAX(largest, site->sizes.largest);
    }
    return largest;
}

/* With longer batches, each batch also replaces a smaller one. But then the temporaries grow too,
 * and they make most of the difference. A KV cache is meant to grow in this way. */
struct vp_leak_verdict vp_leak_judge_size(const struct vp_leak_site *site,
                                          const struct vp_leak_error *error)
{
    const struct vp_sizes *sizes = &site->sizes;
    if (!site->stack->count || sizes->streak < VP_FEWEST_REPEATS || !gets_larger(site) ||
        site->count > MOST_REPLACED || site->bytes < sizes->largest ||
        error->growing_temporary_bytes > sizes->largest / 8 ||
        vp_origin_of(site->stack).named == VP_KV_CACHE)
        return (struct vp_leak_verdict){0};
    double own =
        (double)site->bytes + (error->asker == site->stack ? (double)error->requested_bytes : 0);
    double wanted = (double)error->live_bytes + (double)error->requested_bytes;
    if (own < 0.4 * (wanted - (double)sizes->first_peak_bytes))
        return (struct vp_leak_verdict){0};
    return (struct vp_leak_verdict){VP_BY_SIZE, sizes->streak, site->bytes, site->count, false};
}

/* The last window may be short, and may hold the frees at exit. */
static size_t whole_windows(size_t windows)
{
    return windows ? MIN(windows, VP_MOST_LEVELS) - 1 : 0;
}

bool vp_leak_levels_fell(const struct vp_stack_levels *levels, size_t windows)
{
    int64_t highest = 0;
    for (size_t at = 0; at + 1 < whole_windows(windows); at++) {
        if (levels->count[at] < highest - highest / 4)
            return true;
        highest = MAX(highest, levels->count[at]);
    }
    return false;
}

struct vp_leak_verdict vp_leak_judge_levels(const struct vp_stack_levels *levels, size_t windows)
{
    int64_t grown[VP_MOST_LEVELS];
    struct series series = {grown, 0};
    struct vp_leak_verdict verdict = {0};
    for (size_t at = 0; at < whole_windows(windows); at++) {
        if (levels->count[at] <= verdict.count)
            continue;
        grown[series.count++] = (int64_t)at;
        verdict.count = levels->count[at];
        verdict.bytes = levels->bytes[at];
    }
    if (series.count < VP_FEWEST_REPEATS || vp_leak_levels_fell(levels, windows) ||
        !is_steady(series))
        return verdict;
    int64_t first = grown[0], last = grown[series.count - 1];
    int64_t at_middle = levels->count[(first + last) / 2];
    if ((int64_t)whole_windows(windows) - 1 - last <= 2 * longest_gap(series) &&
        verdict.count - at_middle >= (verdict.count - levels->count[first]) / 4)
        verdict.repeat = VP_BY_WINDOW;
    verdict.repeats = (int64_t)series.count;
    return verdict;
}
