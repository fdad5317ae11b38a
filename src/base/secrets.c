/* One pass over a word finds names with their values, URLs and keys. A word may be a whole script
 * or a JSON document, of which nothing is parsed but quotes and brackets. Where a value's end is in
 * doubt, more is masked. */
#include "base/secrets.h"

#include "base/secret_words.h"

#include <string.h>

#define MOST_USERINFO_BYTES 2048
#define MOST_NAME_BYTES 256
#define SPACES " \t\r\n"
#define QUOTES "\"'"

struct scan {
    const char *word;
    const char *copied; /* what precedes it has been put out */
    struct vp_text *out;
    bool is_cut;
    bool is_prose; /* spaces part things here; else a value runs to the word's end */
    struct vp_masker next;
};

/* How a value was announced. */
struct value {
    const char *start;
    enum vp_secrecy secrecy;
    int quote; /* that opened before the name, and is still open */
    bool is_header, is_in_url;
    bool is_listed; /* other settings may follow it, as in a=1,token=x,b=2 */
};

static bool is_one_of(int c, const char *set)
{
    return c && strchr(set, c);
}

static bool starts_with(const char *text, const char *prefix)
{
    return strncmp(text, prefix, strlen(prefix)) == 0;
}

static size_t name_length(const char *text)
{
    size_t length = 0;
    while (vp_is_alnum(text[length]) || is_one_of(text[length], "_-."))
        length++;
    return length;
}

/* Returns where the scan goes on. */
static const char *hide(struct scan *scan, const char *start, const char *end)
{
    if (start < end) {
        vp_text_add(scan->out, "%.*s" VP_MASK, (int)(start - scan->copied), scan->copied);
        scan->copied = end;
    }
    return end;
}

/* Values */

/* A quote with the backslashes of the strings around it. 0 if there is none here. */
static size_t quote_length(const char *text)
{
    size_t backslashes = 0;
    while (backslashes < 7 && text[backslashes] == '\\')
        backslashes++;
    return is_one_of(text[backslashes], QUOTES) ? backslashes + 1 : 0;
}

/* Past the quote that closes this one, or at the text's end. */
static const char *skip_string(const char *open)
{
    size_t length = quote_length(open), backslashes = 0;
    const char *at = open + length;
    if (starts_with(open, "\"\"\"") || starts_with(open, "'''")) {
        const char *close = strstr(open + 3, (char[]){*open, *open, *open, '\0'});
        return close ? close + 3 : open + strlen(open);
    }
    for (; *at; backslashes = *at++ == '\\' ? backslashes + 1 : 0)
        if (*at == open[length - 1] && backslashes % (2 * length) == length - 1)
            return at + 1;
    return at;
}

static const char *skip_brackets(const char *at)
{
    size_t depth = 0;
    do {
        depth += is_one_of(*at, "([{");
        depth -= is_one_of(*at, ")]}");
        at = quote_length(at) ? skip_string(at) : at + 1;
    } while (*at && depth);
    return at;
}

/* A comma may be part of a password, so it ends one only before another setting. */
static bool starts_next_setting(const char *at)
{
    if (!is_one_of(*at, ",;&"))
        return false;
    size_t length = name_length(at + 1);
    return length && at[1 + length] == '=' && !is_one_of(at[2 + length], "=") && at[2 + length];
}

/* Nothing but what closes a string, a call or a command is left of this run of text. */
static bool only_closers_follow(const char *at)
{
    size_t length = 0;
    while (length < 16 && is_one_of(at[length], QUOTES "\\)]},;&|"))
        length++;
    bool lists_on = length > 1 && memchr(at, ',', length - 1) && is_one_of(at[length - 1], QUOTES);
    return length && (!at[length] || is_one_of(at[length], SPACES) || lists_on);
}

static const char *end_of_value(const struct scan *scan, const struct value *value)
{
    const char *at = value->start;
    bool ends_at_space = scan->is_prose && !value->quote;
    while (*at && !(*at == '\n' && value->is_header)) {
        size_t quote = quote_length(at);
        if ((quote && at[quote - 1] == value->quote) || (value->is_in_url && *at == '&') ||
            (value->is_listed && starts_next_setting(at)) ||
            (ends_at_space && at > value->start && only_closers_follow(at)) ||
            ((ends_at_space || value->is_in_url) && is_one_of(*at, SPACES)))
            break;
        if (ends_at_space && quote)
            at = skip_string(at);
        else
            at += *at == '\\' && at[1] ? 2 : 1;
    }
    return at;
}

