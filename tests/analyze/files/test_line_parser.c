/* Whatever lines came before, a line gives the tree or the error that Jansson alone gives. */
#include "analyze/files/line_parser.h"
#include "support/suite.h"

#include <inttypes.h>
#include <stdlib.h>

#define SAMPLE                                                                                     \
    "{\"type\":\"sample\",\"time_s\":%s,\"window_peak_owned_bytes\":%s,"                           \
    "\"transfers\":{\"h2d\":%s,\"d2h\":{\"gb_s\":%s}},\"last\":%s}"
#define LINE_BYTES 512

/* clang-format off */
static const char *const values[] = {
    "0", "7", "0.5", "0.0", "null", "true", "false", "\"nvml\"", "\"nvmL\"", "\"\"", " 1 ",
    "-0", "-0.0", "-1", "1e3", "1E+17", "1e999", "1.", ".5", "01", "1.2.3", "0x1", "nul", "",
    "999999999999999999", "9223372036854775807", "9223372036854775808", "92233720368547758170",
    "9007199254740993.0", "90071992.547409935", "0.1234567890123456",
    "{}", "[]", "[1]", "{\"gb_s\":1}", "{\"gb_s\":1,\"gb_s\":2}", "{\"gb_s\":{}}", "1,\"more\":2", "1}",
    "\"\xc3\xa9\"", "\"\xff\"", "\"\xc0\x80\"", "\"\xed\xa0\x80\"", "\"\t\"",
    "\"\\n\"", "\"\\u0000\"", "\"\\ud800\"", "\f1", "\v1", "/**/1"};
/* clang-format on */

static struct vp_line_parser *parser;

static void set_up(void)
{
    parser = vp_line_parser_open();
}

static void tear_down(void)
{
    vp_line_parser_close(parser);
}

static const json_t *parse_and_compare(const char *text, size_t length)
{
    json_error_t error = {0}, expected_error = {0};
    const json_t *tree =
        vp_line_parse(parser, &(struct vp_line){text, length, true, false}, &error);
    json_t *expected = json_loadb(text, length, JSON_ALLOW_NUL, &expected_error);
    /* As text, which also tells the order of the members, and 0.0 from -0.0. */
    char *shown = json_dumps(tree, 0), *expected_shown = json_dumps(expected, 0);
    if (strcmp(shown ? shown : error.text, expected ? expected_shown : expected_error.text) != 0)
        ck_abort_msg("%.*s gave %s", (int)length, text, shown ? shown : error.text);
    free(shown);
    free(expected_shown);
    json_decref(expected);
    return tree;
}

static size_t write_sample(char *line, const char *const parts[5])
{
    return (size_t)snprintf(line, LINE_BYTES, SAMPLE, parts[0], parts[1], parts[2], parts[3],
                            parts[4]);
}

static const json_t *parse_sample(const char *const parts[5])
{
    char line[LINE_BYTES];
    return parse_and_compare(line, write_sample(line, parts));
}

START_TEST(samples_share_one_tree_across_other_records)
{
    /* The reference keeps a new tree from getting the same address. */
    json_t *first = json_incref((json_t *)parse_sample((const char *[]){"1", "2", "3", "4", "5"}));
    const char mark[] = "{\"type\":\"mark\",\"time_s\":1.5}";
    parse_and_compare(mark, strlen(mark));
    ck_assert_ptr_eq(parse_sample((const char *[]){"2.5", "null", "\"a\"", "true", "6"}), first);
    json_decref(first);
}
END_TEST

START_TEST(any_value_may_follow_any_other)
{
    for (int before = 0; before < VP_TEST_COUNT(values); before++) {
        for (int after = 0; after < VP_TEST_COUNT(values); after++) {
            const char *parts[] = {"1", "2", "3", "4", "5"};
            parts[_i] = values[before];
            parse_sample(parts);
            parts[_i] = values[after];
            parse_sample(parts);
        }
    }
}
END_TEST

START_TEST(a_byte_may_be_changed_or_the_line_cut_anywhere)
{
    static const char bytes[] = "\0\"{}[],:. \t\f\\0x\xff";
    char whole[LINE_BYTES], line[LINE_BYTES];
    size_t length = write_sample(whole, (const char *[]){"1.5", "20", "{}", "null", "\"a\""});
    for (size_t at = 0; at <= length; at++) {
        for (size_t byte = 0; byte < sizeof bytes - 1; byte++) {
            memcpy(line, whole, length);
            line[at] = bytes[byte];
            parse_and_compare(whole, length);
            parse_and_compare(line, length + (at == length));
        }
        parse_and_compare(whole, length);
        parse_and_compare(whole, at);
    }
}
END_TEST

START_TEST(decimals_are_rounded_alike)
{
    uint64_t seed = 1;
    for (int round = 0; round < 10000; round++) {
        char number[64];
        uint64_t whole = vp_test_random(&seed, UINT64_C(1) << vp_test_random(&seed, 30));
        uint64_t fraction = vp_test_random(&seed, UINT64_C(1) << vp_test_random(&seed, 54));
        snprintf(number, sizeof number, "%" PRIu64 ".%0*" PRIu64, whole,
                 (int)vp_test_random(&seed, 10) + 1, fraction);
        parse_sample((const char *[]){number, "2", "3", "4", "5"});
    }
}
END_TEST

START_TEST(a_sample_may_have_any_number_of_fields)
{
    char line[16 * 600];
    for (int count = 500; count < 520; count++) {
        int length = sprintf(line, "{\"type\":\"sample\"");
        for (int field = 0; field < count; field++)
            length += sprintf(line + length, ",\"%d\":%d", field, count);
        line[length++] = '}';
        parse_and_compare(line, (size_t)length);
        parse_and_compare(line, (size_t)length);
    }
}
END_TEST

void vp_test_add(TCase *tests)
{
    tcase_add_checked_fixture(tests, set_up, tear_down);
    tcase_add_test(tests, samples_share_one_tree_across_other_records);
    tcase_add_loop_test(tests, any_value_may_follow_any_other, 0, 5);
    tcase_add_test(tests, a_byte_may_be_changed_or_the_line_cut_anywhere);
    tcase_add_test(tests, decimals_are_rounded_alike);
    tcase_add_test(tests, a_sample_may_have_any_number_of_fields);
}
