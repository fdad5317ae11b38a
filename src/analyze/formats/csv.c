/* The two tables of buffers: events, `op,id,bytes`, and intervals, `id,lower,upper,size`. */
#include "analyze/formats/whole_number.h"
#include "analyze/workload/live.h"

#include <inttypes.h>
#include <math.h>
#include <stdarg.h>
#include <stdlib.h>

#define HEADER_WITHIN_BYTES ((size_t)64 << 10)
#define HEADER_WITHIN_LINES 100
#define MOST_ID_BYTES 1024
#define MOST_ID_DIGITS 18
#define MOST_SHOWN_BYTES 60
#define SHOWN(cell) (int)vp_min((size_t)(cell).length, MOST_SHOWN_BYTES), (cell).text
#define ABSENT (-1)

enum column {
    OP,
    ID,
    SIZE,
    LOWER,
    UPPER,
    COLUMNS
};

struct header {
    struct vp_cells rest; /* of the file */
    int64_t line;
    int width, known, place[COLUMNS];
    const char *doubled; /* the name of a column that there are two of */
    bool has_device;
};

struct id {
    int64_t number;
    const char *name;
};

struct interval {
    struct id id;
    int64_t lower, upper, size, line;
};

struct reader {
    struct vp_model *model;
    struct vp_workload *workload;
    struct header header;
    struct vp_row row;
    struct vp_live *live;
    struct interval *intervals;
    size_t interval_count;
    int64_t interval_bytes;
};

static const char *const column_names[COLUMNS] = {"op", "id", "size", "lower", "upper"};

static bool has_events(const struct header *header)
{
    return header->place[LOWER] == ABSENT && header->place[UPPER] == ABSENT;
}

static const char *name_of(const struct header *header, enum column column)
{
    return column == SIZE && has_events(header) ? "bytes" : column_names[column];
}

static bool needs(const struct header *header, enum column column)
{
    return has_events(header) ? column <= SIZE : column != OP;
}

static const char *missing_column(const struct header *header)
{
    for (enum column column = 0; column < COLUMNS; column++) {
        if (needs(header, column) && header->place[column] == ABSENT)
            return name_of(header, column);
    }
    return NULL;
}

static void place_column(struct header *header, enum column column, const struct vp_row *row,
                         const char *name)
{
    header->place[column] = ABSENT;
    for (int at = 0; at < row->filled && at < VP_MOST_COLUMNS; at++) {
        if (!vp_cell_is(row->cells[at], name))
            continue;
        if (header->place[column] != ABSENT)
            header->doubled = name;
        header->place[column] = at;
    }
}

static struct header as_header(const struct vp_row *row, struct vp_cells rest)
{
    struct header header = {rest, row->line, row->filled, .doubled = NULL};
    for (enum column column = 0; column < COLUMNS; column++) {
        if (column != SIZE)
            place_column(&header, column, row, column_names[column]);
    }
    place_column(&header, SIZE, row, name_of(&header, SIZE));
    if (header.place[SIZE] == ABSENT)
        place_column(&header, SIZE, row, has_events(&header) ? "size" : "bytes");
    for (enum column column = 0; column < COLUMNS; column++)
        header.known += header.place[column] != ABSENT;
    for (int at = 0; at < row->filled && at < VP_MOST_COLUMNS; at++)
        header.has_device |=
            vp_cell_is(row->cells[at], "device") || vp_cell_is(row->cells[at], "gpu");
    return header;
}

/* The first row that names every column; failing that, the one that names most. */
static struct header find_header(struct vp_cells start, struct vp_row *row)
{
    char separators[] = ",;\t| ,";
    size_t length = (size_t)(start.end - start.at), named = strlen("sep=");
    if (length > named && vp_cell_is((struct vp_cell){start.at, (int)named}, "sep="))
        separators[strlen(separators) - 1] = start.at[named];
    struct header best = {0};
    for (const char *separator = separators; *separator; separator++) {
        struct vp_cells cells = start;
        cells.separator = *separator;
        while (cells.line <= HEADER_WITHIN_LINES && vp_cells_next(&cells, row)) {
            struct header header = as_header(row, cells);
            if (!missing_column(&header))
                return header;
            if (header.known > best.known && *separator != ' ') /* or prose would pass for one */
                best = header;
        }
    }
    return best;
}