static bool is_path(const char *text, size_t length)
{
    static const char *const starts[] = {"./",    "../",   "~/",    "/etc/", "/home/", "/root/",
                                         "/run/", "/var/", "/tmp/", "/mnt/", "/opt/",  "/usr/"};
    for (size_t i = 0; i < sizeof starts / sizeof *starts; i++)
        if (starts_with(text, starts[i]))
            return true;
    const char *dot = memrchr(text, '.', length);
    return dot &&
           vp_is_among(dot + 1, length - (size_t)(dot + 1 - text), "pem key crt json yaml") &&
           (*text == '/' || !vp_looks_random(text, length));
}

static bool is_harmless(const char *text, size_t length, enum vp_secrecy secrecy)
{
    if (vp_is_among(text, length, "true false none null"))
        return true;
    if (secrecy != VP_NAME_SECRET && length <= 3 && strspn(text, "0123456789") >= length)
        return true;
    return strcspn(text, SPACES "=:@") >= length && is_path(text, length);
}

/* "Bearer" and the like say only how the secret is used. */
static size_t scheme_length(const char *text)
{
    size_t length = name_length(text);
    return vp_is_among(text, length, "bearer basic token digest negotiate apikey api-key key")
               ? length
               : 0;
}

static const char *hide_string(struct scan *scan, struct value value)
{
    size_t quote = quote_length(value.start);
    const char *inside = value.start + quote, *after = skip_string(value.start);
    bool is_closed = after >= inside + quote && memcmp(after - quote, value.start, quote) == 0;
    if (*after && !is_one_of(*after, SPACES ",;&|)]}") && !only_closers_follow(after)) {
        /* Strings that are joined, as a shell joins them. */
        scan->is_prose = true;
        return hide(scan, value.start, end_of_value(scan, &value));
    }
    const char *end = is_closed ? after - quote : after;
    if (!is_harmless(inside, (size_t)(end - inside), value.secrecy))
        hide(scan, inside, end);
    return after;
}

static const char *hide_value(struct scan *scan, struct value value)
{
    size_t scheme = scheme_length(value.start);
    if (scheme && !value.start[scheme] && vp_is_among(value.start, scheme, "bearer basic")) {
        scan->next.secrecy = VP_NAME_SECRET;
        return value.start + scheme;
    }
    if (scheme && value.start[scheme] == ' ')
        value.start += scheme + strspn(value.start + scheme, " ");

    if (scan->is_prose && !value.quote) {
        bool has_prefix = is_one_of(*value.start, "bfru$") && quote_length(value.start + 1);
        if (quote_length(value.start + has_prefix)) {
            value.start += has_prefix;
            return hide_string(scan, value);
        }
        if (is_one_of(*value.start, "([{"))
            return hide(scan, value.start, skip_brackets(value.start));
    }
    const char *end = end_of_value(scan, &value);
    return is_harmless(value.start, (size_t)(end - value.start), value.secrecy)
               ? value.start
               : hide(scan, value.start, end);
}

/* URLs */

static size_t run_length(const char *text, const char *stops, size_t most)
{
    size_t length = 0;
    while (length < most && text[length] && !strchr(stops, text[length]))
        length++;
    return length;
}

/* `start` follows "://". People leave slashes in passwords unescaped, so after a colon that begins
 * no port, the host is sought beyond them. */
static const char *hide_userinfo(struct scan *scan, const char *start)
{
    size_t whole = run_length(start, scan->is_prose ? SPACES QUOTES : "", MOST_USERINFO_BYTES);
    size_t authority = run_length(start, "/?#", whole);
    const char *colon = *start == '[' ? NULL : memchr(start, ':', authority);
    bool has_password = colon && !is_one_of(colon[1 + strspn(colon + 1, "0123456789")], "/?,");
    const char *at = memrchr(start, '@', authority);
    if (has_password && !at)
        at = memchr(start, '@', whole);
    if (!at && scan->is_cut && !start[has_password ? whole : authority])
        at = start + whole;
    return at && !starts_with(start, "git@") ? hide(scan, start, at) : start;
}

