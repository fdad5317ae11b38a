#include "base/secret_words.h"

#include <string.h>

/* A key shows what it is within so many bytes, which keeps a scan linear. */
#define TELLING_BYTES 256
#define AWS_SECRET_BYTES 40

/* These make a name secret wherever they stand in it, even at the end of a part: PGPASSWORD. */
static const char secret_words[] =
    "password passwords passwd passphrase passcode secret secrets credential credentials creds "
    "apikey apikeys apitoken accesskey accesstoken accountkey authkey authtoken privatekey "
    "secretkey licensekey masterkey hftoken authorization sessionid dbpass sshpass";
/* These do at the name's end, unless a word of `harmless_before` precedes them. */
static const char likely_words[] =
    "token key pass pwd pw pat auth authentication cookie cookies bearer jwt otp";
static const char harmless_before[] =
    "pad padding eos bos eot eod unk mask sep cls stop start end special max min num n per first "
    "second last next new placeholder initializer instance class image video audio vision blank "
    "think thinking text label labels input output sort prompt json jsonl column cache metric "
    "monitor dataset data primary group partition target source response answer question content "
    "message messages chat caption state model config task split index obs reward loss query "
    "public pub single one two multi forward backward low high no skip disable enable";
/* After one of these, "key" and "token" are secret anywhere in the name, in the plural too. */
static const char secret_before[] = "api access auth private refresh session bearer license master "
                                    "encryption signing hf hub huggingface gh github gitlab wandb "
                                    "openai anthropic aws azure slack";
/* A name that ends so is about a secret, and holds none. */
static const char harmless_ends[] =
    "file files path dir directory folder env var name names type mode method len length size "
    "count limit ttl timeout expiry url uri endpoint header stdin required enabled";

bool vp_is_among(const char *text, size_t length, const char *list)
{
    while (*list) {
        size_t word = strcspn(list, " "), same = 0;
        while (word == length && same < length &&
               (vp_is_upper(text[same]) ? text[same] - 'A' + 'a' : text[same]) == list[same])
            same++;
        if (word == length && same == length)
            return true;
        list += word + (list[word] == ' ');
    }
    return false;
}

struct part {
    const char *text;
    size_t length;
};

static bool is_letter(char c)
{
    return vp_is_upper(c) || vp_is_lower(c);
}

/* The next run of letters, which also ends where camelCase or HTTPToken starts a word. */
static struct part next_part(const char *at, const char *end)
{
    while (at < end && !is_letter(*at))
        at++;
    const char *stop = at + (at < end);
    while (stop < end && is_letter(*stop) &&
           !(vp_is_upper(*stop) &&
             (vp_is_lower(stop[-1]) || (stop + 1 < end && vp_is_lower(stop[1])))))
        stop++;
    return (struct part){at, (size_t)(stop - at)};
}

static bool is(struct part part, const char *list)
{
    return vp_is_among(part.text, part.length, list);
}

static bool ends_in(struct part part, const char *list)
{
    for (size_t length = 1; length <= part.length && length <= 16; length++)
        if (vp_is_among(part.text + part.length - length, length, list))
            return true;
    return false;
}

enum vp_secrecy vp_secrecy_of(const char *name, size_t length)
{
    const char *end = name + length;
    struct part before = {name, 0}, last = {name, 0};
    bool is_secret = false;
    for (struct part part; (part = next_part(last.text + last.length, end)).length;) {
        /* In secrets.lr or api_key.timeout, only what follows the last dot is the setting. */
        if (memchr(last.text, '.', (size_t)(part.text - last.text)) &&
            !is(last, "secret secrets credentials passwords keys tokens"))
            is_secret = false;
        before = last;
        last = part;
        is_secret |= ends_in(part, secret_words) ||
                     (is(part, "key keys token tokens") && is(before, secret_before)) ||
                     (is(part, "word phrase") && is(before, "pass"));
    }
    if (is(last, harmless_ends))
        return VP_NAME_HARMLESS;
    /* Only at the end: num_key_value_heads is attention's. */
    if (is_secret || (is(last, "value string str") && is(before, likely_words)))
        return VP_NAME_SECRET;
    if (is(last, "sig signature code sas session"))
        return VP_NAME_SECRET_IN_URL;
    if (is(last, likely_words))
        return is(before, harmless_before) && before.text[before.length] != '.'
                   ? VP_NAME_HARMLESS
                   : VP_NAME_LIKELY_SECRET;
    /* Run together: ghtoken, OPENAIKEY. */
    size_t ending = ends_in(last, "token") ? strlen("token") : strlen("key");
    struct part stem = {last.text, last.length - ending};
    return ends_in(last, "token key") && !is(stem, harmless_before) &&
                   !is(stem, "mon don tur hoc joc whis hot sub")
               ? VP_NAME_LIKELY_SECRET
               : VP_NAME_HARMLESS;
}

/* Of a run of letters and digits. */
struct texture {
    size_t length;
    size_t changes;       /* between upper case, lower case and digits */
    size_t digit_changes; /* between letters and digits */
    bool has_upper, has_lower;
    char last;
};

