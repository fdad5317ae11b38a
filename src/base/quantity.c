#include "base/quantity.h"

#include "base/clock.h"

#include <inttypes.h>
#include <stdio.h>

struct unit {
    const char *name;
    uint64_t scale;
};

static bool is_space(char c)
{
    return c == ' ' || (c >= '\t' && c <= '\r');
}

static bool is_digit(char c)
{
    return c >= '0' && c <= '9';
}

static const char *skip_spaces(const char *text)
{
    while (is_space(*text))
        text++;
    return text;
}

bool vp_is_word(const char *text, const char *word)
{
    for (text = skip_spaces(text); *word; text++, word++) {
        int lower = *text >= 'A' && *text <= 'Z' ? *text - 'A' + 'a' : *text;
        if (lower != *word)
            return false;
    }
    return *skip_spaces(text) == '\0';
}

/* The digits after the point, times scale, rounded down: exact for any number of digits. */
static uint64_t scale_fraction(const char *first, const char *end, uint64_t scale)
{
    uint64_t carry = 0;
    while (end > first)
        carry = ((uint64_t)(*--end - '0') * scale + carry) / 10;
    return carry;
}

static bool parse_scaled(const char *text, const struct unit *units, uint64_t *out)
{
    const char *first = skip_spaces(text);
    uint64_t whole = 0;
    for (text = first; is_digit(*text); text++) {
        if (__builtin_mul_overflow(whole, 10, &whole) ||
            __builtin_add_overflow(whole, *text - '0', &whole))
            return false;
    }
    bool has_whole = text > first;
    if (*text == '.')
        text++;
    const char *fraction = text;
    while (is_digit(*text))
        text++;
    if (!has_whole && text == fraction)
        return false;

    while (units->name && !vp_is_word(text, units->name))
        units++;
    uint64_t value;
    if (!units->name || __builtin_mul_overflow(whole, units->scale, &value) ||
        __builtin_add_overflow(value, scale_fraction(fraction, text, units->scale), &value) ||
        value > INT64_MAX)
        return false;
    *out = value;
    return true;
}

#define SPELLINGS(letter, shift)                                                                   \
    {letter, UINT64_C(1) << (shift)}, {letter "b", UINT64_C(1) << (shift)},                        \
        {letter "i", UINT64_C(1) << (shift)},                                                      \
    {                                                                                              \
        letter "ib", UINT64_C(1) << (shift)                                                        \
    }

bool vp_parse_size(const char *text, uint64_t *bytes)
{
    static const struct unit units[] = {
        {"", 1},
        {"b", 1},
        SPELLINGS("k", 10),
        SPELLINGS("m", 20),
        SPELLINGS("g", 30),
        SPELLINGS("t", 40),
        {NULL, 0},
    };
    return parse_scaled(text, units, bytes);
}

bool vp_parse_percent(const char *text, uint64_t *millionths)
{
    static const struct unit units[] = {{"%", VP_MILLION / 100}, {NULL, 0}};
    return parse_scaled(text, units, millionths);
}

bool vp_parse_time(const char *text, int64_t *ns)
{
    static const struct unit units[] = {
        {"", VP_SECOND},       {"ms", VP_MS},           {"s", VP_SECOND},
        {"m", 60 * VP_SECOND}, {"h", 3600 * VP_SECOND}, {NULL, 0},
    };
    uint64_t value;
    if (!parse_scaled(text, units, &value))
        return false;
    *ns = (int64_t)value;
    return true;
}

struct vp_size_label vp_size_label(uint64_t bytes)
{
    static const char *const names[] = {"KiB", "MiB", "GiB", "TiB", "PiB", "EiB"};
    struct vp_size_label label;
    if (bytes < VP_KIB) {
        snprintf(label.text, sizeof label.text, "%" PRIu64 " B", bytes);
        return label;
    }
    int step = 0;
    double scaled = (double)bytes / 1024;
    for (; scaled >= 1023.995; step++)
        scaled /= 1024;
    unsigned hundredths = (unsigned)(scaled * 100 + 0.5);
    snprintf(label.text, sizeof label.text, "%u.%02u %s", hundredths / 100, hundredths % 100,
             names[step]);
    return label;
}
