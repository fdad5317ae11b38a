/* The exact search alone: through the command, the local search would hide a packing that it
 * wrongly rules out. */
#include "analyze/plan/exact.h"
#include "analyze/plan/placers.h"
#include "support/suite.h"

#define MOST_BUFFERS 128
#define MOST_SECTIONS 16
#define MOST_HEIGHT 16
#define SMALL_CASES 40000
#define PLANTED_CASES 1500

struct example {
    struct vp_plan_buffer buffers[MOST_BUFFERS];
    struct vp_plan_problem problem;
};

static void begin(struct example *example, uint32_t sections)
{
    example->problem = (struct vp_plan_problem){example->buffers, .section_count = sections};
}

static void add(struct example *example, uint64_t size, uint32_t begin, uint32_t end)
{
    ck_assert_uint_lt(example->problem.buffer_count, MOST_BUFFERS);
    example->buffers[example->problem.buffer_count++].hull =
        (struct vp_plan_span){size, begin, end};
}

static uint32_t bytes_at(uint64_t offset, uint64_t size)
{
    return ((UINT32_C(1) << size) - 1) << offset;
}

/* `taken` has a bit for each byte of each section. */
static bool is_free(const uint32_t *taken, struct vp_plan_span span, uint64_t offset)
{
    for (uint32_t at = span.begin; at < span.end; at++) {
        if (taken[at] & bytes_at(offset, span.size))
            return false;
    }
    return true;
}

static void toggle(uint32_t *taken, struct vp_plan_span span, uint64_t offset)
{
    for (uint32_t at = span.begin; at < span.end; at++)
        taken[at] ^= bytes_at(offset, span.size);
}

/* Tries every offset for every buffer from `next` on. */
static bool fits_by_brute_force(const struct vp_plan_problem *problem, uint64_t capacity,
                                uint32_t next, uint32_t *taken)
{
    if (next == problem->buffer_count)
        return true;
    struct vp_plan_span span = problem->buffers[next].hull;
    for (uint64_t offset = 0; offset + span.size <= capacity; offset++) {
        if (!is_free(taken, span, offset))
            continue;
        toggle(taken, span, offset);
        if (fits_by_brute_force(problem, capacity, next + 1, taken))
            return true;
        toggle(taken, span, offset);
    }
    return false;
}

/* A packing that it finds is checked. */
static bool fits_by_search(struct vp_exact *exact, const struct vp_plan_problem *problem,
                           uint64_t capacity)
{
    uint64_t offsets[MOST_BUFFERS];
    enum vp_exact_result result;
    do
        result = vp_exact_try(exact, capacity, VP_NO_DEADLINE, offsets);
    while (result == VP_EXACT_GAVE_UP);
    uint32_t taken[MOST_SECTIONS] = {0};
    for (uint32_t at = 0; result == VP_EXACT_FITS && at < problem->buffer_count; at++) {
        struct vp_plan_span span = problem->buffers[at].hull;
        if (offsets[at] + span.size > capacity || !is_free(taken, span, offsets[at]))
            ck_abort_msg("buffer %u overlaps another, or the end", at);
        toggle(taken, span, offsets[at]);
    }
    return result == VP_EXACT_FITS;
}

/* Nearly every section is full, since other inputs all but always fit their lower bound. */
static void make_crowded(struct example *example, uint64_t *seed)
{
    uint32_t sections = 5 + (uint32_t)vp_test_random(seed, 4);
    uint64_t height = 4 + vp_test_random(seed, 4), loads[MOST_SECTIONS] = {0};
    begin(example, sections);
    for (uint32_t at = 0; at < sections; at++) {
        while (loads[at] < height && (!loads[at] || vp_test_random(seed, 30))) {
            uint64_t size = vp_min(1 + vp_test_random(seed, 4), height - loads[at]);
            uint32_t end = (uint32_t)vp_min(at + 1 + vp_test_random(seed, 3), sections);
            add(example, size, at, end);
            for (uint32_t section = at; section < end; section++)
                loads[section] += size;
        }
    }
}

START_TEST(it_agrees_with_brute_force)
{
    int above_bound = 0;
    for (uint64_t number = 0; number < SMALL_CASES; number++) {
        struct example example;
        uint64_t seed = number;
        make_crowded(&example, &seed);
        struct vp_exact *exact = vp_exact_make(&example.problem, number);
        uint64_t bound = vp_exact_lower_bound(exact);
        /* From the top, so that it remembers packings that no longer fit. */
        for (uint64_t capacity = bound + 1; capacity + 1 >= bound && capacity; capacity--) {
            uint32_t taken[MOST_SECTIONS] = {0};
            bool fits = fits_by_search(exact, &example.problem, capacity);
            if (!fits && capacity >= bound) {
                above_bound++;
                ck_assert_msg(!fits_by_brute_force(&example.problem, capacity, 0, taken),
                              "case %d fits %d", (int)number, (int)capacity);
            }
        }
        vp_exact_free(exact);
    }
    ck_assert_int_ge(above_bound, 20);
}
END_TEST

/* Throws rectangles at the arena, and keeps those that land on free space. */
static void make_planted(struct example *example, uint64_t *seed)
{
    uint32_t taken[MOST_SECTIONS] = {0};
    begin(example, MOST_SECTIONS);
    for (int throws = 0; throws < 2000; throws++) {
        uint64_t size = 1 + vp_test_random(seed, 7), length = 1 + vp_test_random(seed, 7);
        uint32_t first = (uint32_t)vp_test_random(seed, MOST_SECTIONS + 1 - length);
        uint64_t offset = vp_test_random(seed, MOST_HEIGHT + 1 - size);
        struct vp_plan_span span = {size, first, first + (uint32_t)length};
        if (size * length > 1 && is_free(taken, span, offset)) {
            toggle(taken, span, offset);
            add(example, size, span.begin, span.end);
        }
    }
}

START_TEST(it_finds_a_packing_that_is_known_to_exist)
{
    for (uint64_t number = 0; number < PLANTED_CASES; number++) {
        struct example example;
        uint64_t seed = number;
        make_planted(&example, &seed);
        struct vp_exact *exact = vp_exact_make(&example.problem, number);
        ck_assert_msg(fits_by_search(exact, &example.problem, MOST_HEIGHT), "case %d", (int)number);
        vp_exact_free(exact);
    }
}
END_TEST

void vp_test_add(TCase *tests)
{
    tcase_add_test(tests, it_agrees_with_brute_force);
    tcase_add_test(tests, it_finds_a_packing_that_is_known_to_exist);
}
