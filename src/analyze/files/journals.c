#include "analyze/files/journals.h"

#include "analyze/files/file_set.h"
#include "analyze/model/model.h"
#include "base/clock.h"
#include "trace/journal_format.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#define STOPPED_AFTER (300 * VP_MS)
#define LEASE_TIMEOUT (3 * VP_SECOND)
#define MOST_ATTEMPTS 8

/* The journal's file, or the memory of the process that has it mapped. */
struct source {
    int fd;
    uint64_t offset, bytes;
};

static pid_t lease_holder(const struct stat *file)
{
    FILE *locks = fopen("/proc/locks", "re");
    char line[256], inode[32];
    long pid = 0;
    snprintf(inode, sizeof inode, ":%ju ", (uintmax_t)file->st_ino);
    while (locks && !pid && fgets(line, sizeof line, locks)) {
        const char *state = strstr(line, "BREAKING");
        if (state && strstr(state, inode) && (state = strpbrk(state, "0123456789")))
            pid = strtol(state, NULL, 10);
    }
    if (locks)
        fclose(locks);
    return (pid_t)pid;
}

/* A stopped process lets nobody open its journal. This needs the right to debug it. */
static struct source open_mapping(const char *path)
{
    struct source source = {.fd = -1};
    struct stat file;
    char name[64], line[PATH_MAX + 128], ending[NAME_MAX + 3];
    pid_t pid = stat(path, &file) == 0 ? lease_holder(&file) : 0;
    snprintf(name, sizeof name, "/proc/%d/maps", pid);
    snprintf(ending, sizeof ending, "/%s\n", basename(path));
    FILE *maps = fopen(name, "re");
    while (maps && source.fd < 0 && fgets(line, sizeof line, maps)) {
        if (!strstr(line, ending))
            continue;
        snprintf(name, sizeof name, "/proc/%d/mem", pid);
        source = (struct source){open(name, O_RDONLY | O_CLOEXEC), strtoull(line, NULL, 16),
                                 (uint64_t)file.st_size};
    }
    if (maps)
        fclose(maps);
    return source;
}

/* A running process holds a lease, and gives it up within 100 ms of our first try. */
static struct source open_journal(const char *path, struct vp_journaled *out)
{
    struct stat file;
    int64_t start = vp_clock_now(), timeout = out->busy_path ? 0 : LEASE_TIMEOUT;
    bool has_tried_mapping = false;
    int fd;
    while ((fd = open(path, O_RDONLY | O_NONBLOCK | O_CLOEXEC)) < 0 && errno == EWOULDBLOCK) {
        int64_t waited = vp_clock_now() - start;
        if (waited >= STOPPED_AFTER && !has_tried_mapping) {
            struct source mapping = open_mapping(path);
            if (mapping.fd >= 0)
                return mapping;
            has_tried_mapping = true;
        }
        if (waited >= timeout) {
            out->busy_path = out->busy_path ? out->busy_path : vp_model_copy(path);
            break;
        }
        vp_clock_sleep(VP_MS);
    }
    bool is_plain = fd >= 0 && fstat(fd, &file) == 0 && S_ISREG(file.st_mode);
    return (struct source){fd, 0, is_plain ? (uint64_t)file.st_size : 0};
}

static bool read_at(struct source source, void *bytes, uint64_t length, uint64_t offset)
{
    return offset + length <= source.bytes &&
           pread(source.fd, bytes, length, (off_t)(source.offset + offset)) == (ssize_t)length;
}

static bool read_header(struct source source, uint64_t key, struct vp_journal_header *header)
{
    return read_at(source, header, sizeof *header, 0) &&
           memcmp(header->magic, VP_JOURNAL_MAGIC, sizeof header->magic) == 0 &&
           header->key == key && header->size && header->size <= VP_LARGEST_JOURNAL &&
           sizeof *header + header->size == source.bytes && header->end <= INT64_MAX &&
           header->start <= INT64_MAX &&
           (header->size | header->start | header->end) % VP_WORD == 0;
}

static void drop_before(struct vp_excerpt *excerpt, uint64_t start)
{
    start = vp_min(vp_max(start, excerpt->start), excerpt->end);
    if (start > excerpt->start)
        memmove(excerpt->bytes, excerpt->bytes + (start - excerpt->start), excerpt->end - start);
    excerpt->start = start;
}

