#include "base/text.h"

#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>

struct vp_text vp_text_over(char *buffer, size_t capacity)
{
    buffer[0] = '\0';
    return (struct vp_text){.data = buffer, .capacity = capacity};
}

void vp_text_add(struct vp_text *text, const char *format, ...)
{
    if (text->overflowed)
        return;
    size_t room = text->capacity - text->length;
    va_list args;
    va_start(args, format);
    int added = vsnprintf(text->data + text->length, room, format, args);
    va_end(args);
    if (added >= 0 && (size_t)added < room) {
        text->length += (size_t)added;
    } else {
        text->data[text->length] = '\0';
        text->overflowed = true;
    }
}

void vp_text_decimal(struct vp_text *text, double value, int places)
{
    uint64_t scale = 1;
    for (int i = 0; i < places; i++)
        scale *= 10;
    double magnitude = value < 0 ? -value : value;
    uint64_t whole = magnitude < 1e19 ? (uint64_t)magnitude : UINT64_MAX - 1;
    uint64_t fraction =
        magnitude < 1e15 ? (uint64_t)((magnitude - (double)whole) * (double)scale + 0.5) : 0;
    whole += fraction / scale;
    fraction %= scale;
    vp_text_add(text, "%s%" PRIu64, value < 0 && (whole || fraction) ? "-" : "", whole);
    if (!fraction)
        return;
    for (; fraction % 10 == 0; places--)
        fraction /= 10;
    vp_text_add(text, ".%0*" PRIu64, places, fraction);
}

/* The length of the well-formed UTF-8 character at s, or 0. */
static int decode(const unsigned char *s, uint32_t *code)
{
    static const uint32_t smallest[] = {0, 0, 0x80, 0x800, 0x10000};
    *code = s[0];
    if (s[0] < 0x80)
        return 1;
    if (s[0] < 0xc0 || s[0] >= 0xf8)
        return 0;
    int length = 2 + (s[0] >= 0xe0) + (s[0] >= 0xf0);
    *code &= 0x7fU >> length;
    for (int i = 1; i < length; i++) {
        if ((s[i] & 0xc0) != 0x80)
            return 0;
        *code = *code << 6 | (s[i] & 0x3f);
    }
    bool surrogate = *code >= 0xd800 && *code < 0xe000;
    return *code < smallest[length] || *code > 0x10ffff || surrogate ? 0 : length;
}

static bool is_control(uint32_t code)
{
    bool reorders_text = (code >= 0x202a && code <= 0x202e) || (code >= 0x2066 && code <= 0x2069);
    return code < 0x20 || (code >= 0x7f && code < 0xa0) || reorders_text;
}

/* As vp_text_add with "%c", without the cost of a format. */
static void add_byte(struct vp_text *text, char byte)
{
    text->overflowed |= text->capacity - text->length < 2;
    if (text->overflowed)
        return;
    text->data[text->length++] = byte;
    text->data[text->length] = '\0';
}

static void add_escaped(struct vp_text *text, const char *raw, size_t most_bytes, bool json)
{
    size_t at = 0;
    while (raw[at] && at < most_bytes) {
        uint32_t code;
        int length = decode((const unsigned char *)raw + at, &code);
        if (length && !is_control(code)) {
            bool quoted = json && (code == '"' || code == '\\');
            if (length == 1 && !quoted)
                add_byte(text, raw[at]);
            else
                vp_text_add(text, "%s%.*s", quoted ? "\\" : "", length, raw + at);
        } else if (json) {
            vp_text_add(text, "\\u%04" PRIx32, length ? code : 0xfffd);
        } else {
            vp_text_add(text, "\\x%02x", (unsigned char)raw[at]);
            length = 1;
        }
        at += length ? (size_t)length : 1;
    }
    if (raw[at])
        vp_text_add(text, "...");
}

void vp_text_printable(struct vp_text *text, const char *raw, size_t most_bytes)
{
    add_escaped(text, raw, most_bytes, false);
}

void vp_text_json_string(struct vp_text *text, const char *raw, size_t most_bytes)
{
    vp_text_add(text, "\"");
    add_escaped(text, raw, most_bytes, true);
    vp_text_add(text, "\"");
}