static bool claims(struct vp_content content)
{
    struct vp_row row;
    content.length = vp_min(content.length, HEADER_WITHIN_BYTES);
    struct vp_cells cells = vp_cells_open(content);
    bool has_header = find_header(cells, &row).known >= 2;
    /* The reader then says why it cannot be converted. */
    bool is_unconverted = cells.fault && cells.at == cells.end;
    vp_cells_close(&cells);
    return has_header || is_unconverted;
}

__attribute__((format(printf, 2, 3))) static bool refuse(struct reader *reader, const char *format,
                                                         ...)
{
    char message[512];
    va_list args;
    va_start(args, format);
    vsnprintf(message, sizeof message, format, args);
    va_end(args);
    vp_model_add_problem(reader->model, reader->workload->path, reader->row.line, "%s%s", message,
                         reader->row.is_ended ? "" : ". The file may be cut off: it ends here");
    return false;
}

static struct vp_cell cell_of(const struct reader *reader, enum column column)
{
    int at = reader->header.place[column];
    return at < reader->row.count ? reader->row.cells[at] : (struct vp_cell){"", 0};
}

static bool require(struct reader *reader, enum column column)
{
    return cell_of(reader, column).length ||
           refuse(reader, "the row has no %s", name_of(&reader->header, column));
}

static bool read_number(struct reader *reader, enum column column, int64_t *number)
{
    struct vp_cell cell = cell_of(reader, column);
    const char *fault = vp_whole_number(cell, reader->header.rest.separator, number);
    if (!fault && column == SIZE && *number < 0)
        fault = "is negative";
    if (!fault && column == SIZE && (uint64_t)*number > VP_LARGEST_BUFFER)
        fault = "is above the limit of 512 GiB a buffer";
    return require(reader, column) &&
           (!fault ||
            refuse(reader, "%s \"%.*s\" %s", name_of(&reader->header, column), SHOWN(cell), fault));
}

/* It is a number only if that prints as the same text, so that 7 and 007 stay apart. */
static bool read_id(struct reader *reader, struct id *id)
{
    struct vp_cell cell = cell_of(reader, ID);
    char text[MOST_ID_BYTES + 1];
    size_t length = (size_t)cell.length;
    if (cell.length > MOST_ID_BYTES)
        return refuse(reader, "the id is longer than %d bytes", MOST_ID_BYTES);
    memcpy(text, cell.text, length);
    text[length] = '\0';
    if (length <= MOST_ID_DIGITS && strspn(text, "0123456789") == length &&
        (length <= 1 || *text != '0'))
        *id = (struct id){.number = strtoll(text, NULL, 10)};
    else
        *id = (struct id){.name = vp_model_keep(reader->model, text, length + 1)};
    return require(reader, ID);
}

static struct vp_live_key key_of(struct id id)
{
    return (struct vp_live_key){(uintptr_t)id.name, (uint64_t)id.number};
}

static const char *text_of(struct reader *reader, struct id id)
{
    return id.name ? vp_model_text(reader->model, "\"%.*s\"", MOST_SHOWN_BYTES, id.name)
                   : vp_model_text(reader->model, "%" PRId64, id.number);
}

static bool refuse_more(struct reader *reader)
{
    return refuse(reader, "more than %" PRIu32 " buffers, which is the limit", VP_MOST_BUFFERS);
}

static bool begin_buffer(struct reader *reader, struct id id, int64_t size)
{
    if (vp_live_find(reader->live, key_of(id)) != VP_NEVER)
        return refuse(reader, "id %s is allocated again while it is live", text_of(reader, id));
    struct vp_buffer *buffer = vp_workload_alloc(reader->workload, (uint64_t)size, NAN);
    if (!buffer)
        return refuse_more(reader);
    buffer->name = id.name;
    buffer->number = id.number;
    vp_live_add(&reader->live, key_of(id), reader->workload->buffer_count - 1);
    return true;
}

/* A free need not repeat the size: 0 stands for none. */
static bool end_buffer(struct reader *reader, struct id id, int64_t size)
{
    uint32_t buffer = vp_live_take(&reader->live, key_of(id));
    if (buffer == VP_NEVER)
        return refuse(reader, "free of unknown id %s: it was never allocated, or is freed already",
                      text_of(reader, id));
    uint64_t allocated = reader->workload->buffers[buffer].size;
    if (size && (uint64_t)size != allocated)
        return refuse(reader, "id %s is freed with %" PRId64 " bytes, and was given %" PRIu64,
                      text_of(reader, id), size, allocated);
    vp_workload_free(reader->workload, buffer, NAN);
    return true;
}