/* As in user:password@host, which name:tag@sha256:digest and 10:00@host resemble. */
static const char *end_of_bare_password(const struct scan *scan, const char *start)
{
    size_t length = run_length(start, SPACES QUOTES "/,", MOST_NAME_BYTES);
    const char *at = memrchr(start, '@', length);
    if (!at && scan->is_cut && !start[length])
        return start + length;
    bool is_number = at && start + strspn(start, "0123456789:.-") == at;
    return at && vp_is_alnum(at[1]) && !starts_with(at, "@sha") && !is_number ? at : start;
}

/* As in curl's -u user:password. */
static const char *hide_after_user(struct scan *scan, const char *start)
{
    size_t quote = quote_length(start);
    const char *colon = start + quote + run_length(start + quote, SPACES ":/", MOST_NAME_BYTES);
    if (*colon != ':' || colon[1] == '/')
        return start;
    struct value value = {colon + 1, VP_NAME_SECRET, .quote = quote ? start[quote - 1] : '\0'};
    return hide(scan, value.start, end_of_value(scan, &value));
}

/* Names */

static bool is_option(const char *text)
{
    size_t dashes = strspn(text, "-"), length = name_length(text);
    if (!dashes || dashes > 2 || vp_looks_random(text, length) ||
        (text[length] && !is_one_of(text[length], SPACES QUOTES "=")))
        return false;
    return dashes == 2 || length == 2 || strspn(text, "abcdefghijklmnopqrstuvwxyz_-") == length;
}

/* What a name says about the word or the value after it. */
static struct vp_masker expectation_of(const char *name, size_t length)
{
    enum vp_secrecy secrecy = vp_secrecy_of(name, length);
    if (*name == '-')
        return (struct vp_masker){
            .secrecy = secrecy >= VP_NAME_LIKELY_SECRET ? secrecy : VP_NAME_HARMLESS,
            .expects_user = vp_is_among(name, length, "-u --user --proxy-user"),
            .expects_script = vp_is_among(name, length, "-c -lc -ec -xc -ic -exc --command --wrap"),
        };
    if (length == strlen("Bearer") && starts_with(name, "Bearer"))
        return (struct vp_masker){.secrecy = VP_NAME_SECRET};
    return (struct vp_masker){.expects_key = secrecy >= VP_NAME_LIKELY_SECRET ||
                                             vp_is_among(name, length, "login basic")};
}

/* For a value that only a space or the end of a word parts from its name. */
static const char *hide_expected(struct scan *scan, struct vp_masker expected, const char *start)
{
    if (is_option(start + quote_length(start)))
        return start;
    if (expected.expects_user)
        return hide_after_user(scan, start);
    if (expected.secrecy) {
        /* Some options take several. */
        scan->next.expects_key = !scan->is_prose;
        return hide_value(scan, (struct value){start, expected.secrecy, .is_listed = false});
    }
    size_t length = run_length(start, SPACES ";.=", MOST_NAME_BYTES);
    length += strspn(start + length, "=");
    if (!expected.expects_key || *start == '/' || name_length(start + length) ||
        !vp_looks_random(start, length))
        return start;
    scan->next.expects_key = !scan->is_prose;
    return hide(scan, start, start + length);
}

/* As in /data/key=3/part, or a volume's /run/secret:/secret. */
static bool is_in_path(const struct scan *scan, const char *name)
{
    const char *start = name;
    while (start > scan->word && name - start < MOST_NAME_BYTES &&
           !is_one_of(start[-1], SPACES QUOTES "=:"))
        start--;
    return start < name && name[-1] == '/' && is_one_of(*start, "/.~") && start[1] != '/';
}

static size_t separator_length(const char *text)
{
    if (starts_with(text, "%3D") || starts_with(text, "%3d"))
        return 3;
    if (starts_with(text, ":=") || starts_with(text, "=> "))
        return 2;
    if (starts_with(text, "::") || starts_with(text, "://") || starts_with(text, "== "))
        return 0;
    return is_one_of(*text, "=:");
}

