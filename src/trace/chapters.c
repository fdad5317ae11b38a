/* The sink's ring of chapters. The one in memory is the original, and the journals are copies. */
#include "base/message.h"
#include "base/quantity.h"
#include "trace/sink_parts.h"

#include <sys/mman.h>

#define CHAPTERS 8
#define SMALLEST_RING (64 * VP_KIB)
/* A record is stored whole past the ring's end, and what sticks out is then copied to the front. */
#define OVERHANG (VP_WORD + VP_MOST_BODY_BYTES)

static uint64_t ring_size(const struct vp_chapters *chapters)
{
    uint64_t quarter = vp_min(vp_disk_share(VP_DISK_JOURNALS) / 4, VP_LARGEST_JOURNAL);
    return chapters->size ? chapters->size : vp_max(quarter, SMALLEST_RING) / 64 * 64;
}

uint64_t vp_sink_chapter_room(const struct vp_sink *sink)
{
    return sink->chapters.cannot_be_made ? 0 : ring_size(&sink->chapters) / CHAPTERS;
}

static bool make_ring(struct vp_chapters *chapters)
{
    chapters->size = ring_size(chapters);
    void *bytes = mmap(NULL, chapters->size + OVERHANG, PROT_READ | PROT_WRITE,
                       MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    chapters->cannot_be_made = bytes == MAP_FAILED;
    if (chapters->cannot_be_made) {
        vp_warn_no_memory();
        return false;
    }
    madvise(bytes, chapters->size + OVERHANG, MADV_DONTFORK);
    chapters->bytes = bytes;
    return true;
}

/* A journal in shared memory is small, so the one in the folder must keep up with it. */
VP_RARE static void keep_within_reach(struct vp_sink *sink, uint64_t end)
{
    struct vp_chapters *chapters = &sink->chapters;
    uint64_t reach = vp_journals_reach(sink, VP_JOURNAL_RECENT);
    if (sink->journals.are_in_folder) {
        chapters->flush_at = UINT64_MAX;
        return;
    }
    if (end > chapters->flushed + reach)
        vp_sink_flush_now(sink);
    chapters->flush_at = vp_max(chapters->flushed + reach, end + reach / 8);
}

bool vp_sink_put_recent(struct vp_sink *sink, enum vp_record_type type, uint8_t *body,
                        size_t length)
{
    struct vp_chapters *chapters = &sink->chapters;
    uint64_t end = chapters->end + vp_record_size(length);
    if (end > chapters->chapter_end)
        return false;
    if (end > chapters->flush_at)
        keep_within_reach(sink, end);
    uint8_t *place = chapters->bytes + chapters->at;
    size_t size = vp_record_store(place, type, body, length);
    vp_journal_add(&sink->journals.near[VP_JOURNAL_RECENT], place, size);
    chapters->end = end;
    chapters->at += size;
    if (chapters->at >= chapters->size) {
        chapters->at -= chapters->size;
        memcpy(chapters->bytes, chapters->bytes + chapters->size, chapters->at);
    }
    return true;
}

void vp_sink_begin_chapter(struct vp_sink *sink)
{
    struct vp_chapters *chapters = &sink->chapters;
    if (!chapters->bytes) {
        if (chapters->cannot_be_made || !make_ring(chapters))
            return;
        vp_sink_renew_journals(sink);
    }
    uint32_t body[2] = {vp_chapter_mark_at(chapters->end).position};
    chapters->chapter_end =
        chapters->end + sizeof(struct vp_chapter_mark) + vp_sink_chapter_room(sink);
    vp_sink_put_recent(sink, VP_RECORD_CHAPTER, (uint8_t *)body, VP_WORD);
}

static uint64_t piece_at(const struct vp_chapters *chapters, uint64_t position, uint64_t end)
{
    return vp_min(end - position, chapters->size - position % chapters->size);
}

void vp_chapters_copy(const struct vp_chapters *chapters, uint64_t end, struct vp_journal *journal)
{
    uint64_t at = vp_excess(end, vp_min(chapters->size, journal->header.size));
    if (at > journal->header.end)
        vp_journal_restart(journal, 0, at);
    for (at = vp_max(at, journal->header.end); at < end; at += piece_at(chapters, at, end))
        vp_journal_add(journal, chapters->bytes + at % chapters->size, piece_at(chapters, at, end));
}

/* The position of the first chapter that begins from `at` on; the end if none does. */
static uint64_t next_chapter(const struct vp_chapters *chapters, uint64_t at)
{
    for (struct vp_chapter_mark found; at + sizeof found <= chapters->end; at += VP_WORD) {
        memcpy(&found.tag, chapters->bytes + at % chapters->size, VP_WORD);
        memcpy(&found.position, chapters->bytes + (at + VP_WORD) % chapters->size, VP_WORD);
        if (vp_is_chapter_mark(found, at))
            return at;
    }
    return chapters->end;
}

bool vp_chapters_append(struct vp_sink *sink)
{
    const struct vp_chapters *chapters = &sink->chapters;
    uint64_t end = chapters->end, before = sink->file.size;
    uint64_t at = next_chapter(chapters, vp_excess(end, chapters->size));
    /* The journal stays until they are written, if there is room for both. */
    if (vp_disk_taken(VP_DISK_TRACE) + (end - at) > vp_disk_share(VP_DISK_TRACE))
        vp_journals_close(sink, VP_JOURNAL_RECENT, true);
    while (at < end && !vp_own_file_make_room(&sink->file, end - at))
        at = next_chapter(chapters, at + VP_WORD);

    for (uint64_t piece; at < end; at += piece) {
        piece = piece_at(chapters, at, end);
        if (vp_own_file_append(&sink->file, chapters->bytes + at % chapters->size, piece, true)) {
            if (vp_own_file_is_intact(&sink->file))
                vp_own_file_shorten(&sink->file, before);
            return false;
        }
    }
    return true;
}
