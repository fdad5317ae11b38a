#include "analyze/formats/cells.h"

#include <limits.h>
#include <stdlib.h>
#include <strings.h>

#define UTF8_MARK "\xef\xbb\xbf"
#define NO_BREAK_SPACE "\xc2\xa0"

static char *put_utf8(char *out, uint32_t point)
{
    static const uint8_t leads[] = {0, 0xc0, 0xe0, 0xf0};
    int more = (point >= 0x80) + (point >= 0x800) + (point >= 0x10000);
    *out++ = (char)(leads[more] | point >> 6 * more);
    while (more--)
        *out++ = (char)(0x80 | (point >> 6 * more & 0x3f));
    return out;
}

/* Not iconv, whose tables for UTF-16 small container images leave out. */
static void convert_utf16(struct vp_content content, bool is_big_endian, struct vp_cells *cells)
{
    char *out = cells->converted = vp_model_allocate(content.length / 2 * 3 + 1);
    uint32_t high = 0;
    for (size_t at = 0; at + 1 < content.length; at += 2) {
        uint32_t unit =
            (uint32_t)content.bytes[at + !is_big_endian] << 8 | content.bytes[at + is_big_endian];
        uint32_t plane = unit & 0xfc00;
        if (plane == 0xdc00 && high)
            out = put_utf8(out, 0x10000 + ((high & 0x3ff) << 10 | (unit & 0x3ff)));
        else if (plane != 0xd800)
            out = put_utf8(out, unit);
        high = plane == 0xd800 ? unit : 0;
    }
    cells->at = cells->converted;
    cells->end = out;
}

static bool begins_with(const char *at, const char *end, const char *text)
{
    return (size_t)(end - at) >= strlen(text) && memcmp(at, text, strlen(text)) == 0;
}

struct vp_cells vp_cells_open(struct vp_content content)
{
    const char *text = (const char *)content.bytes;
    struct vp_cells cells = {text, text + content.length, .line = 1, .separator = ','};
    bool is_long = content.length >= 4;
    if (begins_with(text, cells.end, "\xff\xfe") || (is_long && text[0] && !text[1] && !text[3]))
        convert_utf16(content, false, &cells);
    else if (begins_with(text, cells.end, "\xfe\xff") || (is_long && !text[0] && !text[2]))
        convert_utf16(content, true, &cells);
    while (begins_with(cells.at, cells.end, UTF8_MARK))
        cells.at += strlen(UTF8_MARK);
    if (cells.end > cells.at && cells.end[-1] == '\x1a') /* DOS's end of file */
        cells.end--;
    return cells;
}

void vp_cells_close(struct vp_cells *cells)
{
    free(cells->converted);
}

static bool is_space(char c)
{
    return c == ' ' || c == '\t';
}

static bool is_break(char c)
{
    return c == '\n' || c == '\r';
}

static struct vp_cell trimmed(const char *at, const char *end)
{
    while (at < end && (is_space(*at) || begins_with(at, end, NO_BREAK_SPACE)))
        at += is_space(*at) ? 1 : 2;
    while (at < end &&
           (is_space(end[-1]) || (end - at >= 2 && begins_with(end - 2, end, NO_BREAK_SPACE))))
        end -= is_space(end[-1]) ? 1 : 2;
    return (struct vp_cell){at, (int)vp_min((size_t)(end - at), INT_MAX)};
}

/* Takes one character, or both of CRLF. */
static void advance(struct vp_cells *cells)
{
    cells->line += is_break(*cells->at);
    cells->at += begins_with(cells->at, cells->end, "\r\n") ? 2 : 1;
}

/* Returns where the closing quote is, or NULL. */
static const char *skip_quoted(struct vp_cells *cells)
{
    for (cells->at++; cells->at < cells->end; advance(cells)) {
        if (begins_with(cells->at, cells->end, "\"\""))
            cells->at++;
        else if (*cells->at == '"')
            return cells->at++;
    }
    return NULL;
}

static struct vp_cell next_cell(struct vp_cells *cells, struct vp_row *row)
{
    while (cells->at < cells->end && is_space(*cells->at) &&
           (*cells->at == ' ' || cells->separator != '\t'))
        cells->at++;
    const char *start = cells->at, *quote = NULL;
    if (start < cells->end && *start == '"') {
        quote = skip_quoted(cells);
        row->has_open_quote = !quote;
    }
    while (cells->at < cells->end && *cells->at != cells->separator && !is_break(*cells->at))
        cells->at++;
    if (quote && !trimmed(quote + 1, cells->at).length)
        return trimmed(start + 1, quote);
    return trimmed(start, cells->at);
}

bool vp_cells_next(struct vp_cells *cells, struct vp_row *row)
{
    if (cells->at == cells->end)
        return false;
    row->line = cells->line;
    row->count = row->filled = 0;
    row->is_ended = row->has_open_quote = false;
    for (;;) {
        struct vp_cell cell = next_cell(cells, row);
        if (row->count < VP_MOST_COLUMNS)
            row->cells[row->count] = cell;
        row->count += row->count < INT_MAX;
        row->filled = cell.length ? row->count : row->filled;
        if (cells->at == cells->end)
            return true;
        row->is_ended = is_break(*cells->at);
        advance(cells);
        if (row->is_ended)
            return true;
    }
}

bool vp_cell_is(struct vp_cell cell, const char *word)
{
    return (size_t)cell.length == strlen(word) && strncasecmp(cell.text, word, strlen(word)) == 0;
}