static const char *hide_assigned(struct scan *scan, const char *name, const char *end,
                                 const char *separator)
{
    int before = name > scan->word ? name[-1] : '\0';
    struct value value = {
        .start = separator + separator_length(separator),
        .secrecy = vp_secrecy_of(name, (size_t)(end - name)),
        .quote = is_one_of(before, QUOTES) && !quote_length(end) ? before : '\0',
        .is_header = *separator == ':',
        .is_listed = *separator != ':' && *name != '-',
        .is_in_url = is_one_of(before, "?&#"),
    };
    if (value.secrecy < (value.is_in_url ? VP_NAME_SECRET_IN_URL : VP_NAME_LIKELY_SECRET) ||
        is_in_path(scan, name)) {
        if (*name == '-' && expectation_of(name, (size_t)(end - name)).expects_user)
            return hide_after_user(scan, value.start);
        bool may_be_user = separator == end && *separator == ':' && before != '/';
        const char *stop = may_be_user ? end_of_bare_password(scan, value.start) : value.start;
        return stop > value.start ? hide(scan, value.start, stop) : end;
    }
    /* In a shell, TOKEN= before a space is empty. */
    if (value.is_header || separator > end || quote_length(value.start + strspn(value.start, " ")))
        value.start += strspn(value.start, " \t");
    if (!*value.start && value.is_header)
        scan->next.secrecy = value.secrecy;
    return hide_value(scan, value);
}

/* Returns where the scan goes on, which is no sooner than the name's end. */
static const char *take_name(struct scan *scan, const char *name, const char *end)
{
    size_t quote = quote_length(end);
    const char *after = end + quote + (quote && end[quote] == ']');
    const char *next = after + strspn(after, SPACES);
    if (separator_length(next)) {
        scan->is_prose |= quote > 0;
        return hide_assigned(scan, name, end, next);
    }
    struct vp_masker expected = expectation_of(name, (size_t)(end - name));
    if (!*end && !is_in_path(scan, name)) {
        scan->next = expected;
        return end;
    }
    if (quote && *next == ',') {
        /* A list of arguments, or the two of setenv. */
        if (vp_secrecy_of(name, (size_t)(end - name)) == VP_NAME_SECRET)
            expected.secrecy = VP_NAME_SECRET;
        next += 1 + strspn(next + 1, SPACES);
    } else if (next == after) {
        return end;
    }
    while (starts_with(next, "\\\n"))
        next += 2 + strspn(next + 2, SPACES);
    scan->is_prose = true;
    return hide_expected(scan, expected, next);
}

/* A key may begin at any part of a name: run-hf_.... */
static const char *take_word(struct scan *scan, const char *start)
{
    const char *end = start + name_length(start);
    for (const char *at = start; at < end; at++) {
        bool begins_part = vp_is_alnum(*at) && (at == start || !vp_is_alnum(at[-1]));
        size_t length = begins_part ? vp_key_length(at, scan->is_cut) : 0;
        if (length)
            return hide(scan, at, at + length);
    }
    return take_name(scan, start, end);
}

void vp_mask_word(struct vp_masker *masker, const char *word, bool is_cut, struct vp_text *out)
{
    /* A process that has set its title has the whole line in its first word. */
    struct scan scan = {word, word, out, is_cut,
                        .is_prose = masker->expects_script || !masker->has_begun};
    for (const char *at = hide_expected(&scan, *masker, word); *at;) {
        if (starts_with(at, "://")) {
            at = hide_userinfo(&scan, at + strlen("://"));
        } else if (name_length(at)) {
            at = take_word(&scan, at);
        } else {
            scan.is_prose |= is_one_of(*at, SPACES QUOTES "([{");
            at++;
        }
    }
    vp_text_add(out, "%s", scan.copied);
    *masker = scan.next;
    masker->has_begun = true;
}

const char *vp_mask_text(const char *text, char masked[static VP_MASKED_TEXT_BYTES])
{
    char start[VP_MOST_TEXT_BYTES + 1] = "";
    size_t length = strnlen(text, VP_MOST_TEXT_BYTES);
    bool is_cut = length == VP_MOST_TEXT_BYTES;
    for (int step = 0; step < 3 && (text[length] & 0xc0) == 0x80; step++)
        length--; /* to the start of a character */
    struct vp_text out = vp_text_over(masked, VP_MASKED_TEXT_BYTES);
    vp_mask_word(&(struct vp_masker){0}, memcpy(start, text, length), is_cut, &out);
    return masked;
}
