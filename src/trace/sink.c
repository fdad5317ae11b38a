#include "base/clock.h"
#include "base/quantity.h"
#include "trace/sink_parts.h"

#include <errno.h>
#include <sys/mman.h>

#define END_BYTES (2 * VP_WORD)
#define TEND_JOURNALS_EVERY (10 * VP_MS)
#define STALLED_AFTER (200 * VP_MS)

/* A room of 0 has the writer rotate, which pauses the trace. */
static void fit_room_to_disk(struct vp_sink *sink)
{
    sink->room =
        vp_disk_has_room_for_trace() ? vp_min(sink->room, vp_own_file_room(&sink->file)) : 0;
}

static bool is_in_place(struct vp_own_file *file)
{
    return vp_own_file_is_intact(file) && !vp_own_file_is_displaced(file, false);
}

/* Under the disk's lock. What has been stored does not change or move meanwhile. */
static void write_out(struct vp_sink *sink, uint64_t end, bool has_room)
{
    struct vp_own_file *file = &sink->file;
    if (end > file->size && vp_own_file_append(file, sink->bytes + (file->size - sink->base),
                                               end - file->size, has_room) == ESTALE)
        sink->is_taken_away = true;
    sink->flushed = file->size;
}

/* Under the disk's lock. */
static void flush(struct vp_sink *sink, uint64_t end, uint64_t chapters_end)
{
    vp_disk_measure(sink->file.fd);
    /* A segment that has outgrown the disk is about to end, and its rest is written then. */
    if (vp_disk_has_room_for_trace() && vp_own_file_make_room(&sink->file, end - sink->flushed))
        write_out(sink, end, false);
    if (!vp_own_file_is_intact(&sink->file) || vp_own_file_is_displaced(&sink->file, true))
        sink->is_taken_away = true;
    else if (!sink->file.displaced_at)
        vp_journals_flush(sink, chapters_end);
}

/* Under both locks. So only the first pages of the buffer are ever touched. */
static void drop_what_is_flushed(struct vp_sink *sink)
{
    memmove(sink->bytes, sink->bytes + (sink->flushed - sink->base), sink->used - sink->flushed);
    sink->base = sink->flushed;
}

/* Waits for a flush that is under way, but only once for one that does not end. */
static bool take_disk(struct vp_sink *sink)
{
    sink->is_stalled = !vp_try_lock(&sink->disk, sink->is_stalled ? 0 : STALLED_AFTER);
    return !sink->is_stalled;
}

bool vp_sink_flush_now(struct vp_sink *sink)
{
    if (!sink->has_segment || !take_disk(sink))
        return false;
    flush(sink, sink->used, sink->chapters.end);
    drop_what_is_flushed(sink);
    vp_unlock(&sink->disk);
    return true;
}

void vp_sink_unlock_and_flush(struct vp_sink *sink, struct vp_lock *lock)
{
    if (!sink->has_segment || !take_disk(sink)) {
        vp_unlock(lock);
        return;
    }
    uint64_t end = sink->used, chapters_end = sink->chapters.end;
    drop_what_is_flushed(sink);
    vp_unlock(lock);
    flush(sink, end, chapters_end);
    vp_unlock(&sink->disk);
}

/* Flushes before the journal would overwrite what the file lacks. Behind a stalled server, records
 * wait in memory alone. Returns false if the file takes no more. */
VP_RARE static bool keep_within_reach(struct vp_sink *sink, uint64_t end)
{
    uint64_t reach = vp_journals_reach(sink, VP_JOURNAL_TAIL);
    if (end > sink->flushed + reach && !vp_sink_flush_now(sink)) {
        sink->flush_at = end + reach / 8;
        return true;
    }
    sink->flush_at = sink->flushed + reach;
    fit_room_to_disk(sink);
    sink->is_full = sink->is_taken_away || end > sink->room;
    return end <= sink->flush_at;
}

static void store(struct vp_sink *sink, enum vp_record_type type, uint8_t *body, size_t length)
{
    uint8_t *place = sink->bytes + (sink->used - sink->base);
    size_t size = vp_record_store(place, type, body, length);
    vp_journal_add(&sink->journals.near[VP_JOURNAL_TAIL], place, size);
    sink->used += size;
}

bool vp_sink_put(struct vp_sink *sink, enum vp_record_type type, uint8_t *body, size_t length)
{
    uint64_t end = sink->used + vp_record_size(length);
    sink->is_full = end + END_BYTES > sink->room;
    if (!sink->has_segment || sink->is_full ||
        (end > sink->flush_at && !keep_within_reach(sink, end)))
        return false;
    store(sink, type, body, length);
    if (type == VP_RECORD_SNAPSHOT_END && !sink->opening_bytes) {
        sink->opening_bytes = sink->used;
        vp_sink_flush_now(sink); /* a reader finds the journal by the file's first record */
    }
    return true;
}

/* Under both locks. */
static void begin_segment(struct vp_sink *sink)
{
    struct vp_trace_header header = {.format = VP_TRACE_FORMAT,
                                     .is_mapped = sink->journals.are_in_folder};
    struct vp_journal *tail = &sink->journals.near[VP_JOURNAL_TAIL];
    memcpy(header.magic, VP_TRACE_MAGIC, sizeof header.magic);
    memcpy(sink->bytes, &header, sizeof header);
    sink->base = sink->flush_at = sink->opening_bytes = 0;
    sink->flushed = 0;
    sink->used = sizeof header;
    sink->has_segment = true;
    sink->is_full = false;
    vp_journal_restart(tail, sink->file.segment, sink->used);
    vp_journals_follow_trace(sink);
    vp_journals_renew(sink);
    sink->room = vp_own_file_room(&sink->file);
}

