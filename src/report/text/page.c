#include "report/text/page.h"

#include "base/text.h"

#include <langinfo.h>
#include <locale.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>
#include <wchar.h>

#define MOST_BYTES 1024
#define ESCAPE_BYTES 4 /* \xNN */
#define SAFE_BYTES (ESCAPE_BYTES * (MOST_BYTES + 4))

struct vp_page vp_page_open(FILE *out)
{
    bool unicode = setlocale(LC_CTYPE, "") && strcmp(nl_langinfo(CODESET), "UTF-8") == 0;
    return (struct vp_page){out, unicode, false};
}

void vp_page_repeat(const struct vp_page *page, const char *glyph, int count)
{
    for (int i = 0; i < count; i++)
        fputs(glyph, page->out);
}

__attribute__((format(printf, 2, 0))) static void
compose(const struct vp_page *page, const char *format, va_list args, char safe[static SAFE_BYTES])
{
    char raw[MOST_BYTES + 8];
    char printable[SAFE_BYTES];
    vsnprintf(raw, sizeof raw, format, args);
    struct vp_text text = vp_text_over(printable, sizeof printable);
    vp_text_printable(&text, raw, MOST_BYTES);

    text = vp_text_over(safe, SAFE_BYTES);
    for (const unsigned char *byte = (unsigned char *)printable; *byte; byte++) {
        if (page->unicode || *byte < 0x80)
            vp_text_add(&text, "%c", *byte);
        else
            vp_text_add(&text, "\\x%02x", *byte);
    }
}

/* The bytes of text that fit in `room` columns, broken at a space where there is one. */
static size_t fitting(const char *text, int room, int *columns)
{
    size_t at = 0, last_space = 0;
    for (*columns = 0; text[at];) {
        wchar_t character = L'?';
        int length = mbtowc(&character, text + at, strnlen(text + at, MB_CUR_MAX));
        int width = wcwidth(character) < 0 ? 2 : wcwidth(character);
        if (text[at] == ' ')
            last_space = at;
        if (*columns + width > room)
            return last_space ? last_space : at;
        *columns += width;
        at += length > 0 ? (size_t)length : 1;
    }
    return at;
}

/* Leaves the last line open, and returns the column at which it ends. */
static int wrap(const struct vp_page *page, int column, int indent, const char *text)
{
    for (;; column = 0) {
        int columns;
        size_t length = fitting(text, VP_PAGE_WIDTH - indent, &columns);
        vp_page_repeat(page, " ", indent - column);
        fwrite(text, 1, length, page->out);
        text += length + strspn(text + length, " ");
        if (!*text)
            return indent + columns;
        fputc('\n', page->out);
    }
}

#define COMPOSE(page, format, safe)                                                                \
    do {                                                                                           \
        va_list args;                                                                              \
        va_start(args, format);                                                                    \
        compose(page, format, args, safe);                                                         \
        va_end(args);                                                                              \
    } while (0)

void vp_page_text(const struct vp_page *page, int indent, const char *format, ...)
{
    char safe[SAFE_BYTES];
    COMPOSE(page, format, safe);
    wrap(page, 0, indent, safe);
    fputc('\n', page->out);
}

void vp_page_entry(const struct vp_page *page, const char *label, const char *format, ...)
{
    char safe[SAFE_BYTES];
    COMPOSE(page, format, safe);
    fprintf(page->out, "  %s", label);
    wrap(page, 2 + (int)strlen(label), VP_PAGE_MARGIN, safe);
    fputc('\n', page->out);
}

void vp_page_row(const struct vp_page *page, const char *cells, int column, const char *format, ...)
{
    char safe[SAFE_BYTES];
    COMPOSE(page, format, safe);
    fprintf(page->out, "  %s ", cells);
    wrap(page, 3 + (int)strlen(cells), column, safe);
    fputc('\n', page->out);
}

void vp_page_heading(const struct vp_page *page, bool major, const char *format, ...)
{
    static const char *const rules[2][2] = {{"-", "="}, {"─", "═"}};
    char safe[SAFE_BYTES];
    COMPOSE(page, format, safe);
    fputc('\n', page->out);
    int room = VP_PAGE_WIDTH - wrap(page, 0, 0, safe) - 1;
    if (room > 0) {
        fputc(' ', page->out);
        vp_page_repeat(page, rules[page->unicode][major], room);
    }
    fputc('\n', page->out);
}
