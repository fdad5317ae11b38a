/* Each placer opens with the fixed orders. Then a round moves a few buffers in one placer's order,
 * and keeps the change unless it packs clearly worse. */
#include "analyze/plan/search.h"

#include "analyze/plan/order.h"
#include "analyze/plan/placers.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#define BUFFERS_A_MOVE 100
#define MOST_MOVES 64
#define CONTESTANTS 8  /* of which the highest buffer is moved forward */
#define TOLERANCE 0.03 /* of the cost, so that a local minimum can be left */
#define HEIGHT_WEIGHT 0.25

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
};

/* SplitMix64, so that a seed means the same with any C library. */
static uint32_t random_below(struct search *search, uint32_t limit)
{
    uint64_t bits = search->random += UINT64_C(0x9e3779b97f4a7c15);
    bits = (bits ^ bits >> 30) * UINT64_C(0xbf58476d1ce4e5b9);
    bits = (bits ^ bits >> 27) * UINT64_C(0x94d049bb133111eb);
    return (uint32_t)(((bits ^ bits >> 31) >> 32) * limit >> 32);
}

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

/* Packs the trial order, which becomes the placer's own if it costs at most `allowed`. */
static bool try_order(struct search *search, enum placer placer, double allowed, int64_t deadline)
{
    struct attempt *trial = &search->trial, *kept = &search->kept[placer];
    size_t count = search->problem->buffer_count;
    if (!place(search, placer, deadline))
        return false;
    uint64_t height = vp_plan_problem_height(search->problem, trial->offsets);
    if (height < search->best->height) {
        search->best->height = height;
        memcpy(search->best->offsets, trial->offsets, count * sizeof *trial->offsets);
    }
    trial->cost = cost_of(search, trial->offsets, height);
    if (trial->cost <= allowed) {
        struct attempt former = *kept;
        *kept = *trial;
        *trial = former;
    }
    return true;
}

static bool is_perfect(const struct search *search)
{
    return search->best->height <= search->limits->bound;
}

static bool goes_on(const struct search *search)
{
    return !is_perfect(search) && search->rounds < search->limits->rounds &&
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
        if (is_quick ? is_perfect(search) : !goes_on(search))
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
        uint32_t rank = random_below(search, search->problem->buffer_count);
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
    bool is_guided = random_below(search, 2);
    uint32_t from = is_guided ? pick_high_buffer(search, offsets) : random_below(search, count);
    uint32_t to = random_below(search, is_guided ? from + 1 : count), buffer = order[from];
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
    for (uint32_t moves = 1 + random_below(search, most); moves; moves--)
        move_buffer(search, kept->offsets);
    double allowed = kept->cost * (1 + TOLERANCE * random_below(search, UINT32_MAX) / UINT32_MAX);
    search->rounds += try_order(search, placer, allowed, search->limits->deadline);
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
    while (goes_on(&search))
        try_moves(&search);

    for (int placer = 0; placer < PLACERS; placer++)
        attempt_free(&search.kept[placer]);
    attempt_free(&search.trial);
    vp_skyline_free(search.skyline);
    return search.rounds;
}
