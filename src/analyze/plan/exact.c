/* A depth-first search over canonical packings, which partial.h defines. It follows the ideas of
 * Moffitt's MiniMalloc (ASPLOS 2023): section inference, dominance and partitioning.
 *
 * A valley is a run of sections with one floor, between higher floors. Nothing can go below a
 * buffer that could lie on a valley's floor, so there are just two cases: it lies there, or it lies
 * on a neighbour that is still unplaced. Each step takes the valley's section that looks most
 * constrained, and tries those two cases for the first such buffer in it.
 *
 * An early wrong choice can take very long to refute. So a try gives up after some dead ends, and
 * the next starts again with other preferences. Two things carry over: where the dead ends were,
 * and the packings that were found for independent parts. */
#include "analyze/plan/exact.h"

#include "analyze/plan/partial.h"
#include "analyze/plan/random.h"
#include "base/clock.h"

#include <stdlib.h>

#define DEAD_ENDS_A_TRY 100 /* times the try's term of Luby's sequence */
#define LEAST_NOISE 768     /* a buffer's measure is scaled by a number between these two */
#define MOST_NOISE 1408
#define PASSES_A_STEP 6 /* over the buffers and the sections, for the count of work */
#define NO_BUFFER VP_NO_PLAN_BUFFER

enum preference {
    BULKIEST,
    LONGEST,
    MOST_CROWDED, /* by the fullest of its sections, then the longest */
    PREFERENCES
};

/* Sections [begin, end) that no unplaced buffer reaches out of. */
struct part {
    uint32_t begin, end;
};

struct section {
    uint64_t load;      /* of all its buffers */
    uint64_t dead_ends; /* in all tries */
    /* The rest is for one step. */
    bool is_in_valley;
    int32_t joins;       /* the change in how many unplaced buffers join it to the one before */
    uint32_t candidates; /* buffers that could lie on its floor */
    uint32_t first_candidate;
};

/* A buffer's place in the last packing of a part that it was in. */
struct memory {
    uint64_t offset;
    uint64_t packing; /* which packing that was, from 1 */
};

struct vp_exact {
    const struct vp_plan_problem *problem;
    struct vp_partial partial;
    struct section *sections;
    struct memory *memories;
    uint32_t *ranks;
    uint64_t random, tries, packings;

    /* Of this try. */
    uint64_t capacity, dead_ends_left;
    int64_t deadline;
    bool follows_dead_ends;
};

static const struct vp_plan_span *hull_of(const struct vp_exact *exact, uint32_t buffer)
{
    return &exact->problem->buffers[buffer].hull;
}

static bool waits_in(const struct vp_exact *exact, uint32_t buffer, struct part part)
{
    const struct vp_plan_span *hull = hull_of(exact, buffer);
    return hull->begin >= part.begin && hull->end <= part.end &&
           !exact->partial.buffers[buffer].is_placed;
}

static enum vp_exact_result dead_end(struct vp_exact *exact, uint32_t section)
{
    exact->sections[section].dead_ends++;
    return exact->dead_ends_left-- ? VP_EXACT_CANNOT_FIT : VP_EXACT_GAVE_UP;
}

static void find_valleys(struct vp_exact *exact, struct part part)
{
    const struct vp_partial_section *known = exact->partial.sections;
    for (uint32_t begin = part.begin, end; begin < part.end; begin = end) {
        uint64_t floor = known[begin].floor;
        for (end = begin + 1; end < part.end && known[end].floor == floor;)
            end++;
        bool is_valley = (begin == part.begin || known[begin - 1].floor > floor) &&
                         (end == part.end || known[end].floor > floor);
        for (uint32_t at = begin; at < end; at++) {
            exact->sections[at].is_in_valley = is_valley;
            exact->sections[at].candidates = 0;
        }
    }
}