static void add_to_texture(struct texture *texture, char c)
{
    char previous = texture->last;
    bool digit_change = texture->length && vp_is_digit(previous) != vp_is_digit(c);
    texture->digit_changes += digit_change;
    texture->changes +=
        digit_change || (texture->length && vp_is_upper(previous) != vp_is_upper(c));
    texture->has_upper |= vp_is_upper(c);
    texture->has_lower |= vp_is_lower(c);
    texture->last = c;
    texture->length++;
}

static struct texture longest_run(const char *text, size_t length)
{
    struct texture longest = {0}, run = {0};
    for (size_t at = 0; at < length; at++) {
        if (vp_is_alnum(text[at]))
            add_to_texture(&run, text[at]);
        else
            run = (struct texture){0};
        if (run.length > longest.length)
            longest = run;
    }
    return longest;
}

/* Words that people put in names are short, or have a number only at their end. */
static bool is_no_word(struct texture run)
{
    return run.length >= 20 || (run.length >= 16 && run.digit_changes) ||
           (run.length >= 12 && run.digit_changes >= 3);
}

bool vp_looks_random(const char *text, size_t length)
{
    struct texture run = longest_run(text, length);
    return run.length >= 12 && (run.digit_changes >= 2 || 2 * run.changes >= run.length);
}

static size_t span_of(const char *text, const char *punctuation, size_t most)
{
    size_t length = 0;
    while (length < most && text[length] &&
           (vp_is_alnum(text[length]) || strchr(punctuation, text[length])))
        length++;
    return length;
}

static const struct issuer {
    const char *prefixes;
    const char *punctuation; /* that its keys hold */
    size_t least_run;        /* 0 where the prefix also starts ordinary names */
} issuers[] = {
    {"hf_ api_org_ sk- sk_ rk_ gsk_ r8_ xai- pplx- nvapi- npm_ pypi- lsv2_ tvly- dapi hvs. whsec_ "
     "wandb_v1_ dop_v1_ shpat_",
     "_-", 0},
    {"ghp_ gho_ ghu_ ghs_ ghr_ github_pat_ glpat- xoxa- xoxb- xoxp- xoxr- xoxs- xapp- sk-ant- "
     "sk-proj- sk_live_ sk_test_ AIza GOCSPX- dckr_pat_",
     "_-", 6},
    {"AKIA ASIA", "", 16},
    {"eyJ ya29. SG.", "._-", 14},
    {"hooks.slack.com/services/ discord.com/api/webhooks/ api.telegram.org/bot", "_-/:", 6},
};

static size_t issued_length(const char *text, const struct issuer *issuer, bool is_cut)
{
    for (const char *prefix = issuer->prefixes; *prefix;) {
        size_t start = strcspn(prefix, " ");
        if (*text == *prefix && strncmp(text, prefix, start) == 0) {
            const char *body = text + start;
            size_t length = span_of(body, issuer->punctuation, TELLING_BYTES);
            struct texture run = longest_run(body, length);
            if ((issuer->least_run ? run.length >= issuer->least_run : is_no_word(run)) ||
                (is_cut && length && !body[length]))
                return start + span_of(body, issuer->punctuation, (size_t)-1);
        }
        prefix += start + (prefix[start] == ' ');
    }
    return 0;
}

/* Random letters and digits change class at three places in five, and CamelCase at one in three.
 * Hashes and UUIDs have only one case. */
static size_t random_length(const char *text, bool is_cut)
{
    size_t length = span_of(text, "+/", AWS_SECRET_BYTES + 1);
    bool is_base64 = length == AWS_SECRET_BYTES;
    if (!is_base64)
        length = span_of(text, "", TELLING_BYTES);
    struct texture all = {0};
    for (size_t at = 0; at < length; at++)
        if (vp_is_alnum(text[at]))
            add_to_texture(&all, text[at]);
    bool is_long = (length >= 32 && all.digit_changes >= 2) || (is_cut && !text[length]);
    if (!is_long || !all.has_upper || !all.has_lower || 20 * all.changes < 9 * all.length)
        return 0;
    return is_base64 ? length : span_of(text, "", (size_t)-1);
}

/* In PEM, up to the line that ends it. */
static size_t private_key_length(const char *text)
{
    static const char begin[] = "BEGIN ", label[] = "PRIVATE KEY";
    if (strncmp(text, begin, sizeof begin - 1) != 0 ||
        !memmem(text, strnlen(text, 40), label, sizeof label - 1))
        return 0;
    const char *end = strstr(text, "-----END");
    return end ? (size_t)(end - text) : strlen(text);
}

size_t vp_key_length(const char *text, bool is_cut)
{
    size_t length = private_key_length(text);
    for (size_t i = 0; !length && i < sizeof issuers / sizeof *issuers; i++)
        length = issued_length(text, &issuers[i], is_cut);
    return length ? length : random_length(text, is_cut);
}
