#include "stack/maps.h"

#include "base/message.h"
#include "base/quiet_io.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

#define BUFFER_BYTES 16384
#define MOST_MAPPINGS 65536
/* The kernel keeps far more than this free below the main stack. */
#define STACK_GROWTH_BYTES ((uintptr_t)8 << 20)

struct reading {
    struct vp_maps *maps;
    uintptr_t stack_pointer, previous_end;
    size_t needed; /* the mappings from here on are of a file that has shown no code yet */
};

static bool same_file(const struct vp_mapping *a, const struct vp_mapping *b)
{
    return a->inode && a->inode == b->inode && a->device == b->device;
}

/* Steps over the separator too. */
static uint64_t take_number(const char **text, unsigned base)
{
    uint64_t value = 0;
    while (**text) {
        char letter = *(*text)++;
        if (letter >= '0' && letter <= '9')
            value = value * base + (unsigned)(letter - '0');
        else if (letter >= 'a' && letter <= 'f')
            value = value * base + (unsigned)(letter - 'a' + 10);
        else
            break;
    }
    return value;
}

/* "start-end rwxp offset major:minor inode name". Returns the name, or NULL for a bad line. */
static const char *parse_line(const char *text, struct vp_mapping *mapping)
{
    mapping->span.start = take_number(&text, 16);
    mapping->span.end = take_number(&text, 16);
    if (strnlen(text, 5) < 5)
        return NULL;
    mapping->readable = text[0] == 'r';
    mapping->executable = text[2] == 'x';
    bool shared = text[3] != 'p';
    text += 5;
    mapping->offset = take_number(&text, 16);
    mapping->device = take_number(&text, 16) << 32;
    mapping->device |= take_number(&text, 16);
    uint64_t inode = take_number(&text, 10);
    mapping->inode = shared ? 0 : inode;
    return text + strspn(text, " ");
}

static char *copy_path(const char *name)
{
    static const char deleted[] = " (deleted)";
    size_t length = strlen(name), suffix = sizeof deleted - 1;
    if (length > suffix && strcmp(name + length - suffix, deleted) == 0)
        length -= suffix;
    return strndup(name, length);
}

static bool make_room(struct vp_maps *maps)
{
    if (maps->count < maps->capacity)
        return true;
    size_t capacity = maps->capacity ? 2 * maps->capacity : 256;
    struct vp_mapping *larger = realloc(maps->mappings, capacity * sizeof *larger);
    if (!larger)
        return false;
    maps->mappings = larger;
    maps->capacity = capacity;
    return true;
}

static void note_stack(struct reading *reading, const struct vp_mapping *mapping, const char *name)
{
    struct vp_span span = mapping->span;
    if (mapping->readable && vp_span_holds(span, reading->stack_pointer)) {
        if (strcmp(name, "[stack]") == 0 && reading->previous_end < span.start) {
            uintptr_t gap = span.start - reading->previous_end;
            span.start -= gap < STACK_GROWTH_BYTES ? gap : STACK_GROWTH_BYTES;
        }
        reading->maps->stack = span;
    }
    reading->previous_end = span.end;
}

/* False if memory ran out. */
static bool take_line(struct reading *reading, const char *line)
{
    struct vp_maps *maps = reading->maps;
    struct vp_mapping mapping = {0};
    const char *name = parse_line(line, &mapping);
    if (!name)
        return true;
    note_stack(reading, &mapping, name);
    if (!mapping.executable && !(mapping.inode && mapping.readable))
        return true;

    bool continues_file = maps->count && same_file(&maps->mappings[maps->count - 1], &mapping);
    if (!continues_file)
        maps->count = reading->needed;
    if (maps->count == MOST_MAPPINGS)
        return true;
    if (!make_room(maps))
        return false;
    if (mapping.executable && mapping.inode) {
        mapping.path = copy_path(name);
        if (!mapping.path)
            return false;
    }
    bool needed = mapping.executable || (continues_file && reading->needed == maps->count);
    maps->mappings[maps->count++] = mapping;
    if (needed)
        reading->needed = maps->count;
    return true;
}