/* Counts each valley's candidates, unless it meets one that needs support, which it returns. */
static uint32_t find_candidates(struct vp_exact *exact, struct part part)
{
    for (uint32_t buffer = 0; buffer < exact->problem->buffer_count; buffer++) {
        const struct vp_plan_span *hull = hull_of(exact, buffer);
        const struct vp_partial_buffer *state = &exact->partial.buffers[buffer];
        if (!waits_in(exact, buffer, part) || !exact->sections[hull->begin].is_in_valley ||
            state->least != exact->partial.sections[hull->begin].floor)
            continue;
        if (state->needs_support)
            return buffer;
        for (uint32_t at = hull->begin; at < hull->end; at++) {
            struct section *section = &exact->sections[at];
            if (!section->candidates++ ||
                exact->ranks[buffer] < exact->ranks[section->first_candidate])
                section->first_candidate = buffer;
        }
        exact->partial.work += hull->end - hull->begin;
    }
    return NO_BUFFER;
}

/* The first candidate of the section with the fewest choices. Leaving its floor empty is one, if it
 * has room to spare. */
static uint32_t choose_candidate(const struct vp_exact *exact, struct part part)
{
    uint32_t chosen = NO_BUFFER;
    uint64_t least_slack = 0;
    double fewest = 0;
    for (uint32_t at = part.begin; at < part.end; at++) {
        const struct section *section = &exact->sections[at];
        if (!section->candidates)
            continue;
        const struct vp_partial_section *known = &exact->partial.sections[at];
        uint64_t slack = exact->capacity - known->floor - known->load;
        double choices = section->candidates + (slack > 0);
        if (exact->follows_dead_ends)
            choices /= (double)(section->dead_ends + 1);
        if (chosen == NO_BUFFER || choices < fewest || (choices == fewest && slack < least_slack)) {
            chosen = section->first_candidate;
            fewest = choices;
            least_slack = slack;
        }
    }
    return chosen;
}

/* The smallest part that has the section with the most dead ends, since a part that cannot be
 * packed is best found first. It is empty if every buffer is placed. */
static struct part hardest_part(struct vp_exact *exact, struct part whole)
{
    struct section *sections = exact->sections;
    for (uint32_t at = whole.begin; at <= whole.end; at++)
        sections[at].joins = 0;
    for (uint32_t buffer = 0; buffer < exact->problem->buffer_count; buffer++) {
        if (waits_in(exact, buffer, whole)) {
            sections[hull_of(exact, buffer)->begin + 1].joins++;
            sections[hull_of(exact, buffer)->end].joins--;
        }
    }
    struct part hardest = {0};
    uint64_t most = 0, most_here = 0;
    int32_t joined = 0;
    for (uint32_t begin = whole.begin, at = begin; at < whole.end; at++) {
        if (exact->partial.sections[at].load)
            most_here = vp_max(most_here, sections[at].dead_ends + 1);
        joined += sections[at + 1].joins;
        if (joined)
            continue;
        if (most_here > most) {
            hardest = (struct part){begin, at + 1};
            most = most_here;
        }
        begin = at + 1;
        most_here = 0;
    }
    return hardest;
}

/* If all of the part's buffers are free to lie on one level, one that lasts through the whole part
 * may as well go first: in any packing, it can swap places with all that is below it. */
static uint32_t find_base(const struct vp_exact *exact, struct part part)
{
    uint64_t floor = exact->partial.sections[part.begin].floor;
    uint32_t base = NO_BUFFER;
    for (uint32_t buffer = 0; buffer < exact->problem->buffer_count; buffer++) {
        if (!waits_in(exact, buffer, part))
            continue;
        const struct vp_partial_buffer *state = &exact->partial.buffers[buffer];
        if (state->needs_support || state->least != floor)
            return NO_BUFFER;
        if (hull_of(exact, buffer)->begin == part.begin && hull_of(exact, buffer)->end == part.end)
            base = buffer;
    }
    return base;
}

