#include "analyze/formats/cells.h"

#include <csv.h>
#include <errno.h>
#include <iconv.h>
#include <limits.h>
#include <stdlib.h>
#include <strings.h>

#define UTF8_MARK "\xef\xbb\xbf"
#define NO_BREAK_SPACE "\xc2\xa0"
#define GROWTH_BYTES ((size_t)64 << 10) /* of libcsv's buffer for one cell */

struct vp_cell_parser {
    char *converted;
    struct csv_parser csv;
    struct vp_row *row;
    char *texts; /* of the row's cells, with room for a row as long as the file */
    size_t used;
};

static bool begins_with(const char *at, const char *end, const char *text)
{
    return (size_t)(end - at) >= strlen(text) && memcmp(at, text, strlen(text)) == 0;
}

/* NULL for UTF-8. With no byte-order mark, the zeros in the first two letters tell. */
static const char *utf16_of(const char *text, size_t length)
{
    if (begins_with(text, text + length, "\xff\xfe") ||
        (length >= 4 && text[0] && !text[1] && !text[3]))
        return "UTF-16LE";
    if (begins_with(text, text + length, "\xfe\xff") || (length >= 4 && !text[0] && !text[2]))
        return "UTF-16BE";
    return NULL;
}

/* A last character that is cut in two is dropped, and its row then counts as cut off. */
static void convert(struct vp_cells *cells, const char *encoding)
{
    char *in = (char *)cells->at;
    size_t left = (size_t)(cells->end - cells->at), room = left / 2 * 3;
    char *out = cells->parser->converted = vp_model_allocate(room + 1);
    iconv_t converter = iconv_open("UTF-8", encoding);
    if ((intptr_t)converter == -1) {
        cells->fault = "the file may be UTF-16, which this system's iconv lacks. Save it as UTF-8";
    } else {
        if (iconv(converter, &in, &left, &out, &room) == (size_t)-1 && errno == EILSEQ)
            cells->fault = "the file is UTF-16, and has a character that is not valid in it";
        iconv_close(converter);
    }
    cells->at = cells->parser->converted;
    cells->end = out;
}

static void start_csv(struct csv_parser *csv)
{
    csv_init(csv, CSV_STRICT | CSV_STRICT_FINI | CSV_REPALL_NL | CSV_EMPTY_IS_NULL);
    csv_set_blk_size(csv, GROWTH_BYTES);
}

struct vp_cells vp_cells_open(struct vp_content content)
{
    struct vp_cell_parser *parser = vp_model_allocate(sizeof *parser);
    start_csv(&parser->csv);
    const char *text = (const char *)content.bytes, *encoding = utf16_of(text, content.length);
    struct vp_cells cells = {text, text + content.length, 1, ',', .parser = parser};
    if (encoding)
        convert(&cells, encoding);
    while (begins_with(cells.at, cells.end, UTF8_MARK))
        cells.at += strlen(UTF8_MARK);
    if (cells.end > cells.at && cells.end[-1] == '\x1a') /* DOS's end of file */
        cells.end--;
    parser->texts = vp_model_allocate((size_t)(cells.end - cells.at) + 1);
    return cells;
}

void vp_cells_close(struct vp_cells *cells)
{
    csv_free(&cells->parser->csv);
    free(cells->parser->texts);
    free(cells->parser->converted);
    free(cells->parser);
}

static bool is_space(char c)
{
    return c == ' ' || c == '\t';
}

/* libcsv leaves the spaces within quotes, and a spreadsheet's no-break spaces. */
static struct vp_cell trimmed(const char *at, const char *end)
{
    while (at < end && (is_space(*at) || begins_with(at, end, NO_BREAK_SPACE)))
        at += is_space(*at) ? 1 : 2;
    while (at < end &&
           (is_space(end[-1]) || (end - at >= 2 && begins_with(end - 2, end, NO_BREAK_SPACE))))
        end -= is_space(end[-1]) ? 1 : 2;
    return (struct vp_cell){at, (int)vp_min((size_t)(end - at), INT_MAX)};
}