static bool take_lines(struct reading *reading, int fd, char *buffer)
{
    size_t held = 0;
    bool in_long_line = false;
    for (;;) {
        long got = syscall(SYS_read, fd, buffer + held, BUFFER_BYTES - held);
        if (got < 0 && errno == EINTR)
            continue;
        if (got <= 0)
            return got == 0;

        char *line = buffer, *end = buffer + held + got;
        for (char *newline; (newline = memchr(line, '\n', (size_t)(end - line)));) {
            *newline = '\0';
            if (!in_long_line && !take_line(reading, line)) {
                vp_warn_no_memory();
                return false;
            }
            in_long_line = false;
            line = newline + 1;
        }
        held = (size_t)(end - line);
        if (held == BUFFER_BYTES) {
            in_long_line = true;
            held = 0;
        }
        memmove(buffer, line, held);
    }
}

static bool read_file(const char *path, struct reading *reading, char *buffer)
{
    int fd = vp_quiet_open(path, O_RDONLY);
    if (fd < 0) {
        VP_WARN_ONCE("cannot open %s (error %d); native stacks may be short or missing", path, -fd);
        return false;
    }
    bool whole = take_lines(reading, fd, buffer);
    vp_quiet_close(fd);
    return whole;
}

bool vp_maps_read(uintptr_t stack_pointer, struct vp_maps *maps)
{
    char *buffer = malloc(BUFFER_BYTES);
    if (!buffer) {
        vp_warn_no_memory();
        return false;
    }
    struct reading reading = {.maps = maps, .stack_pointer = stack_pointer};
    bool whole = read_file("/proc/self/maps", &reading, buffer);
    /* That file is empty once the main thread has ended. */
    if (whole && !reading.previous_end)
        whole = read_file("/proc/thread-self/maps", &reading, buffer);
    free(buffer);
    return whole && maps->stack.end;
}

void vp_maps_free(struct vp_maps *maps)
{
    for (size_t i = 0; i < maps->count; i++)
        free(maps->mappings[i].path);
    free(maps->mappings);
}

const struct vp_mapping *vp_maps_code_at(const struct vp_maps *maps, uintptr_t address)
{
    for (size_t i = 0; i < maps->count; i++)
        if (maps->mappings[i].executable && vp_span_holds(maps->mappings[i].span, address))
            return &maps->mappings[i];
    return NULL;
}

/* Goes no further back than the file's start: what lies below may be another use of the same
 * file, which its thread is free to unmap. */
static const struct vp_mapping *first_of_file(const struct vp_maps *maps,
                                              const struct vp_mapping *code)
{
    const struct vp_mapping *at = code;
    while (!(at->offset == 0 && at->readable) && at > maps->mappings && same_file(at - 1, code))
        at--;
    return at;
}

struct vp_span vp_maps_readable_from(const struct vp_maps *maps, const struct vp_mapping *code,
                                     uintptr_t address)
{
    const struct vp_mapping *at = code, *end = maps->mappings + maps->count;
    while (at > maps->mappings && at->span.start > address && same_file(at - 1, code))
        at--;
    struct vp_span span = {address, address};
    for (; at < end && same_file(at, code); at++)
        if (at->readable && vp_span_holds(at->span, span.end))
            span.end = at->span.end;
    return span;
}

const void *vp_maps_file_bytes(const struct vp_maps *maps, const struct vp_mapping *code,
                               uint64_t offset, uint64_t bytes)
{
    const struct vp_mapping *end = maps->mappings + maps->count;
    for (const struct vp_mapping *at = first_of_file(maps, code); at < end && same_file(at, code);
         at++) {
        uint64_t size = at->span.end - at->span.start, inside = offset - at->offset;
        if (at->readable && offset >= at->offset && inside < size && bytes <= size - inside)
            return (const void *)(at->span.start + inside);
    }
    return NULL;
}