/* Places the part's buffers as they were once packed together, if that still fits. */
static bool recall(struct vp_exact *exact, struct part part)
{
    uint64_t packing = 0;
    for (uint32_t buffer = 0; buffer < exact->problem->buffer_count; buffer++) {
        if (!waits_in(exact, buffer, part))
            continue;
        const struct memory *memory = &exact->memories[buffer];
        if (!memory->packing || (packing && memory->packing != packing) ||
            memory->offset < exact->partial.buffers[buffer].ground ||
            memory->offset + hull_of(exact, buffer)->size > exact->capacity)
            return false;
        packing = memory->packing;
    }
    for (uint32_t buffer = 0; buffer < exact->problem->buffer_count; buffer++) {
        if (waits_in(exact, buffer, part))
            vp_partial_fix(&exact->partial, buffer, exact->memories[buffer].offset);
    }
    return true;
}

static void memorize(struct vp_exact *exact, size_t since)
{
    const struct vp_partial *partial = &exact->partial;
    exact->packings++;
    for (size_t at = since; at < partial->trail_length; at++) {
        uint32_t buffer = partial->trail[at].buffer;
        exact->memories[buffer] = (struct memory){partial->buffers[buffer].least, exact->packings};
    }
}

static enum vp_exact_result pack(struct vp_exact *exact, struct part part);

/* Parts are independent, so if one cannot be packed, no other packing of the rest will help. */
static enum vp_exact_result pack_apart(struct vp_exact *exact, struct part whole, struct part first)
{
    size_t since = exact->partial.trail_length;
    enum vp_exact_result result = recall(exact, first) ? VP_EXACT_FITS : pack(exact, first);
    if (result != VP_EXACT_FITS)
        return result;
    memorize(exact, since);
    return pack(exact, whole);
}

/* Places all of the part's buffers. Otherwise the caller must undo what was tried. */
static enum vp_exact_result pack(struct vp_exact *exact, struct part part)
{
    struct vp_partial *partial = &exact->partial;
    while (vp_clock_now() < exact->deadline) {
        partial->work +=
            PASSES_A_STEP * (uint64_t)(exact->problem->buffer_count + part.end - part.begin);
        uint32_t overfull = vp_partial_infer(partial, exact->capacity);
        if (overfull != VP_NO_SECTION)
            return dead_end(exact, overfull);
        struct part hardest = hardest_part(exact, part);
        if (hardest.begin == hardest.end)
            return VP_EXACT_FITS;
        if (hardest.begin != part.begin || hardest.end != part.end)
            return pack_apart(exact, part, hardest);

        uint32_t buffer = find_base(exact, part);
        if (buffer != NO_BUFFER) {
            vp_partial_place(partial, buffer, NULL);
            continue;
        }
        find_valleys(exact, part);
        buffer = find_candidates(exact, part);
        if (buffer == NO_BUFFER) {
            size_t before = partial->trail_length;
            buffer = choose_candidate(exact, part);
            vp_partial_place(partial, buffer, exact->ranks);
            enum vp_exact_result result = pack(exact, part);
            if (result != VP_EXACT_CANNOT_FIT)
                return result;
            vp_partial_undo(partial, before);
        }
        if (!vp_partial_lift(partial, buffer))
            return dead_end(exact,
                            (hull_of(exact, buffer)->begin + hull_of(exact, buffer)->end) / 2);
    }
    return VP_EXACT_LATE;
}

/* The larger, the sooner the buffer is tried. */
static double measure_of(struct vp_exact *exact, uint32_t buffer, enum preference preference)
{
    const struct vp_plan_span *hull = hull_of(exact, buffer);
    double length = (double)(hull->end - hull->begin) *
                    (LEAST_NOISE + vp_random_below(&exact->random, MOST_NOISE - LEAST_NOISE));
    if (preference != MOST_CROWDED)
        return preference == BULKIEST ? length * (double)hull->size : length;
    uint64_t fullest = 0;
    for (uint32_t at = hull->begin; at < hull->end; at++)
        fullest = vp_max(fullest, exact->sections[at].load);
    return (double)fullest + length / MOST_NOISE / exact->problem->section_count;
}

