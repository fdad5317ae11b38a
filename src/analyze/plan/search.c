/* Two searches take turns, and a round is one turn. The local search opens each placer with the
 * fixed orders. Then it moves a few buffers in one placer's order, and keeps the change unless it
 * packs clearly worse. The exact search tries to fit a capacity below the best packing.
 *
 * Turns are dealt by counted work and never by the clock, so that a seed gives one plan. */
#include "analyze/plan/search.h"

#include "analyze/plan/exact.h"
#include "analyze/plan/order.h"
#include "analyze/plan/placers.h"
#include "analyze/plan/random.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#define BUFFERS_A_MOVE 100
#define MOST_MOVES 64
#define CONTESTANTS 8  /* of which the highest buffer is moved forward */
#define TOLERANCE 0.03 /* of the cost, so that a local minimum can be left */
#define HEIGHT_WEIGHT 0.25

/* Beyond these, the exact search gets too few tries in a few seconds to be of use. */
#define MOST_EXACT_BUFFERS 2048
#define MOST_EXACT_DESCENT (UINT64_C(1) << 26)
#define MOST_HALVINGS 4           /* of the way from the best packing down to the bound */
#define SKYLINE_WORK_A_BUFFER 200 /* in the units of vp_exact_work */

enum placer {
    SKYLINE,
    LOWEST_GAP,
    TIGHTEST_GAP,
    PLACERS
};

/* In spans: up to which all of a placer's openings are quick enough for the first plan, and up to
 * which it is worth trying at all. */
static const struct {
    uint32_t quick, useful;
} reach[PLACERS] = {{1 << 17, UINT32_MAX}, {1 << 11, 1 << 15}, {1 << 11, 1 << 15}};

struct attempt {
    uint32_t *order;
    uint64_t *offsets;
    double cost;
};

struct search {
    const struct vp_plan_problem *problem;
    const struct vp_search_limits *limits;
    struct vp_packing *best;
    struct vp_skyline *skyline;
    struct attempt kept[PLACERS], trial;
    uint64_t random, rounds;

    struct vp_exact *exact; /* NULL unless it is worth trying */
    uint64_t exact_random;
    uint64_t exact_bound; /* no packing of the hulls is lower */
    uint64_t unit;        /* that every size is a multiple of, and so every canonical height */
    uint64_t descent_work, local_work;
};

static double squared_excess(uint64_t height, uint64_t bound)
{
    double excess = height > bound ? (double)(height - bound) : 0;
    return excess * excess;
}

/* Most moves leave the height as it is, so the cost also counts all that lies above the bound. */
static double cost_of(const struct search *search, const uint64_t *offsets, uint64_t height)
{
    const struct vp_plan_problem *problem = search->problem;
    uint64_t bound = search->limits->bound;
    double sum = 0;
    for (uint32_t at = 0; at < problem->buffer_count; at++) {
        const struct vp_plan_span *hull = &problem->buffers[at].hull;
        sum += (hull->end - hull->begin) * (squared_excess(offsets[at] + hull->size, bound) -
                                            squared_excess(offsets[at], bound));
    }
    return sqrt(sum / problem->section_count) + HEIGHT_WEIGHT * (double)(height - bound);
}

static bool place(struct search *search, enum placer placer, int64_t deadline)
{
    const struct vp_plan_problem *problem = search->problem;
    struct attempt *trial = &search->trial;
    if (placer != SKYLINE)
        return vp_place_in_gaps(problem, trial->order,
                                placer == LOWEST_GAP ? VP_LOWEST_GAP : VP_TIGHTEST_GAP, deadline,
                                trial->offsets);
    if (!vp_place_on_skyline(search->skyline, trial->order, deadline, trial->offsets))
        return false;
    /* Hulls of groups leave room that their spans do not need. */
    if (problem->span_count > problem->buffer_count)
        vp_compact(problem, trial->offsets);
    return true;
}

/* Keeps the packing if it is the best so far, and returns its height. */
static uint64_t offer(struct search *search, const uint64_t *offsets)
{
    uint64_t height = vp_plan_problem_height(search->problem, offsets);
    if (height < search->best->height) {
        search->best->height = height;
        memcpy(search->best->offsets, offsets, search->problem->buffer_count * sizeof *offsets);
    }
    return height;
}

