/* Text in a caller's buffer: no allocation and no locale. */
#ifndef VP_BASE_TEXT_H
#define VP_BASE_TEXT_H

#include <stdbool.h>
#include <stddef.h>

/* Always terminated. A piece that does not fit is left out whole, with all after it. */
struct vp_text {
    char *data;
    size_t capacity;
    size_t length;
    bool overflowed;
};

struct vp_text vp_text_over(char *buffer, size_t capacity);

/* Not for floating-point conversions, which follow the locale: see vp_text_decimal. */
void vp_text_add(struct vp_text *text, const char *format, ...)
    __attribute__((format(printf, 2, 3)));

/* A finite value with up to `places` (at most 9) decimals, trailing zeros dropped. */
void vp_text_decimal(struct vp_text *text, double value, int places);

/* A user's text made safe for a terminal: control characters and bad UTF-8 become \xNN. */
void vp_text_printable(struct vp_text *text, const char *raw, size_t most_bytes);

/* A quoted JSON string. Bad UTF-8 becomes U+FFFD. */
void vp_text_json_string(struct vp_text *text, const char *raw, size_t most_bytes);

#endif