static bool take_event(struct reader *reader)
{
    struct vp_cell op = cell_of(reader, OP);
    bool frees = vp_cell_is(op, "free");
    struct id id = {0};
    int64_t size = 0;
    if (!frees && !vp_cell_is(op, "alloc"))
        return require(reader, OP) &&
               refuse(reader, "op \"%.*s\" is neither alloc nor free", SHOWN(op));
    if (!read_id(reader, &id) ||
        ((!frees || cell_of(reader, SIZE).length) && !read_number(reader, SIZE, &size)))
        return false;
    return frees ? end_buffer(reader, id, size) : begin_buffer(reader, id, size);
}

/* A spreadsheet's sums would pass for one more buffer. A buffer may have such a name too. */
static bool is_row_of_sums(const struct reader *reader, int64_t size)
{
    struct vp_cell id = cell_of(reader, ID);
    bool is_so_named = vp_cell_is(id, "total") || vp_cell_is(id, "totals") ||
                       vp_cell_is(id, "sum") || vp_cell_is(id, "grand total");
    return is_so_named && reader->interval_count > 1 && size == reader->interval_bytes;
}

static bool take_interval(struct reader *reader)
{
    struct interval interval = {.line = reader->row.line};
    if (!read_id(reader, &interval.id) || !read_number(reader, LOWER, &interval.lower) ||
        !read_number(reader, UPPER, &interval.upper) || !read_number(reader, SIZE, &interval.size))
        return false;
    if (is_row_of_sums(reader, interval.size))
        return refuse(reader, "this looks like a row of sums. Remove it, or give it another id");
    if (interval.upper < interval.lower)
        return refuse(reader, "upper %" PRId64 " is below lower %" PRId64, interval.upper,
                      interval.lower);
    if (reader->interval_count == VP_MOST_BUFFERS)
        return refuse_more(reader);
    reader->interval_bytes = vp_sum(reader->interval_bytes, interval.size);
    reader->intervals = vp_with_room(reader->intervals, reader->interval_count, sizeof interval);
    reader->intervals[reader->interval_count++] = interval;
    return true;
}

/* Ids such as #1 and a spreadsheet's #N/A must not pass for one. */
static bool is_comment(const struct reader *reader)
{
    struct vp_cell first = reader->row.cells[0];
    int64_t size;
    if (reader->row.filled == 1)
        return first.text[0] == '#' || vp_cell_is(first, "```");
    if (first.length < 2 || memcmp(first.text, "# ", 2) != 0)
        return false;
    struct vp_cell sized = cell_of(reader, SIZE);
    return reader->header.place[ID] != 0 || !sized.length ||
           vp_whole_number(sized, reader->header.rest.separator, &size);
}

static bool is_skipped(const struct reader *reader)
{
    bool repeats_header =
        vp_cell_is(cell_of(reader, ID), "id") &&
        (vp_cell_is(cell_of(reader, SIZE), "bytes") || vp_cell_is(cell_of(reader, SIZE), "size"));
    return !reader->row.filled || is_comment(reader) || repeats_header;
}

static bool ends_the_file(const struct reader *reader, enum column column)
{
    struct vp_cell cell = cell_of(reader, column);
    return reader->header.place[column] == reader->row.count - 1 && cell.length &&
           cell.text[cell.length - 1] == reader->header.rest.end[-1];
}

/* A cut within the last cell leaves a whole row. Only a free's size can be checked. */
static void doubt_last_cell(struct reader *reader)
{
    for (enum column column = ID; column < COLUMNS; column++) {
        if (!needs(&reader->header, column))
            continue;
        struct vp_cell cell = cell_of(reader, column);
        bool is_checked = column == SIZE && has_events(&reader->header) &&
                          vp_cell_is(cell_of(reader, OP), "free");
        if (!is_checked && ends_the_file(reader, column))
            vp_model_add_doubt(reader->model, reader->workload->path, reader->row.line,
                               vp_model_text(reader->model,
                                             "%s \"%.*s\" is taken as whole, but the file may be "
                                             "cut off: it ends there without a line break",
                                             name_of(&reader->header, column), SHOWN(cell)));
    }
}