/* Packs the trial order, which becomes the placer's own if it costs at most `allowed`. */
static bool try_order(struct search *search, enum placer placer, double allowed, int64_t deadline)
{
    struct attempt *trial = &search->trial, *kept = &search->kept[placer];
    size_t count = search->problem->buffer_count;
    if (!place(search, placer, deadline))
        return false;
    search->local_work +=
        count * (placer == SKYLINE ? SKYLINE_WORK_A_BUFFER : SKYLINE_WORK_A_BUFFER / 2 + count);
    trial->cost = cost_of(search, trial->offsets, offer(search, trial->offsets));
    if (trial->cost <= allowed) {
        struct attempt former = *kept;
        *kept = *trial;
        *trial = former;
    }
    return true;
}

static bool is_optimal(const struct search *search)
{
    /* The spans of an alias group can pack lower than its hull. */
    bool are_hulls_exact = search->problem->span_count == search->problem->buffer_count;
    return search->best->height <= search->limits->bound ||
           (are_hulls_exact && search->best->height <= search->exact_bound);
}

static bool goes_on(const struct search *search)
{
    return !is_optimal(search) && search->rounds < search->limits->rounds &&
           vp_clock_now() < search->limits->deadline;
}

/* Tries the openings of the first plan, or else the others. */
static void try_openings(struct search *search, bool of_first_plan)
{
    uint32_t spans = search->problem->span_count;
    for (int opening = 0; opening < PLACERS * VP_ORDERS; opening++) {
        enum placer placer = opening / VP_ORDERS;
        bool is_quick = opening == 0 || spans <= reach[placer].quick;
        if (is_quick != of_first_plan || spans > reach[placer].useful)
            continue;
        if (is_quick ? is_optimal(search) : !goes_on(search))
            return;
        vp_order_buffers(search->problem, opening % VP_ORDERS, search->trial.order);
        bool finished = try_order(search, placer, search->kept[placer].cost,
                                  is_quick ? VP_NO_DEADLINE : search->limits->deadline);
        search->rounds += finished && !is_quick;
    }
}

static uint32_t pick_high_buffer(struct search *search, const uint64_t *offsets)
{
    uint32_t winner = 0;
    uint64_t highest = 0;
    for (int contestant = 0; contestant < CONTESTANTS; contestant++) {
        uint32_t rank = vp_random_below(&search->random, search->problem->buffer_count);
        uint32_t buffer = search->trial.order[rank];
        uint64_t top = offsets[buffer] + search->problem->buffers[buffer].hull.size;
        if (top > highest) {
            highest = top;
            winner = rank;
        }
    }
    return winner;
}

/* Moves a buffer that ended high to an earlier turn, or any buffer to any turn. */
static void move_buffer(struct search *search, const uint64_t *offsets)
{
    uint32_t *order = search->trial.order, count = search->problem->buffer_count;
    bool is_guided = vp_random_below(&search->random, 2);
    uint32_t from =
        is_guided ? pick_high_buffer(search, offsets) : vp_random_below(&search->random, count);
    uint32_t to = vp_random_below(&search->random, is_guided ? from + 1 : count),
             buffer = order[from];
    if (to < from)
        memmove(order + to + 1, order + to, (from - to) * sizeof *order);
    else
        memmove(order + from, order + from + 1, (to - from) * sizeof *order);
    order[to] = buffer;
}

/* The skyline is the quickest, so it gets every other round even while another placer leads. */
static enum placer next_placer(const struct search *search)
{
    enum placer leader = SKYLINE;
    for (enum placer placer = SKYLINE; placer < PLACERS; placer++) {
        if (search->kept[placer].cost < search->kept[leader].cost)
            leader = placer;
    }
    return search->rounds % 2 ? leader : SKYLINE;
}

