#include "base/limit_setting.h"

#include "base/quantity.h"

#include <inttypes.h>
#include <string.h>

#define LONGEST_ENTRY 64

/* 0 is refused: to some it means no limit, and 0.5 would be half a byte. */
static bool parse_one(const char *text, struct vp_limit *limit)
{
    if (vp_is_word(text, "none"))
        return true;
    if (vp_parse_size(text, &limit->bytes))
        return limit->bytes > 0;
    return vp_parse_percent(text, &limit->millionths) && limit->millionths > 0 &&
           limit->millionths <= VP_MILLION;
}

static bool parse_entry(char *entry, uint64_t *named, struct vp_limits *limits)
{
    char *equals = strchr(entry, '=');
    uint64_t ordinal;
    if (!equals)
        return false;
    *equals = '\0';
    if (entry[strspn(entry, "0123456789 \t")] || !vp_parse_size(entry, &ordinal) ||
        ordinal >= VP_LIMITED_DEVICES || *named >> ordinal & 1)
        return false;
    *named |= UINT64_C(1) << ordinal;
    return parse_one(equals + 1, &limits->of[ordinal]);
}

static bool parse_list(const char *text, struct vp_limits *limits)
{
    for (uint64_t named = 0;; text++) {
        char entry[LONGEST_ENTRY + 1] = "";
        size_t length = strcspn(text, ",");
        if (length > LONGEST_ENTRY || !parse_entry(memcpy(entry, text, length), &named, limits))
            return false;
        text += length;
        if (!*text)
            return true;
    }
}

bool vp_limits_parse(const char *text, struct vp_limits *limits)
{
    struct vp_limits read = {0};
    bool good = strchr(text, '=') ? parse_list(text, &read) : parse_one(text, &read.every);
    if (good)
        *limits = read;
    return good;
}

static bool is_set(struct vp_limit limit)
{
    return limit.bytes || limit.millionths;
}

static void one_json(struct vp_limit limit, struct vp_text *out)
{
    if (limit.millionths) {
        vp_text_add(out, "\"");
        vp_text_decimal(out, (double)limit.millionths * 100 / VP_MILLION, 4);
        vp_text_add(out, "%%\"");
    } else if (limit.bytes) {
        vp_text_add(out, "%" PRIu64, limit.bytes);
    } else {
        vp_text_add(out, "\"none\"");
    }
}

void vp_limits_json(const struct vp_limits *limits, struct vp_text *out)
{
    int listed = 0;
    for (int ordinal = 0; ordinal < VP_LIMITED_DEVICES; ordinal++) {
        if (is_set(limits->of[ordinal])) {
            vp_text_add(out, "%s\"%d\":", listed++ ? "," : "{", ordinal);
            one_json(limits->of[ordinal], out);
        }
    }
    if (listed)
        vp_text_add(out, "}");
    else
        one_json(limits->every, out);
}

uint64_t vp_limits_bytes(const struct vp_limits *limits, int ordinal, uint64_t card_bytes)
{
    bool has_own = ordinal >= 0 && ordinal < VP_LIMITED_DEVICES && is_set(limits->of[ordinal]);
    struct vp_limit limit = has_own ? limits->of[ordinal] : limits->every;
    uint64_t bytes = limit.bytes + card_bytes / VP_MILLION * limit.millionths +
                     card_bytes % VP_MILLION * limit.millionths / VP_MILLION;
    return bytes && (!card_bytes || bytes < card_bytes) ? bytes : VP_NO_LIMIT;
}
