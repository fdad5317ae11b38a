/* What sink.c, chapters.c and sink_journals.c call of each other. All need the trace's lock, unless
 * they say that they need the disk's. */
#ifndef VP_TRACE_SINK_PARTS_H
#define VP_TRACE_SINK_PARTS_H

#include "trace/sink.h"

/* Writes the record at `place`, and returns its size. */
static inline size_t vp_record_store(uint8_t *place, enum vp_record_type type, uint8_t *body,
                                     size_t length)
{
    size_t words = (length + VP_WORD - 1) / VP_WORD;
    __builtin_prefetch(place + VP_WRITE_AHEAD, 1);
    memset(body + length, 0, VP_WORD);
    uint32_t tag = vp_tag_of(type, body, words);
    memcpy(place, &tag, VP_WORD);
    vp_copy_words(place + VP_WORD, body, words * VP_WORD);
    return (1 + words) * VP_WORD;
}

static inline size_t vp_record_size(size_t length)
{
    return (1 + (length + VP_WORD - 1) / VP_WORD) * VP_WORD;
}

/* Flushes under the caller's lock. Returns false if another flush is stalled. */
bool vp_sink_flush_now(struct vp_sink *sink);

/* As vp_journals_renew, with the disk's lock if that needs it. */
void vp_sink_renew_journals(struct vp_sink *sink);

/* Gives the journal what it lacks of the chapters, up to `end`. Needs the journal's lock. */
void vp_chapters_copy(const struct vp_chapters *chapters, uint64_t end, struct vp_journal *journal);

/* Under both locks. Returns whether the segment's file now ends with all of them. */
bool vp_chapters_append(struct vp_sink *sink);

/* Once, when the file has been made. */
void vp_journals_start(struct vp_sink *sink);

/* So many bytes may wait for a flush, and the near journal still holds them all. */
uint64_t vp_journals_reach(const struct vp_sink *sink, enum vp_journal_kind kind);

/* Lets in whoever waits for a near journal, and closes those that are spoiled. */
void vp_journals_tend(struct vp_sink *sink, int64_t now);

/* Opens the near ones that are missing, and closes those for which the disk has no room any more.
 * If they are in the folder, it needs the disk's lock too. */
void vp_journals_renew(struct vp_sink *sink);

/* Under the disk's lock. */
void vp_journals_flush(struct vp_sink *sink, uint64_t chapters_end);

/* Under both locks. The first closes those that no longer lie beside the trace's file. */
void vp_journals_follow_trace(struct vp_sink *sink);
void vp_journals_close(struct vp_sink *sink, enum vp_journal_kind kind, bool deletes);

#endif
