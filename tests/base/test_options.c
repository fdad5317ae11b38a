#include "base/clock.h"
#include "base/options.h"
#include "base/quantity.h"
#include "support/suite.h"

static char complaints[4096];
static struct vp_settings settings;

static void collect(void *text, const char *complaint)
{
    vp_text_add(text, "%s\n", complaint);
}

static int read_settings(char *const *environment)
{
    struct vp_text text = vp_text_over(complaints, sizeof complaints);
    return vp_settings_read(environment, collect, &text, &settings);
}

START_TEST(blank_values_mean_the_defaults)
{
    ck_assert_int_eq(read_settings((char *[]){"VRAMPOOL_POOL= ", "VRAMPOOL_DIR=", "A=b", NULL}), 0);
    ck_assert_int_eq(settings.pool, VP_POOL_CACHE);
    ck_assert_uint_eq(settings.cache_bytes, VP_CACHE_AUTO);
    ck_assert_int_eq(settings.decay_ns, VP_SECOND);
    ck_assert_int_eq(settings.timing, VP_TIMING_COPIES);
    ck_assert_str_eq(settings.dir, "vrampool-logs");
}
END_TEST

START_TEST(case_and_spaces_do_not_matter)
{
    ck_assert_int_eq(read_settings((char *[]){"VRAMPOOL_POOL= OFF ", "VRAMPOOL_CACHE=2 g", NULL}),
                     0);
    ck_assert_int_eq(settings.pool, VP_POOL_OFF);
    ck_assert_uint_eq(settings.cache_bytes, 2 * VP_GIB);
}
END_TEST

START_TEST(each_mistake_is_named_and_ignored)
{
    ck_assert_int_eq(read_settings((char *[]){"VRAMPOOL_INTERVAL=0", "VRAMPOOL_POLO=off", NULL}),
                     2);
    ck_assert_ptr_nonnull(strstr(complaints, "VRAMPOOL_INTERVAL=\"0\""));
    ck_assert_ptr_nonnull(strstr(complaints, "VRAMPOOL_POLO"));
    ck_assert_int_eq(settings.interval_ns, VP_SECOND);
}
END_TEST

void vp_test_add(TCase *tests)
{
    tcase_add_test(tests, blank_values_mean_the_defaults);
    tcase_add_test(tests, case_and_spaces_do_not_matter);
    tcase_add_test(tests, each_mistake_is_named_and_ignored);
}
