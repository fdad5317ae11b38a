#include "base/text.h"
#include "support/suite.h"

static char buffer[128];

START_TEST(a_piece_that_does_not_fit_ends_the_text)
{
    struct vp_text text = vp_text_over(buffer, 6);
    vp_text_add(&text, "abc");
    vp_text_add(&text, "defg");
    vp_text_add(&text, "h");
    ck_assert_str_eq(buffer, "abc");
    ck_assert(text.overflowed);
}
END_TEST

START_TEST(decimals_round_and_drop_zeros)
{
    struct vp_text text = vp_text_over(buffer, sizeof buffer);
    const double values[] = {0, 1.5, 0.99999, 0.0625, 85899345920};
    for (int index = 0; index < VP_TEST_COUNT(values); index++) {
        vp_text_decimal(&text, values[index], 4);
        vp_text_add(&text, " ");
    }
    ck_assert_str_eq(buffer, "0 1.5 1 0.0625 85899345920 ");
}
END_TEST

START_TEST(a_terminal_gets_no_control_characters)
{
    struct vp_text text = vp_text_over(buffer, sizeof buffer);
    vp_text_printable(&text, "é\033[2J\n\xff\xc2\x9b", 100);
    ck_assert_str_eq(buffer, "é\\x1b[2J\\x0a\\xff\\xc2\\x9b");
}
END_TEST

START_TEST(any_bytes_make_one_json_string)
{
    uint64_t seed = (uint64_t)_i;
    char raw[17] = {0};
    for (int at = 0; at < 16; at++)
        raw[at] = "\"\\\n\x01\xff\xc3\xa9z"[vp_test_random(&seed, 8)];
    struct vp_text text = vp_text_over(buffer, sizeof buffer);
    vp_text_json_string(&text, raw, sizeof raw);

    size_t at = 1;
    for (; buffer[at] != '"'; at += buffer[at] == '\\' ? 2 : 1)
        ck_assert((unsigned char)buffer[at] >= ' ' && buffer[at] != '\xff');
    ck_assert_int_eq(buffer[0], '"');
    ck_assert_uint_eq(at + 1, text.length);
}
END_TEST

void vp_test_add(TCase *tests)
{
    tcase_add_test(tests, a_piece_that_does_not_fit_ends_the_text);
    tcase_add_test(tests, decimals_round_and_drop_zeros);
    tcase_add_test(tests, a_terminal_gets_no_control_characters);
    tcase_add_loop_test(tests, any_bytes_make_one_json_string, 0, 8);
}
