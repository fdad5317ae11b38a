#include "analyze/files/line_parser.h"

#include "analyze/model/memory.h"

#include <float.h>
#include <stdlib.h>
#include <string.h>
#include <yajl/yajl_parse.h>

#define MOST_STEPS 512 /* a sample has about 90 */
#define MOST_NUMBER_BYTES 18
#define LARGEST_EXACT (INT64_C(1) << DBL_MANT_DIG)

/* One member of the kept tree or, where `key` is NULL, the end of an object. */
struct step {
    const char *key;
    size_t key_length;
    json_t *object, *value;
    void *iterator;
};

struct vp_line_parser {
    json_t *sample, *other; /* the kept tree, and the last that Jansson gave otherwise */
    struct step steps[MOST_STEPS];
    int step_count;

    /* Within a line. */
    yajl_handle yajl;
    struct step *next, *member; /* the second is NULL until the first key */
    size_t parsed_bytes;        /* 0 until the outermost object has ended */
};

struct vp_line_parser *vp_line_parser_open(void)
{
    return vp_model_allocate(sizeof(struct vp_line_parser));
}

void vp_line_parser_close(struct vp_line_parser *parser)
{
    json_decref(parser->sample);
    json_decref(parser->other);
    free(parser);
}

/* yajl's callbacks. Each returns false to stop it, as soon as the line departs from the tree. */

static int take_key(void *self, const unsigned char *key, size_t length)
{
    struct vp_line_parser *parser = self;
    const struct step *member = parser->member = parser->next++;
    return member->key && length == member->key_length && memcmp(key, member->key, length) == 0;
}

static int begin_object(void *self)
{
    const struct vp_line_parser *parser = self;
    return !parser->member || json_is_object(parser->member->value);
}

static int end_object(void *self)
{
    struct vp_line_parser *parser = self;
    if (parser->next++->key)
        return false;
    if (parser->next < parser->steps + parser->step_count)
        return true;
    parser->parsed_bytes = yajl_get_bytes_consumed(parser->yajl);
    return false;
}

static int refuse(void *self)
{
    (void)self;
    return false;
}

/* Takes the value, which may be NULL. Later steps point into an object, so none is replaced. */
static bool replace(struct step *member, json_t *value)
{
    if (!value || json_is_object(member->value)) {
        json_decref(value);
        return false;
    }
    member->value = value;
    return json_object_iter_set_new(member->object, member->iterator, value) == 0;
}

static int take_null(void *self)
{
    struct step *member = ((struct vp_line_parser *)self)->member;
    return json_is_null(member->value) || replace(member, json_null());
}

static int take_boolean(void *self, int value)
{
    return replace(((struct vp_line_parser *)self)->member, json_boolean(value));
}

/* yajl has checked the syntax. Its own conversion would take a fifth of the time and mishandles
 * overflow, so we take the digits and point that the library writes, and leave Jansson the rest.
 * The quotient of two doubles that are exact is rounded as strtod rounds. */
static int take_number(void *self, const char *text, size_t length)
{
    static const double powers[MOST_NUMBER_BYTES] = {1e0,  1e1,  1e2,  1e3,  1e4,  1e5,
                                                     1e6,  1e7,  1e8,  1e9,  1e10, 1e11,
                                                     1e12, 1e13, 1e14, 1e15, 1e16, 1e17};
    struct step *member = ((struct vp_line_parser *)self)->member;
    json_int_t digits = 0;
    size_t places = 0;
    if (length > MOST_NUMBER_BYTES)
        return false;
    for (size_t at = 0; at < length; at++) {
        if (text[at] >= '0' && text[at] <= '9')
            digits = digits * 10 + (text[at] - '0');
        else if (text[at] == '.')
            places = length - at - 1;
        else
            return false;
    }
    if (!places)
        return json_integer_set(member->value, digits) == 0 ||
               replace(member, json_integer(digits));
    double real = (double)digits / powers[places];
    return digits <= LARGEST_EXACT &&
           (json_real_set(member->value, real) == 0 || replace(member, json_real(real)));
}

static int take_string(void *self, const unsigned char *text, size_t length)
{
    struct step *member = ((struct vp_line_parser *)self)->member;
    const char *last = json_string_value(member->value);
    if (last && length == json_string_length(member->value) && memcmp(text, last, length) == 0)
        return true;
    return replace(member, json_stringn((const char *)text, length));
}

static const yajl_callbacks callbacks = {.yajl_null = take_null,
                                         .yajl_boolean = take_boolean,
                                         .yajl_number = take_number,
                                         .yajl_string = take_string,
                                         .yajl_start_map = begin_object,
                                         .yajl_map_key = take_key,
                                         .yajl_end_map = end_object,
                                         .yajl_start_array = refuse};

/* yajl lets some escapes and spaces pass that are not JSON. Our samples have none of either. */
static bool is_plain_object(const struct vp_line *line)
{
    return line->length && line->text[0] == '{' && !memchr(line->text, '\\', line->length) &&
           !memchr(line->text, '\v', line->length) && !memchr(line->text, '\f', line->length);
}

/* After a failure the tree has values of two lines, until the next success overwrites them all. */
static bool refill(struct vp_line_parser *parser, const struct vp_line *line)
{
    if (!parser->sample || !is_plain_object(line))
        return false;
    parser->next = parser->steps;
    parser->member = NULL;
    parser->parsed_bytes = 0;
    parser->yajl = yajl_alloc(&callbacks, NULL, parser);
    /* A text either equals one that Jansson has checked, or passes through json_stringn. */
    yajl_config(parser->yajl, yajl_dont_validate_strings, 1);
    yajl_parse(parser->yajl, (const unsigned char *)line->text, line->length);
    yajl_free(parser->yajl);
    return parser->parsed_bytes == line->length;
}

static bool add_step(struct vp_line_parser *parser, struct step step)
{
    if (parser->step_count == MOST_STEPS)
        return false;
    parser->steps[parser->step_count++] = step;
    return true;
}

/* Jansson keeps an object's members in the order of the text. */
static bool add_steps(struct vp_line_parser *parser, json_t *object)
{
    for (void *at = json_object_iter(object); at; at = json_object_iter_next(object, at)) {
        const char *key = json_object_iter_key(at);
        json_t *value = json_object_iter_value(at);
        if (!add_step(parser, (struct step){key, strlen(key), object, value, at}) ||
            (json_is_object(value) && !add_steps(parser, value)))
            return false;
    }
    return add_step(parser, (struct step){0});
}

const json_t *vp_line_parse(struct vp_line_parser *parser, const struct vp_line *line,
                            json_error_t *error)
{
    if (refill(parser, line))
        return parser->sample;
    json_decref(parser->other);
    parser->other = json_loadb(line->text, line->length, JSON_ALLOW_NUL, error);
    const char *type = json_string_value(json_object_get(parser->other, "type"));
    if (type && strcmp(type, "sample") == 0) {
        json_decref(parser->sample);
        parser->step_count = 0;
        parser->sample = add_steps(parser, parser->other) ? json_incref(parser->other) : NULL;
    }
    return parser->other;
}
