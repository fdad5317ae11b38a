/* Which names announce a secret, and which text is one by its looks. */
#ifndef VP_BASE_SECRET_WORDS_H
#define VP_BASE_SECRET_WORDS_H

#include <stdbool.h>
#include <stddef.h>

enum vp_secrecy {
    VP_NAME_HARMLESS,
    VP_NAME_SECRET_IN_URL, /* sig, code */
    VP_NAME_LIKELY_SECRET, /* token, key: models have those too */
    VP_NAME_SECRET,
};

static inline bool vp_is_digit(char c)
{
    return c >= '0' && c <= '9';
}

static inline bool vp_is_upper(char c)
{
    return c >= 'A' && c <= 'Z';
}

static inline bool vp_is_lower(char c)
{
    return c >= 'a' && c <= 'z';
}

static inline bool vp_is_alnum(char c)
{
    return vp_is_digit(c) || vp_is_upper(c) || vp_is_lower(c);
}

/* Whether the text, in any case, is one of the lower-case words that spaces part in `list`. */
bool vp_is_among(const char *text, size_t length, const char *list);

/* Of a name in any spelling: --api-key, HF_TOKEN, db.password, clientSecret. */
enum vp_secrecy vp_secrecy_of(const char *name, size_t length);

/* The length of the key that starts here, or 0. With `is_cut`, what reaches the text's end needs
 * only to begin like one. */
size_t vp_key_length(const char *text, bool is_cut);

/* Whether it could be a key, given some other reason to expect one. A commit's hash could. */
bool vp_looks_random(const char *text, size_t length);

#endif
