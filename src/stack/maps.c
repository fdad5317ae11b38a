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

struct reading {
    struct vp_maps *maps;
    bool has_lines;
    size_t needed; /* the mappings from here on are of a file that has shown no code yet */
};

static bool same_file(const struct vp_host_mapping *a, const struct vp_host_mapping *b)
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
static const char *parse_line(const char *text, struct vp_host_mapping *mapping)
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

static size_t length_of_path(const char *name, size_t length)
{
    static const char deleted[] = " (deleted)";
    size_t suffix = sizeof deleted - 1;
    bool is_deleted = length > suffix && memcmp(name + length - suffix, deleted, suffix) == 0;
    return is_deleted ? length - suffix : length;
}

static bool make_room(struct vp_maps *maps)
{
    if (maps->count < maps->capacity)
        return true;
    size_t capacity = maps->capacity ? 2 * maps->capacity : 256;
    struct vp_host_mapping *larger = realloc(maps->mappings, capacity * sizeof *larger);
    if (!larger)
        return false;
    maps->mappings = larger;
    maps->capacity = capacity;
    return true;
}

/* False if memory ran out. */
static bool take_line(struct reading *reading, const char *line)
{
    struct vp_maps *maps = reading->maps;
    struct vp_host_mapping mapping = {0};
    const char *name = parse_line(line, &mapping);
    if (!name)
        return true;
    reading->has_lines = true;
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
        mapping.path = strndup(name, length_of_path(name, strlen(name)));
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

struct vp_maps *vp_maps_read(void)
{
    struct vp_maps *maps = malloc(sizeof *maps);
    char *buffer = maps ? malloc(BUFFER_BYTES) : NULL;
    if (!buffer) {
        vp_warn_no_memory();
        free(maps);
        return NULL;
    }
    memset(maps, 0, sizeof *maps);
    struct reading reading = {.maps = maps};
    bool whole = read_file("/proc/self/maps", &reading, buffer);
    /* That file is empty once the main thread has ended. */
    if (whole && !reading.has_lines)
        whole = read_file("/proc/thread-self/maps", &reading, buffer);
    free(buffer);
    if (whole && reading.has_lines)
        return maps;
    vp_maps_free(maps);
    return NULL;
}

void vp_maps_free(struct vp_maps *maps)
{
    if (!maps)
        return;
    for (size_t i = 0; i < maps->count; i++)
        free(maps->mappings[i].path);
    free(maps->mappings);
    free(maps);
}

const struct vp_host_mapping *vp_maps_code_at(const struct vp_maps *maps, uintptr_t address)
{
    for (size_t i = 0; i < maps->count; i++)
        if (maps->mappings[i].executable && vp_host_range_holds(maps->mappings[i].span, address))
            return &maps->mappings[i];
    return NULL;
}

/* Without printf, which takes more stack than all the rest of a capture. */
static char *put_hex(char *out, uintptr_t value, char separator)
{
    for (int shift = (63 - __builtin_clzll(value | 1)) / 4 * 4; shift >= 0; shift -= 4)
        *out++ = "0123456789abcdef"[value >> shift & 15];
    *out++ = separator;
    return out;
}

/* The kernel has a link for each mapping of a file, named by its exact bounds. */
static bool maps_file(struct vp_maps *maps, struct vp_host_range span, const char *path)
{
    static const char folder[] = "/proc/self/map_files/";
    char name[sizeof folder + 2 * sizeof "0123456789abcdef"];
    put_hex(put_hex(mempcpy(name, folder, sizeof folder - 1), span.start, '-'), span.end, '\0');
    long length = syscall(SYS_readlinkat, AT_FDCWD, name, maps->link, sizeof maps->link);
    return length > 0 && length_of_path(maps->link, (size_t)length) == strlen(path) &&
           memcmp(maps->link, path, strlen(path)) == 0;
}

bool vp_maps_confirm(struct vp_maps *maps, const struct vp_host_mapping *code)
{
    if (!code->path)
        return false;
    const struct vp_host_mapping *at = code, *end = maps->mappings + maps->count;
    while (at > maps->mappings && same_file(at - 1, code))
        at--;
    for (; at < end && same_file(at, code); at++)
        if (!maps_file(maps, at->span, code->path))
            return false;
    return true;
}

/* Goes no further back than the file's start: what lies below may be another use of the same
 * file, which its thread is free to unmap. */
static const struct vp_host_mapping *first_of_file(const struct vp_maps *maps,
                                                   const struct vp_host_mapping *code)
{
    const struct vp_host_mapping *at = code;
    while (!(at->offset == 0 && at->readable) && at > maps->mappings && same_file(at - 1, code))
        at--;
    return at;
}

struct vp_host_range vp_maps_readable_from(const struct vp_maps *maps,
                                           const struct vp_host_mapping *code, uintptr_t address)
{
    const struct vp_host_mapping *at = code, *end = maps->mappings + maps->count;
    while (at > maps->mappings && at->span.start > address && same_file(at - 1, code))
        at--;
    struct vp_host_range span = {address, address};
    for (; at < end && same_file(at, code); at++)
        if (at->readable && vp_host_range_holds(at->span, span.end))
            span.end = at->span.end;
    return span;
}

const void *vp_maps_file_bytes(const struct vp_maps *maps, const struct vp_host_mapping *code,
                               uint64_t offset, uint64_t bytes)
{
    const struct vp_host_mapping *end = maps->mappings + maps->count;
    for (const struct vp_host_mapping *at = first_of_file(maps, code);
         at < end && same_file(at, code); at++) {
        uint64_t size = at->span.end - at->span.start, inside = offset - at->offset;
        if (at->readable && offset >= at->offset && inside < size && bytes <= size - inside)
            return (const void *)(at->span.start + inside);
    }
    return NULL;
}
