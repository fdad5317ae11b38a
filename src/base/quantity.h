/* Sizes and times as people type them. Nothing here depends on the locale. */
#ifndef VP_BASE_QUANTITY_H
#define VP_BASE_QUANTITY_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define VP_KIB (UINT64_C(1) << 10)
#define VP_MIB (UINT64_C(1) << 20)
#define VP_GIB (UINT64_C(1) << 30)

/* "8G", "8 GiB", "8.0g", "8192M" or a bare number of bytes, up to INT64_MAX. */
bool vp_parse_size(const char *text, uint64_t *bytes);

/* "50%" or "12.5 %". */
#define VP_MILLION UINT64_C(1000000)
bool vp_parse_percent(const char *text, uint64_t *millionths);

/* "250ms", "1.5 s", "2m", "1h" or a bare number of seconds. */
bool vp_parse_time(const char *text, int64_t *ns);

/* Whether text is the lower-case word, letter case and surrounding spaces aside. */
bool vp_is_word(const char *text, const char *word);

/* "512 B", "8.48 GiB". */
struct vp_size_label {
    char text[24];
};
struct vp_size_label vp_size_label(uint64_t bytes);

#endif