static void try_moves(struct search *search)
{
    enum placer placer = next_placer(search);
    const struct attempt *kept = &search->kept[placer];
    uint32_t count = search->problem->buffer_count;
    uint32_t most = (uint32_t)vp_min(2 + count / BUFFERS_A_MOVE, MOST_MOVES);
    memcpy(search->trial.order, kept->order, count * sizeof *kept->order);
    for (uint32_t moves = 1 + vp_random_below(&search->random, most); moves; moves--)
        move_buffer(search, kept->offsets);
    double allowed =
        kept->cost * (1 + TOLERANCE * vp_random_below(&search->random, UINT32_MAX) / UINT32_MAX);
    search->rounds += try_order(search, placer, allowed, search->limits->deadline);
}

static uint64_t greatest_common_divisor(uint64_t a, uint64_t b)
{
    return b ? greatest_common_divisor(b, a % b) : a;
}

static void begin_exact(struct search *search)
{
    const struct vp_plan_problem *problem = search->problem;
    if (problem->buffer_count > MOST_EXACT_BUFFERS)
        return;
    search->descent_work = vp_exact_work_of_a_descent(problem);
    if (search->descent_work > MOST_EXACT_DESCENT)
        return;
    search->exact = vp_exact_make(problem, search->limits->seed);
    search->exact_random = ~search->limits->seed;
    search->exact_bound = vp_exact_lower_bound(search->exact);
    for (uint32_t at = 0; at < problem->buffer_count; at++)
        search->unit = greatest_common_divisor(problem->buffers[at].hull.size, search->unit);
}

/* The two searches get the same share of the work. */
static bool is_exact_next(const struct search *search)
{
    return search->exact && search->exact_bound < search->best->height &&
           vp_exact_work(search->exact) + search->descent_work <= search->local_work;
}

/* A tight capacity prunes the most, and many inputs fit their bound, so half of the tries are for
 * that. The others are for part of the way down to it. */
static uint64_t next_capacity(struct search *search)
{
    uint64_t units = (search->best->height - search->exact_bound - 1) / search->unit;
    if (vp_random_below(&search->exact_random, 2))
        return search->exact_bound;
    uint32_t halvings = 1 + vp_random_below(&search->exact_random, MOST_HALVINGS);
    return search->exact_bound + (units - (units >> halvings)) * search->unit;
}

static void try_exact(struct search *search)
{
    uint64_t capacity = next_capacity(search), *offsets = search->trial.offsets;
    enum vp_exact_result result =
        vp_exact_try(search->exact, capacity, search->limits->deadline, offsets);
    if (result == VP_EXACT_FITS) {
        /* This takes only their order from the offsets, so the plan cannot have an overlap. */
        vp_compact(search->problem, offsets);
        offer(search, offsets);
    } else if (result == VP_EXACT_CANNOT_FIT) {
        search->exact_bound = capacity + search->unit;
    }
    search->rounds += result != VP_EXACT_LATE;
}

static struct attempt attempt_make(const struct vp_plan_problem *problem)
{
    return (struct attempt){vp_plan_array(problem->buffer_count, sizeof(uint32_t)),
                            vp_plan_array(problem->buffer_count, sizeof(uint64_t)), INFINITY};
}

static void attempt_free(struct attempt *attempt)
{
    free(attempt->order);
    free(attempt->offsets);
}

uint64_t vp_search(const struct vp_plan_problem *problem, const struct vp_search_limits *limits,
                   struct vp_packing *best)
{
    struct search search = {problem,
                            limits,
                            best,
                            vp_skyline_make(problem),
                            .trial = attempt_make(problem),
                            .random = limits->seed};
    for (int placer = 0; placer < PLACERS; placer++)
        search.kept[placer] = attempt_make(problem);

    try_openings(&search, true);
    try_openings(&search, false);
    if (goes_on(&search))
        begin_exact(&search);
    while (goes_on(&search)) {
        if (is_exact_next(&search))
            try_exact(&search);
        else
            try_moves(&search);
    }
    best->is_optimal = is_optimal(&search);

    if (search.exact)
        vp_exact_free(search.exact);
    for (int placer = 0; placer < PLACERS; placer++)
        attempt_free(&search.kept[placer]);
    attempt_free(&search.trial);
    vp_skyline_free(search.skyline);
    return search.rounds;
}