/* `text` is NULL for a cell that is empty and has no quotes. */
static void take_cell(void *text, size_t length, void *self)
{
    struct vp_cell_parser *parser = self;
    struct vp_row *row = parser->row;
    if (!text && csv_get_delim(&parser->csv) == ' ')
        return;
    struct vp_cell cell = text ? trimmed(text, (char *)text + length) : (struct vp_cell){"", 0};
    if (row->count < VP_MOST_COLUMNS) {
        cell.text = memcpy(parser->texts + parser->used, cell.text, (size_t)cell.length);
        parser->used += (size_t)cell.length;
        row->cells[row->count] = cell;
    }
    row->count += row->count < INT_MAX;
    row->filled = cell.length ? row->count : row->filled;
}

static void end_row(int terminator, void *self)
{
    (void)terminator;
    ((struct vp_cell_parser *)self)->row->is_ended = true;
}

/* Returns where the line's break is, or the end, and moves past it. */
static const char *pass_line(struct vp_cells *cells)
{
    const char *stop = cells->at;
    while (stop < cells->end && *stop != '\n' && *stop != '\r')
        stop++;
    cells->at = stop + (stop < cells->end) + begins_with(stop, cells->end, "\r\n");
    cells->line++;
    return stop;
}

/* False if a quote is out of place. */
static bool feed(struct vp_cell_parser *parser, const char *at, const char *end)
{
    if (csv_parse(&parser->csv, at, (size_t)(end - at), take_cell, end_row, parser) ==
        (size_t)(end - at))
        return true;
    if (csv_error(&parser->csv) != CSV_EPARSE)
        vp_model_out_of_memory();
    return false;
}

static void begin_row(struct vp_cells *cells, struct vp_row *row, char quote)
{
    struct vp_cell_parser *parser = cells->parser;
    row->line = cells->line;
    row->count = row->filled = 0;
    row->is_ended = row->has_open_quote = false;
    parser->used = 0;
    parser->row = row;
    csv_set_delim(&parser->csv, (unsigned char)cells->separator);
    csv_set_quote(&parser->csv, (unsigned char)quote);
}

/* libcsv leaves a row's last cell unfinished when it finds a fault. */
static void restart_csv(struct csv_parser *csv)
{
    csv_free(csv);
    start_csv(csv);
}

/* People write titles and comments such as `"Large" model`, where the quotes are only text.
 * libcsv's lenient mode would read on through the rows that follow, in search of a closing one. */
static void split_line_without_quotes(struct vp_cells *cells, struct vp_row *row)
{
    struct vp_cell_parser *parser = cells->parser;
    begin_row(cells, row, '\n'); /* which no line holds */
    const char *start = cells->at, *stop = pass_line(cells);
    feed(parser, start, stop);
    csv_fini(&parser->csv, take_cell, NULL, parser);
    row->is_ended = stop < cells->end;
}

/* libcsv gets a line at a time, with one character of its break, so that it stops at the end of
 * the row. */
bool vp_cells_next(struct vp_cells *cells, struct vp_row *row)
{
    if (cells->at == cells->end)
        return false;
    struct vp_cell_parser *parser = cells->parser;
    const struct vp_cells before = *cells;
    begin_row(cells, row, '"');
    bool is_sound = true;
    for (const char *from = cells->at; is_sound && !row->is_ended && cells->at < cells->end;) {
        const char *stop = pass_line(cells), *to = stop + (stop < cells->end);
        is_sound = feed(parser, from, to);
        from = to;
    }
    if (is_sound && (row->is_ended || csv_fini(&parser->csv, take_cell, NULL, parser) == 0))
        return true;

    restart_csv(&parser->csv);
    row->has_open_quote = is_sound || cells->line > before.line + 1;
    if (row->has_open_quote) {
        row->is_ended = cells->at < cells->end;
    } else {
        *cells = before;
        split_line_without_quotes(cells, row);
    }
    return true;
}

bool vp_cell_is(struct vp_cell cell, const char *word)
{
    return (size_t)cell.length == strlen(word) && strncasecmp(cell.text, word, strlen(word)) == 0;
}
