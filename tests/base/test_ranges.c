#include "base/ranges.h"
#include "support/suite.h"

#define SPACE 512

START_TEST(agrees_with_a_plain_array)
{
    static struct vp_range nodes[SPACE], *owner[SPACE];
    struct vp_ranges ranges = {0};
    uint64_t seed = 1;
    for (int step = 0; step < 20000; step++) {
        uint64_t size = 1 + vp_test_random(&seed, 8), base = vp_test_random(&seed, SPACE - size);
        struct vp_range *lowest = NULL;
        for (uint64_t at = base; at < base + size && !lowest; at++)
            lowest = owner[at];
        ck_assert_ptr_eq(vp_ranges_overlap(&ranges, base, size), lowest);

        struct vp_range *changed = lowest ? lowest : &nodes[base];
        if (lowest) {
            vp_ranges_remove(&ranges, lowest);
        } else {
            *changed = (struct vp_range){.base = base, .size = size};
            vp_ranges_insert(&ranges, changed);
        }
        for (uint64_t at = 0; at < changed->size; at++)
            owner[changed->base + at] = lowest ? NULL : changed;
    }
}
END_TEST

START_TEST(a_query_may_be_empty_or_run_past_the_end)
{
    struct vp_range range = {.base = 100, .size = 10};
    struct vp_ranges ranges = {0};
    vp_ranges_insert(&ranges, &range);
    ck_assert_ptr_null(vp_ranges_overlap(&ranges, 105, 0));
    ck_assert_ptr_eq(vp_ranges_overlap(&ranges, 50, UINT64_MAX), &range);
}
END_TEST

void vp_test_add(TCase *tests)
{
    tcase_add_test(tests, agrees_with_a_plain_array);
    tcase_add_test(tests, a_query_may_be_empty_or_run_past_the_end);
}