/* Returns false if the writer has gone on to another segment meanwhile. */
static bool copy_ring(struct source source, const struct vp_journal_header *before,
                      struct vp_excerpt *out)
{
    uint64_t size = before->size, end = before->end;
    uint64_t start = vp_min(vp_max(before->start, vp_excess(end, size)), end);
    uint64_t first = vp_min(end - start, size - start % size);
    struct vp_journal_header after;
    *out = (struct vp_excerpt){vp_model_allocate(end - start + 1), start, end};
    if (!read_at(source, out->bytes, first, sizeof after + start % size) ||
        !read_at(source, out->bytes + first, end - start - first, sizeof after) ||
        !read_header(source, before->key, &after) || after.segment != before->segment ||
        after.end < end) {
        free(out->bytes);
        *out = (struct vp_excerpt){0};
        return false;
    }
    drop_before(out, after.start);
    return true;
}

static struct vp_excerpt read_journal(const char *path, uint64_t key, uint64_t *segment,
                                      struct vp_journaled *out)
{
    struct vp_excerpt excerpt = {0};
    struct vp_journal_header header;
    struct source source = open_journal(path, out);
    for (int left = MOST_ATTEMPTS; left && read_header(source, key, &header); left--) {
        if (copy_ring(source, &header, &excerpt)) {
            *segment = header.segment;
            break;
        }
    }
    if (source.fd >= 0)
        close(source.fd);
    return excerpt;
}

/* Takes over both. */
static struct vp_excerpt join(struct vp_excerpt earlier, struct vp_excerpt later)
{
    if (later.end <= earlier.end || (earlier.bytes && later.start > earlier.end)) {
        free(later.bytes);
        return earlier;
    }
    if (earlier.bytes && earlier.start < later.start) {
        uint8_t *both = realloc(earlier.bytes, later.end - earlier.start);
        if (!both)
            vp_model_out_of_memory();
        memcpy(both + (later.start - earlier.start), later.bytes, later.end - later.start);
        free(later.bytes);
        return (struct vp_excerpt){both, earlier.start, later.end};
    }
    free(earlier.bytes);
    return later;
}

/* Shared memory first: what it no longer holds is in the folder by then. */
static struct vp_excerpt read_kind(const struct vp_member *trace, uint64_t key,
                                   enum vp_journal_kind kind, uint64_t *segment,
                                   struct vp_journaled *out)
{
    char path[PATH_MAX];
    struct vp_excerpt shared = {0}, beside = {0};
    if (vp_journal_path(NULL, 0, key, kind, path, sizeof path))
        shared = read_journal(path, key, segment, out);
    if (trace && vp_journal_path(trace->path, trace->stem_length, key, kind, path, sizeof path))
        beside = read_journal(path, key, segment, out);
    return join(beside, shared);
}

static void drop_broken_chapter(struct vp_excerpt *chapters)
{
    uint64_t at = chapters->start;
    while (at + sizeof(struct vp_chapter_mark) <= chapters->end) {
        struct vp_chapter_mark found;
        memcpy(&found, chapters->bytes + (at - chapters->start), sizeof found);
        if (vp_is_chapter_mark(found, at)) {
            drop_before(chapters, at);
            return;
        }
        at += VP_WORD;
    }
    drop_before(chapters, chapters->end);
}

/* In this order, each part is at least as new as the one before, and so defines all its sites. */
struct vp_journaled vp_journaled_read(const char *trace, uint64_t key)
{
    struct vp_journaled out = {.key = key};
    struct vp_member member;
    struct stat file;
    uint64_t unused;
    bool is_link = lstat(trace, &file) == 0 && S_ISLNK(file.st_mode);
    char *real = is_link ? realpath(trace, NULL) : vp_model_copy(trace);
    const struct vp_member *named = real && vp_member_name(real, &member) ? &member : NULL;
    out.chapters = read_kind(named, key, VP_JOURNAL_RECENT, &unused, &out);
    out.tail = read_kind(named, key, VP_JOURNAL_TAIL, &out.segment, &out);
    if (stat(trace, &file) == 0)
        out.file_bytes = (uint64_t)file.st_size;
    drop_broken_chapter(&out.chapters);
    free(real);
    return out;
}

void vp_journaled_free(struct vp_journaled *journaled)
{
    free(journaled->tail.bytes);
    free(journaled->chapters.bytes);
    free(journaled->busy_path);
}