static int by_falling_measure(const void *first, const void *second, void *context)
{
    const double *measures = context;
    uint32_t a = *(const uint32_t *)first, b = *(const uint32_t *)second;
    if (measures[a] != measures[b])
        return measures[a] > measures[b] ? -1 : 1;
    return (a > b) - (a < b);
}

static void rank_buffers(struct vp_exact *exact)
{
    uint32_t count = exact->problem->buffer_count, *order = vp_plan_array(count, sizeof *order);
    double *measures = vp_plan_array(count, sizeof *measures);
    enum preference preference = vp_random_below(&exact->random, PREFERENCES);
    for (uint32_t at = 0; at < count; at++) {
        order[at] = at;
        measures[at] = measure_of(exact, at, preference);
    }
    qsort_r(order, count, sizeof *order, by_falling_measure, measures);
    for (uint32_t at = 0; at < count; at++)
        exact->ranks[order[at]] = at;
    free(measures);
    free(order);
}

/* 1, 1, 2, 1, 1, 2, 4, 1, ... from a `turn` of 1: each length of try gets about the same time. */
static uint64_t luby(uint64_t turn)
{
    for (;;) {
        uint64_t power = UINT64_C(1) << (63 - __builtin_clzll(turn));
        if (turn == 2 * power - 1)
            return power;
        turn -= power - 1;
    }
}

enum vp_exact_result vp_exact_try(struct vp_exact *exact, uint64_t capacity, int64_t deadline,
                                  uint64_t *offsets)
{
    exact->capacity = capacity;
    exact->deadline = deadline;
    exact->dead_ends_left = DEAD_ENDS_A_TRY * luby(++exact->tries);
    exact->follows_dead_ends = vp_random_below(&exact->random, 2);
    rank_buffers(exact);
    vp_partial_clear(&exact->partial);
    enum vp_exact_result result = pack(exact, (struct part){0, exact->problem->section_count});
    for (uint32_t at = 0; result == VP_EXACT_FITS && at < exact->problem->buffer_count; at++)
        offsets[at] = exact->partial.buffers[at].least;
    return result;
}

struct vp_exact *vp_exact_make(const struct vp_plan_problem *problem, uint64_t seed)
{
    struct vp_exact *exact = vp_model_allocate(sizeof *exact);
    *exact = (struct vp_exact){problem,
                               vp_partial_make(problem),
                               vp_plan_array(problem->section_count, sizeof *exact->sections),
                               vp_plan_array(problem->buffer_count, sizeof *exact->memories),
                               vp_plan_array(problem->buffer_count, sizeof *exact->ranks),
                               .random = seed};
    vp_partial_infer(&exact->partial, UINT64_MAX);
    for (uint32_t at = 0; at < problem->section_count; at++)
        exact->sections[at].load = exact->partial.sections[at].load;
    return exact;
}

void vp_exact_free(struct vp_exact *exact)
{
    vp_partial_free(&exact->partial);
    free(exact->sections);
    free(exact->memories);
    free(exact->ranks);
    free(exact);
}

uint64_t vp_exact_lower_bound(const struct vp_exact *exact)
{
    uint64_t bound = 0;
    for (uint32_t at = 0; at < exact->problem->section_count; at++)
        bound = vp_max(bound, exact->sections[at].load);
    return bound;
}

uint64_t vp_exact_work(const struct vp_exact *exact)
{
    return exact->partial.work;
}

uint64_t vp_exact_work_of_a_descent(const struct vp_plan_problem *problem)
{
    uint64_t a_step = PASSES_A_STEP * (uint64_t)(problem->buffer_count + problem->section_count);
    for (uint32_t at = 0; at < problem->buffer_count; at++)
        a_step += problem->buffers[at].hull.end - problem->buffers[at].hull.begin;
    return a_step * problem->buffer_count;
}
