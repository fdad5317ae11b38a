#include "base/clock.h"
#include "base/quantity.h"
#include "support/suite.h"

static const char *const eight_gib[] = {"8G",    "8g",   "8GB",        "8Gi",     "8 GiB",
                                        "8192M", "8.0G", "8589934592", "\t8 gib "};
static const char *const bad_sizes[] = {"",        "-1",   "0,25G", "256X",  "G",
                                        "1e3",     "0x10", "8G8",   "1..5G", "9223372036854775808",
                                        "8388608T"};

START_TEST(every_spelling_gives_the_same_size)
{
    uint64_t bytes = 0;
    ck_assert(vp_parse_size(eight_gib[_i], &bytes));
    ck_assert_uint_eq(bytes, 8 * VP_GIB);
}
END_TEST

START_TEST(a_bad_size_changes_nothing)
{
    uint64_t bytes = 7;
    ck_assert_msg(!vp_parse_size(bad_sizes[_i], &bytes), "%s", bad_sizes[_i]);
    ck_assert_uint_eq(bytes, 7);
}
END_TEST

static int64_t time_of(const char *text)
{
    int64_t ns = -1;
    return vp_parse_time(text, &ns) ? ns : -1;
}

START_TEST(times)
{
    ck_assert_int_eq(time_of("250ms"), 250 * VP_MS);
    ck_assert_int_eq(time_of(" 1.5 S"), 1500 * VP_MS);
    ck_assert_int_eq(time_of("2m"), 120 * VP_SECOND);
    ck_assert_int_eq(time_of("1h"), 3600 * VP_SECOND);
    ck_assert_int_eq(time_of("0.01"), 10 * VP_MS);
    ck_assert_int_eq(time_of("1d"), -1);
    ck_assert_int_eq(time_of("99999999999h"), -1);
}
END_TEST

START_TEST(labels)
{
    struct vp_size_label small = vp_size_label(512), large = vp_size_label(17 * VP_GIB / 2);
    ck_assert_str_eq(small.text, "512 B");
    ck_assert_str_eq(large.text, "8.50 GiB");
}
END_TEST

void vp_test_add(TCase *tests)
{
    tcase_add_loop_test(tests, every_spelling_gives_the_same_size, 0, VP_TEST_COUNT(eight_gib));
    tcase_add_loop_test(tests, a_bad_size_changes_nothing, 0, VP_TEST_COUNT(bad_sizes));
    tcase_add_test(tests, times);
    tcase_add_test(tests, labels);
}