/* Under both locks. The rest is at most a journal's worth, and is written even past the share. */
static void end_segment(struct vp_sink *sink, enum vp_trace_ending ending)
{
    uint8_t body[2 * VP_WORD] = {(uint8_t)ending};
    store(sink, VP_RECORD_END, body, 1);
    write_out(sink, sink->used, true);
    sink->was_cut = !is_in_place(&sink->file);
    sink->lost_tail = sink->flushed < sink->used && !sink->was_cut;
    sink->has_segment = false;
}

/* Under both locks. The journals' room goes to the segment's end, and then to the log. */
static void pause_for_room(struct vp_sink *sink)
{
    vp_own_file_warn(&sink->file, "write", ENOSPC);
    if (sink->has_segment)
        end_segment(sink, VP_END_OF_ROOM);
    for (int kind = 0; kind < VP_JOURNAL_KINDS; kind++)
        vp_journals_close(sink, kind, true);
}

bool vp_sink_open(struct vp_sink *sink)
{
    void *bytes = mmap(NULL, VP_LARGEST_SEGMENT, PROT_READ | PROT_WRITE,
                       MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    int error = bytes == MAP_FAILED ? errno : vp_own_file_create(&sink->file);
    if (error) {
        vp_own_file_warn(&sink->file, "create", error);
        if (bytes != MAP_FAILED)
            munmap(bytes, VP_LARGEST_SEGMENT);
        return false;
    }
    madvise(bytes, VP_LARGEST_SEGMENT, MADV_DONTFORK);
    sink->bytes = bytes;
    vp_journals_start(sink);
    vp_lock(&sink->disk);
    if (vp_disk_has_room_for_trace())
        begin_segment(sink);
    else
        pause_for_room(sink);
    vp_unlock(&sink->disk);
    return true;
}

void vp_sink_renew_journals(struct vp_sink *sink)
{
    bool needs_disk = sink->journals.are_in_folder;
    if (needs_disk && !take_disk(sink))
        return;
    vp_journals_renew(sink);
    if (needs_disk)
        vp_unlock(&sink->disk);
}

VP_RARE void vp_sink_tend(struct vp_sink *sink, int64_t now)
{
    struct vp_journals *journals = &sink->journals;
    bool is_due = now >= journals->tend_at;
    if (!sink->has_segment)
        return;
    if (is_due) {
        journals->tend_at = now + TEND_JOURNALS_EVERY;
        vp_journals_tend(sink, now);
        fit_room_to_disk(sink);
    }
    if (!journals->are_in_folder) {
        if (is_due)
            vp_journals_renew(sink);
    } else if (vp_try_lock(&sink->disk, 0)) {
        /* Until a new segment opens, a kill would leave a journal that follows nothing. */
        if (!vp_own_file_is_intact(&sink->file))
            sink->is_taken_away = true;
        else if (is_due && sink->room)
            vp_journals_renew(sink);
        vp_unlock(&sink->disk);
    }
}

void vp_sink_leave_unattended(struct vp_sink *sink)
{
    sink->journals.are_unattended = true;
    vp_journals_tend(sink, vp_clock_now());
}

bool vp_sink_rotate(struct vp_sink *sink)
{
    struct vp_own_file *file = &sink->file;
    if (!sink->bytes)
        return false;
    vp_lock(&sink->disk);
    vp_disk_measure(file->fd);
    if (!vp_disk_has_room_for_trace()) {
        pause_for_room(sink);
    } else {
        if (sink->has_segment) {
            vp_own_file_make_room(file, sink->used + END_BYTES - sink->flushed);
            end_segment(sink, VP_END_OF_SEGMENT);
        }
        file->keeps_first |= sink->keeps_first && file->segment == 1;
        if (vp_own_file_begin_next(file,
                                   sink->opening_bytes && sink->flushed >= sink->opening_bytes))
            begin_segment(sink);
    }
    sink->is_taken_away = false;
    vp_unlock(&sink->disk);
    return sink->has_segment;
}

/* Under both locks. What the file cannot take stays in the journals. */
static void end_last_segment(struct vp_sink *sink, bool at_exit)
{
    vp_own_file_make_room(&sink->file, sink->used - sink->flushed);
    write_out(sink, sink->used, true);
    bool has_chapters = !sink->chapters.bytes;
    if (!has_chapters && sink->flushed == sink->used) {
        has_chapters = vp_chapters_append(sink);
        sink->flushed = sink->base = sink->used = sink->file.size;
        vp_journal_restart(&sink->journals.near[VP_JOURNAL_TAIL], sink->file.segment, sink->used);
    }
    end_segment(sink, at_exit ? VP_END_AT_EXIT : VP_END_OF_ROOM);
    vp_journals_close(sink, VP_JOURNAL_RECENT, has_chapters || sink->was_cut);
    vp_journals_close(sink, VP_JOURNAL_TAIL, !sink->lost_tail || !sink->flushed);
}

bool vp_sink_finish(struct vp_sink *sink, bool at_exit)
{
    if (!sink->has_segment)
        return true;
    vp_lock(&sink->disk);
    if (is_in_place(&sink->file))
        end_last_segment(sink, at_exit);
    bool is_finished = is_in_place(&sink->file);
    vp_unlock(&sink->disk);
    return is_finished;
}

void vp_sink_close(struct vp_sink *sink)
{
    vp_lock(&sink->disk);
    for (int kind = 0; kind < VP_JOURNAL_KINDS; kind++)
        vp_journals_close(sink, kind, true);
    vp_own_file_close(&sink->file);
    if (sink->bytes)
        munmap(sink->bytes, VP_LARGEST_SEGMENT);
    sink->bytes = NULL;
    sink->has_segment = false;
    sink->is_taken_away = false;
    vp_unlock(&sink->disk);
}
