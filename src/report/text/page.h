/* Text for a terminal of 80 columns. All that passes through here is made safe to show. */
#ifndef VP_REPORT_TEXT_PAGE_H
#define VP_REPORT_TEXT_PAGE_H

#include <stdbool.h>
#include <stdio.h>

#define VP_PAGE_WIDTH 80
#define VP_PAGE_MARGIN 17 /* where the text of a labelled entry starts */

struct vp_page {
    FILE *out;
    bool unicode; /* else ASCII alone */
    bool in_full; /* no list or stack is shortened */
};

/* Takes the character set from the user's locale, and nothing else: numbers keep their point. */
struct vp_page vp_page_open(FILE *out);

/* Wrapped text, each line of it `indent` columns in. */
void vp_page_text(const struct vp_page *page, int indent, const char *format, ...)
    __attribute__((format(printf, 3, 4)));

/* A label, which may be empty, and wrapped text beside it. */
void vp_page_entry(const struct vp_page *page, const char *label, const char *format, ...)
    __attribute__((format(printf, 3, 4)));

/* Cells of our own, in ASCII, and then wrapped text from `column` on. */
void vp_page_row(const struct vp_page *page, const char *cells, int column, const char *format, ...)
    __attribute__((format(printf, 4, 5)));

/* A blank line, then a title that a rule carries on to the edge. */
void vp_page_heading(const struct vp_page *page, bool major, const char *format, ...)
    __attribute__((format(printf, 3, 4)));

void vp_page_repeat(const struct vp_page *page, const char *glyph, int count);

#endif
