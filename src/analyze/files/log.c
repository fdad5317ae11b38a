#include "analyze/files/log.h"

#include "analyze/files/line_parser.h"
#include "analyze/model/labels.h"
#include "analyze/model/listener.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>
#include <sys/stat.h>

#define MOST_COMPLAINTS 5
#define MOST_STRANGE_LINES 100 /* before the first record; a longer run is some other file */
#define COMPLAINT_BYTES 512
#define LINES_A_PROGRESS 1024

/* Held back until the end, when it is known whether the file is a log at all. */
struct complaints {
    int64_t count;
    int64_t lines[MOST_COMPLAINTS];
    char texts[MOST_COMPLAINTS][COMPLAINT_BYTES];
};

static const json_t *parse(struct vp_line_parser *parser, const struct vp_line *line,
                           struct vp_text *complaint)
{
    if (line->too_long) {
        vp_text_add(complaint, "skipped a line longer than the limit of %d MiB",
                    VP_LONGEST_LINE >> 20);
        return NULL;
    }
    json_error_t error;
    const json_t *record = vp_line_parse(parser, line, &error);
    if (record)
        return record;
    if (json_error_code(&error) == json_error_stack_overflow)
        vp_text_add(complaint, "skipped a line nested deeper than the limit of %d",
                    JSON_PARSER_MAX_DEPTH);
    else if (!line->ended)
        vp_text_add(complaint, "the log is cut off in the middle of this line");
    else
        vp_text_add(complaint, "skipped a damaged line: %s, at column %d", error.text,
                    error.column);
    return NULL;
}

static bool begins_with(const struct vp_line *line, const char *magic)
{
    return line->length >= strlen(magic) && memcmp(line->text, magic, strlen(magic)) == 0;
}

/* What to say of a file that opens with this line, should it hold no record. */
static const char *describe_stranger(const struct vp_line *first)
{
    if (begins_with(first, "\xff\xfe{") ||
        (begins_with(first, "\xfe\xff") && first->length > 3 && first->text[3] == '{'))
        return "the file is UTF-16, and a log is UTF-8. Convert it with 'iconv -f utf-16 -t utf-8'";
    if (!first->ended && !first->too_long && begins_with(first, "{\"type\""))
        return "the log is cut off in its first line, or this is not a vrampool log";
    return "not a vrampool log, which has one JSON object a line and opens with a start record. "
           "Nor is it a trace, a PyTorch memory snapshot, an XLA HloProto, or a CSV file with the "
           "header op,id,bytes or id,lower,upper,size";
}

static void keep_complaint(struct complaints *complaints, int64_t line, const char *text)
{
    if (complaints->count < MOST_COMPLAINTS) {
        complaints->lines[complaints->count] = line;
        memcpy(complaints->texts[complaints->count], text, strlen(text) + 1);
    }
    complaints->count++;
}

static void file_complaints(const struct complaints *complaints, const char *path,
                            struct vp_model *model)
{
    for (int i = 0; i < complaints->count && i < MOST_COMPLAINTS; i++)
        vp_model_add_problem(model, path, complaints->lines[i], "%s", complaints->texts[i]);
    if (complaints->count > MOST_COMPLAINTS)
        vp_model_add_problem(model, path, VP_UNKNOWN, "%" PRId64 " more of its lines are damaged",
                             complaints->count - MOST_COMPLAINTS);
}

/* The writer could not go on, and said so in the last room that it had. */
struct pause {
    const char *cause; /* NULL unless it lasts */
    int64_t line;
    double from_s;
};

static void follow_pause(struct pause *pause, const json_t *record, int64_t line,
                         const struct vp_records *records)
{
    const char *type = json_string_value(json_object_get(record, "type"));
    if (!records->process || !type || (!pause->cause && strcmp(type, "pause") != 0))
        return;
    const char *cause = json_string_value(json_object_get(record, "cause"));
    double time_s = vp_real_read(json_object_get(record, "time_s"));
    if (!pause->cause) {
        *pause = (struct pause){vp_model_text(records->model, "%s", cause ? cause : "no cause"),
                                line, records->process->duration_s};
    } else if (!isnan(time_s)) {
        vp_model_add_problem(records->model, records->path, pause->line,
                             "samples from %s to %s could not be written (%s); totals and peaks "
                             "still include them",
                             vp_label_seconds(pause->from_s).text, vp_label_seconds(time_s).text,
                             pause->cause);
        pause->cause = NULL;
    }
}

static void read_segment(FILE *stream, struct vp_records *records, bool is_last)
{
    struct vp_lines lines = vp_lines_open(stream);
    struct vp_line_parser *parser = vp_line_parser_open();
    struct vp_model *model = records->model;
    const char *path = records->path;
    struct stat file = {0};
    fstat(fileno(stream), &file);
    struct complaints complaints = {0};
    struct pause pause = {0};
    const char *stranger = NULL;

    for (struct vp_line line; vp_lines_next(&lines, &line);) {
        char buffer[COMPLAINT_BYTES];
        struct vp_text complaint = vp_text_over(buffer, sizeof buffer);
        const json_t *record = parse(parser, &line, &complaint);
        if (record)
            vp_records_take(records, record, &complaint);
        follow_pause(&pause, record, lines.number, records);
        if (complaint.length)
            keep_complaint(&complaints, lines.number, buffer);
        if (lines.number % LINES_A_PROGRESS == 0)
            VP_TELL(model, progress, path, (uint64_t)ftello(stream), (uint64_t)file.st_size);
        if (!stranger)
            stranger = describe_stranger(&line);
        if (!records->process && (line.too_long || lines.number >= MOST_STRANGE_LINES))
            break;
    }

    if (records->process)
        file_complaints(&complaints, path, model);
    if (pause.cause && !is_last)
        vp_model_add_problem(model, path, pause.line,
                             "samples from %s to the next segment could not be written (%s); "
                             "totals and peaks still include them",
                             vp_label_seconds(pause.from_s).text, pause.cause);
    else if (pause.cause)
        vp_model_add_problem(model, path, pause.line,
                             "the log stops at %s, because no more could be written (%s). The "
                             "process went on",
                             vp_label_seconds(pause.from_s).text, pause.cause);
    if (lines.error)
        vp_model_add_problem(model, path, lines.number + 1, "cannot read: %s",
                             strerror(lines.error));
    else if (!records->process && stranger)
        vp_model_add_problem(model, path, 1, "%s", stranger);
    else if (!records->process)
        vp_model_add_problem(model, path, VP_UNKNOWN,
                             "the file is empty. Its disk may have been full");
    vp_line_parser_close(parser);
    vp_lines_close(&lines);
}

void vp_log_read(FILE *stream, struct vp_records *records)
{
    read_segment(stream, records, true);
}

void vp_log_read_older(FILE *stream, struct vp_records *records)
{
    read_segment(stream, records, false);
}

json_t *vp_log_read_start(FILE *stream)
{
    struct vp_lines lines = vp_lines_open(stream);
    struct vp_line line;
    json_t *record = NULL;
    if (vp_lines_next(&lines, &line))
        record = json_loadb(line.text, line.length, JSON_ALLOW_NUL, NULL);
    vp_lines_close(&lines);

    const char *type = json_string_value(json_object_get(record, "type"));
    if (type && strcmp(type, "start") == 0 && json_object_get(record, "format"))
        return record;
    json_decref(record);
    return NULL;
}
