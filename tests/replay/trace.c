#include "replay/trace.h"

#include <err.h>
#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <uthash.h>

enum {
    LONGEST_LINE = 100
};

struct live_block {
    uint64_t id;
    struct step alloc;
    UT_hash_handle hh;
};

struct reader {
    const char *path;
    FILE *file;
    size_t line_number, step_room;
    struct live_block *live;
    uint64_t live_bytes;
    struct trace trace;
};

static _Noreturn void refuse(const struct reader *reader, const char *why)
{
    errx(EXIT_FAILURE, "%s:%zu: %s", reader->path, reader->line_number, why);
}

static void *allocated(void *memory)
{
    if (!memory)
        errx(EXIT_FAILURE, "the trace does not fit in host memory");
    return memory;
}

const char *parse_number(const char *text, char end, uint64_t *out)
{
    char *rest = NULL;
    errno = 0;
    *out = strtoumax(text, &rest, 10);
    return *text >= '0' && *text <= '9' && errno == 0 && *rest == end ? rest + 1 : NULL;
}

static bool read_line(struct reader *reader, char line[static LONGEST_LINE + 1])
{
    size_t length = 0;
    int next;
    reader->line_number++;
    while ((next = getc(reader->file)) != EOF && next != '\n') {
        if (length == LONGEST_LINE)
            refuse(reader, "the line is longer than 100 bytes");
        if (next == '\0')
            refuse(reader, "this is not a text file");
        line[length++] = (char)next;
    }
    if (ferror(reader->file))
        err(EXIT_FAILURE, "cannot read %s", reader->path);
    line[length - (length && line[length - 1] == '\r')] = '\0';
    return next != EOF || length;
}

static struct step begin_block(struct reader *reader, uint64_t id, uint64_t bytes)
{
    if (bytes == 0)
        refuse(reader, "CUDA cannot allocate 0 bytes");
    if (__builtin_add_overflow(reader->live_bytes, bytes, &reader->live_bytes))
        refuse(reader, "the live blocks add up to 2^64 bytes or more");
    if (reader->live_bytes > reader->trace.peak_bytes)
        reader->trace.peak_bytes = reader->live_bytes;

    struct live_block *block = allocated(malloc(sizeof *block));
    *block = (struct live_block){.id = id, .alloc = {true, reader->trace.block_count++, bytes}};
    HASH_ADD(hh, reader->live, id, sizeof id, block);
    return block->alloc;
}

static struct step end_block(struct reader *reader, struct live_block *block)
{
    struct step step = {false, block->alloc.block, block->alloc.bytes};
    reader->live_bytes -= step.bytes;
    HASH_DEL(reader->live, block);
    free(block);
    return step;
}

static struct step parse_step(struct reader *reader, const char *line)
{
    bool is_alloc = strncmp(line, "alloc,", strlen("alloc,")) == 0;
    if (!is_alloc && strncmp(line, "free,", strlen("free,")) != 0)
        refuse(reader, "expected alloc,ID,BYTES or free,ID,BYTES");
    uint64_t id = 0, bytes = 0;
    const char *rest = parse_number(strchr(line, ',') + 1, ',', &id);
    if (!rest || !parse_number(rest, '\0', &bytes))
        refuse(reader, "expected an id and a size, both whole numbers below 2^64");

    struct live_block *block = NULL;
    HASH_FIND(hh, reader->live, &id, sizeof id, block);
    if (is_alloc && block)
        refuse(reader, "allocates an id that is still live");
    if (is_alloc)
        return begin_block(reader, id, bytes);
    if (!block)
        refuse(reader, "frees an id that is not live");
    if (block->alloc.bytes != bytes)
        refuse(reader, "frees another size than was allocated");
    return end_block(reader, block);
}

struct trace trace_read(const char *path)
{
    struct reader reader = {.path = path, .file = fopen(path, "r")};
    if (!reader.file)
        err(EXIT_FAILURE, "cannot open %s", path);
    char line[LONGEST_LINE + 1] = "";
    if (!read_line(&reader, line) || strcmp(line, "op,id,bytes") != 0)
        refuse(&reader, "expected the header op,id,bytes");

    struct trace *trace = &reader.trace;
    while (read_line(&reader, line)) {
        if (trace->step_count == reader.step_room) {
            reader.step_room = 2 * reader.step_room + 1024;
            trace->steps =
                allocated(reallocarray(trace->steps, reader.step_room, sizeof *trace->steps));
        }
        trace->steps[trace->step_count++] = parse_step(&reader, line);
    }
    fclose(reader.file);

    struct live_block *survivor = reader.live;
    HASH_CLEAR(hh, reader.live);
    while (survivor) {
        struct live_block *next = survivor->hh.next;
        free(survivor);
        survivor = next;
    }
    return *trace;
}