static bool take_row(struct reader *reader)
{
    const struct vp_row *row = &reader->row;
    int width = reader->header.width;
    if (row->has_open_quote)
        return refuse(reader, "a quote is never closed");
    if (is_skipped(reader))
        return true;
    if (row->filled > width || (row->count < width && !row->is_ended))
        return refuse(reader, "the header has %d cells, and this row has %d", width,
                      row->filled > width ? row->filled : row->count);
    bool is_taken = has_events(&reader->header) ? take_event(reader) : take_interval(reader);
    if (is_taken && !row->is_ended)
        doubt_last_cell(reader);
    return is_taken;
}

struct edge {
    int64_t time;
    uint32_t interval;
    bool begins;
};

static int in_time_order(const void *first, const void *second)
{
    const struct edge *a = first, *b = second;
    if (a->time != b->time)
        return a->time < b->time ? -1 : 1;
    if (a->begins != b->begins)
        return a->begins - b->begins;
    return (a->interval > b->interval) - (a->interval < b->interval);
}

static bool take_edge(struct reader *reader, const struct interval *interval, bool begins)
{
    reader->row.line = interval->line;
    return begins ? begin_buffer(reader, interval->id, interval->size)
                  : end_buffer(reader, interval->id, 0);
}

/* An empty interval overlaps nothing, so it comes and goes before all others. */
static bool order_intervals(struct reader *reader)
{
    struct edge *edges = vp_model_allocate((2 * reader->interval_count + 1) * sizeof *edges);
    size_t count = 0;
    bool is_sound = reader->row.is_ended = true;
    for (uint32_t at = 0; is_sound && at < reader->interval_count; at++) {
        const struct interval *interval = &reader->intervals[at];
        if (interval->lower == interval->upper) {
            is_sound = take_edge(reader, interval, true) && take_edge(reader, interval, false);
        } else {
            edges[count++] = (struct edge){interval->lower, at, true};
            edges[count++] = (struct edge){interval->upper, at, false};
        }
    }
    if (reader->workload->buffer_count)
        vp_workload_note(reader->workload,
                         "A buffer whose lower equals its upper is live with no other, and is "
                         "taken first.");
    qsort(edges, count, sizeof *edges, in_time_order);
    for (size_t at = 0; is_sound && at < count; at++)
        is_sound = take_edge(reader, &reader->intervals[edges[at].interval], edges[at].begins);
    free(edges);
    return is_sound;
}

static bool read_table(struct reader *reader)
{
    struct header *header = &reader->header;
    reader->row.line = header->line;
    reader->row.is_ended = true;
    if (missing_column(header))
        return refuse(
            reader, "the header has no column \"%s\". It takes op,id,bytes or id,lower,upper,size",
            missing_column(header));
    if (header->doubled)
        return refuse(reader, "the header has two columns \"%s\"", header->doubled);
    while (vp_cells_next(&header->rest, &reader->row)) {
        if (!take_row(reader))
            return false;
    }
    if (!has_events(header) && !order_intervals(reader))
        return false;
    reader->row.line = header->line;
    return reader->workload->buffer_count || refuse(reader, "no rows follow the header");
}

static struct vp_workload *read_csv(struct vp_content content, struct vp_model *model)
{
    struct vp_cells cells = vp_cells_open(content);
    if (cells.fault) {
        vp_model_add_problem(model, content.path, VP_UNKNOWN, "%s", cells.fault);
        vp_cells_close(&cells);
        return NULL;
    }
    struct reader reader = {.model = model};
    reader.header = find_header(cells, &reader.row);
    vp_workload_add(&reader.workload, content.path,
                    has_events(&reader.header) ? "events" : "intervals", 0);
    vp_workload_note(reader.workload, "A CSV file gives the order of allocations and frees, but no "
                                      "times, stacks, streams or device.");
    if (reader.header.has_device)
        vp_workload_note(reader.workload,
                         "Its column of devices is ignored, so every row counts as one device's. "
                         "If there are several, give each a file.");
    bool is_sound = read_table(&reader);
    vp_live_clear(&reader.live);
    free(reader.intervals);
    vp_cells_close(&cells);
    if (is_sound)
        return reader.workload;
    vp_workloads_free(reader.workload);
    return NULL;
}

const struct vp_format vp_csv_format = {claims, read_csv};
