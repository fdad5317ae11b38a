#include "stats/meter.h"
#include "support/suite.h"

static struct vp_meter meter;

START_TEST(cover_agrees_with_a_plain_array)
{
    static char covered[40000];
    uint64_t seed = 2;
    for (int step = 0; step < 5000; step++) {
        int64_t start = (int64_t)vp_test_random(&seed, sizeof covered - 20);
        int64_t end = start + (int64_t)vp_test_random(&seed, 20), fresh = 0;
        for (int64_t at = start; at < end; covered[at++] = 1)
            fresh += !covered[at];
        ck_assert_int_eq(vp_cover_add(&meter.busy, start, end), fresh);
    }
}
END_TEST

START_TEST(a_full_cover_goes_on_counting)
{
    int64_t total = 0;
    for (int64_t at = 0; at < 3 * VP_COVER_INTERVALS; at++)
        total += vp_cover_add(&meter.busy, 4 * at, 4 * at + 2) +
                 vp_cover_add(&meter.busy, 4 * at + 1, 4 * at + 3);
    ck_assert_int_eq(total, 3 * 3 * VP_COVER_INTERVALS);
}
END_TEST

START_TEST(long_work_is_split_between_windows)
{
    struct vp_window first, second;
    vp_meter_start(&meter, 1000);
    vp_meter_busy(&meter, 1400, 2000);
    vp_meter_close_window(&meter, 2000, &first);
    vp_meter_busy(&meter, 1400, 2300);
    vp_meter_close_window(&meter, 3000, &second);
    ck_assert_int_eq(first.busy_ns, 600);
    ck_assert_int_eq(second.busy_ns, 300);
    ck_assert_int_eq(meter.run.busy_ns, 900);
}
END_TEST

START_TEST(a_mixed_batch_counts_for_no_single_direction)
{
    struct vp_traffic up = {.bytes[VP_H2D] = 50}, both = {.bytes = {[VP_H2D] = 7, [VP_D2H] = 9}};
    vp_meter_moved(&meter, &up, 0, 10);
    vp_meter_moved(&meter, &both, 5, 20);
    const struct vp_rate *rates = meter.window.rates;
    ck_assert(rates[VP_H2D].bytes == 50 && rates[VP_H2D].ns == 10 && rates[VP_D2H].bytes == 0);
    ck_assert(rates[VP_DIRECTIONS].bytes == 66 && rates[VP_DIRECTIONS].ns == 20);
}
END_TEST

void vp_test_add(TCase *tests)
{
    tcase_add_test(tests, cover_agrees_with_a_plain_array);
    tcase_add_test(tests, a_full_cover_goes_on_counting);
    tcase_add_test(tests, long_work_is_split_between_windows);
    tcase_add_test(tests, a_mixed_batch_counts_for_no_single_direction);
}
