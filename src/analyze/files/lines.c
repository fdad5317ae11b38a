#include "analyze/files/lines.h"

#include "analyze/model/model.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#define BYTE_ORDER_MARK "\xef\xbb\xbf"
#define CAPACITY (VP_LONGEST_LINE + 1)
#define READ_BYTES 65536

struct vp_lines vp_lines_open(FILE *stream)
{
    return (struct vp_lines){.stream = stream, .buffer = vp_model_allocate(CAPACITY)};
}

void vp_lines_close(struct vp_lines *lines)
{
    free(lines->buffer);
}

static bool refill(struct vp_lines *lines)
{
    lines->end -= lines->start;
    memmove(lines->buffer, lines->buffer + lines->start, lines->end);
    lines->start = 0;
    size_t wanted = MIN(CAPACITY - lines->end, READ_BYTES);
    size_t got = fread(lines->buffer + lines->end, 1, wanted, lines->stream);
    if (got < wanted && ferror(lines->stream))
        lines->error = errno;
    lines->end += got;
    return got > 0;
}

static bool next_piece(struct vp_lines *lines, struct vp_line *line)
{
    const char *newline;
    do
        newline = memchr(lines->buffer + lines->start, '\n', lines->end - lines->start);
    while (!newline && refill(lines));

    line->text = lines->buffer + lines->start;
    line->length = newline ? (size_t)(newline - line->text) : lines->end - lines->start;
    line->ended = newline != NULL;
    line->too_long = line->length > VP_LONGEST_LINE;
    lines->start += line->length + line->ended;
    return line->ended || line->length;
}

static bool is_blank(char c)
{
    return c == ' ' || c == '\t' || c == '\r';
}

static void trim(struct vp_line *line)
{
    size_t mark = strlen(BYTE_ORDER_MARK);
    if (line->length >= mark && memcmp(line->text, BYTE_ORDER_MARK, mark) == 0) {
        line->text += mark;
        line->length -= mark;
    }
    while (line->length && is_blank(line->text[line->length - 1]))
        line->length--;
}

bool vp_lines_next(struct vp_lines *lines, struct vp_line *line)
{
    while (next_piece(lines, line)) {
        bool continues = lines->skipping;
        lines->skipping = line->too_long;
        if (continues)
            continue;
        lines->number++;
        trim(line);
        if (line->length || line->too_long)
            return true;
    }
    return false;
}
