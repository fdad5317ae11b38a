#include "trace/sink.h"

#include "base/quantity.h"
#include "base/quiet_io.h"

#include <errno.h>
#include <linux/magic.h>
#include <sys/mman.h>
#include <sys/vfs.h>
#include <unistd.h>

#define GROWTH (64 * VP_KIB)
#define END_BYTES (2 * VP_WORD)

/* Not those that copy on write: there a store can fault when the disk is full. */
static bool is_safe_to_map(int fd)
{
    struct statfs system;
    return fstatfs(fd, &system) == 0 &&
           (system.f_type == EXT4_SUPER_MAGIC || system.f_type == XFS_SUPER_MAGIC ||
            system.f_type == TMPFS_MAGIC || system.f_type == OVERLAYFS_SUPER_MAGIC);
}

static bool append(struct vp_sink *sink, const void *bytes, size_t length)
{
    size_t written;
    int error = vp_quiet_write(sink->file.fd, bytes, length, &written);
    sink->in_file += written;
    if (error)
        vp_own_file_warn(&sink->file, "write", error);
    return !error;
}

VP_RARE static void unmap(struct vp_sink *sink)
{
    if (sink->bytes)
        munmap(sink->bytes, sink->room);
    sink->bytes = NULL;
}

static bool begin_segment(struct vp_sink *sink)
{
    int fd = sink->file.fd, rights = PROT_READ | PROT_WRITE;
    sink->room = vp_own_file_room(&sink->file);
    void *bytes = sink->may_map && is_safe_to_map(fd)
                      ? mmap(NULL, sink->room, rights, MAP_SHARED, fd, 0)
                      : MAP_FAILED;
    sink->is_mapped = bytes != MAP_FAILED;
    if (!sink->is_mapped)
        bytes = mmap(NULL, sink->room, rights, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (bytes == MAP_FAILED) {
        vp_own_file_warn(&sink->file, "map", errno);
        return false;
    }
    madvise(bytes, sink->room, MADV_DONTFORK);

    struct vp_trace_header header = {.format = VP_TRACE_FORMAT, .is_mapped = sink->is_mapped};
    memcpy(header.magic, VP_TRACE_MAGIC, sizeof header.magic);
    sink->bytes = bytes;
    sink->in_file = sink->opening_bytes = 0;
    sink->used = sizeof header;
    sink->is_full = false;
    sink->was_cut = false;
    if (append(sink, &header, sizeof header))
        return true;
    unmap(sink);
    return false;
}

bool vp_sink_open(struct vp_sink *sink)
{
    int error = vp_own_file_create(&sink->file);
    if (error)
        vp_own_file_warn(&sink->file, "create", error);
    return !error && begin_segment(sink);
}

VP_RARE static bool is_as_we_left_it(struct vp_sink *sink)
{
    struct stat now;
    return vp_own_file_secure(&sink->file, &now) && (uint64_t)now.st_size == sink->in_file;
}

bool vp_sink_is_sound(struct vp_sink *sink)
{
    if (!sink->is_mapped)
        return sink->bytes && !sink->was_cut;
    if (sink->bytes && !is_as_we_left_it(sink))
        unmap(sink);
    return sink->bytes;
}

/* Written zeros reserve the disk's space, so that no store can find it full. */
VP_RARE static bool grow_to(struct vp_sink *sink, uint64_t size)
{
    static uint8_t zeros[GROWTH];
    if (vp_sink_is_sound(sink))
        append(sink, zeros, vp_min(GROWTH, sink->room - sink->in_file));
    return sink->bytes && sink->in_file >= size;
}

static void store(struct vp_sink *sink, enum vp_record_type type, const uint8_t *body, size_t words)
{
    uint8_t *place = sink->bytes + sink->used;
    memcpy(place + VP_WORD, body, words * VP_WORD);
    /* Last, so that a kill leaves a whole record or none. */
    atomic_store_explicit((_Atomic uint32_t *)(void *)place, vp_tag_of(type, body, words),
                          memory_order_release);
    sink->used += (1 + words) * VP_WORD;
}

bool vp_sink_put(struct vp_sink *sink, enum vp_record_type type, uint8_t *body, size_t length)
{
    size_t words = (length + VP_WORD - 1) / VP_WORD;
    uint64_t needed = sink->used + (1 + words) * VP_WORD + END_BYTES;
    sink->is_full = needed > sink->room;
    if (!sink->bytes || sink->is_full ||
        (sink->is_mapped && needed > sink->in_file && !grow_to(sink, needed)))
        return false;
    memset(body + length, 0, VP_WORD);
    store(sink, type, body, words);
    if (type == VP_RECORD_SNAPSHOT_END && !sink->opening_bytes)
        sink->opening_bytes = sink->used;
    return true;
}

uint64_t vp_sink_chapter_room(const struct vp_sink *sink)
{
    (void)sink;
    return 0;
}

void vp_sink_begin_chapter(struct vp_sink *sink)
{
    (void)sink;
}

bool vp_sink_put_recent(struct vp_sink *sink, enum vp_record_type type, uint8_t *body,
                        size_t length)
{
    return vp_sink_put(sink, type, body, length);
}

/* Under the disk's lock. What has been stored never changes. */
static void flush(struct vp_sink *sink, uint64_t end)
{
    if (end <= sink->in_file || sink->was_cut)
        return;
    sink->was_cut = !is_as_we_left_it(sink);
    if (!sink->was_cut)
        append(sink, sink->bytes + sink->in_file, end - sink->in_file);
}

void vp_sink_unlock_and_flush(struct vp_sink *sink, struct vp_lock *lock)
{
    uint64_t end = sink->bytes && !sink->is_mapped ? sink->used : 0;
    if (end)
        vp_lock(&sink->disk);
    vp_unlock(lock);
    if (end) {
        flush(sink, end);
        vp_unlock(&sink->disk);
    }
}

static void end_segment(struct vp_sink *sink, bool at_exit)
{
    const uint8_t body[VP_WORD] = {at_exit};
    bool is_sound = vp_sink_is_sound(sink);
    if (is_sound && (!sink->is_mapped || sink->used + END_BYTES <= sink->in_file))
        store(sink, VP_RECORD_END, body, 1);
    if (is_sound && !sink->is_mapped)
        flush(sink, sink->used);
    unmap(sink);
    if (is_sound && sink->is_mapped && ftruncate(sink->file.fd, (off_t)sink->used) != 0)
        vp_own_file_warn(&sink->file, "shorten", errno);
}

bool vp_sink_rotate(struct vp_sink *sink)
{
    vp_lock(&sink->disk);
    end_segment(sink, false);
    bool is_opened = sink->opening_bytes && sink->in_file >= sink->opening_bytes;
    bool begun = (is_opened ? vp_own_file_rotate(&sink->file) : vp_own_file_empty(&sink->file)) &&
                 begin_segment(sink);
    vp_unlock(&sink->disk);
    return begun;
}

void vp_sink_close(struct vp_sink *sink, bool at_exit)
{
    struct stat now;
    vp_lock(&sink->disk);
    end_segment(sink, at_exit);
    if (vp_own_file_secure(&sink->file, &now))
        vp_own_file_close(&sink->file);
    sink->file.awaits_next = false;
    vp_unlock(&sink->disk);
}
