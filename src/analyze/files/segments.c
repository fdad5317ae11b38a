#include "analyze/files/segments.h"

#include "analyze/model/labels.h"
#include "analyze/model/listener.h"

#include <inttypes.h>
#include <stdlib.h>

#define COMPLAIN(...) vp_model_add_problem(segments->model, segments->path, VP_UNKNOWN, __VA_ARGS__)

static void reset_reader(struct vp_reader *reader)
{
    memset(reader, 0, offsetof(struct vp_reader, buffer));
}

bool vp_segments_begin(struct vp_segments *segments, FILE *stream, const char *path)
{
    struct vp_reader *reader = &segments->reader;
    reset_reader(reader);
    reader->stream = stream;
    segments->path = vp_model_text(segments->model, "%s", path);
    if (!vp_reader_begin(reader) && !reader->is_cut && !reader->error)
        COMPLAIN("not a vrampool trace, or its first bytes are damaged");
    else if (reader->header.format > VP_TRACE_FORMAT && !reader->is_cut)
        COMPLAIN("the trace has format %" PRIu32
                 ", and this vrampool knows format %d. Use a newer vrampool",
                 reader->header.format, VP_TRACE_FORMAT);
    else
        return !reader->is_cut && !reader->error;
    return false;
}

static void begin_excerpt(struct vp_segments *segments, const struct vp_excerpt *excerpt,
                          uint64_t from)
{
    struct vp_reader *reader = &segments->reader;
    reset_reader(reader);
    reader->header.format = VP_TRACE_FORMAT;
    reader->tail = excerpt;
    reader->offset = reader->fetched = from;
    segments->is_in_journal = true;
}

static void forget_cut(struct vp_segments *segments)
{
    free(segments->cut_path);
    segments->cut_path = NULL;
}

bool vp_segments_begin_journal(struct vp_segments *segments)
{
    const struct vp_journaled *journaled = &segments->journaled;
    const uint64_t first_record = sizeof(struct vp_trace_header);
    /* The process was killed as it began a segment, whose file had got nothing yet. */
    if (!segments->is_in_journal && journaled->segment == segments->segment + 1 &&
        journaled->tail.start <= first_record) {
        if (segments->cut_offset <= first_record)
            forget_cut(segments);
        begin_excerpt(segments, &journaled->tail, first_record);
        return true;
    }
    /* Without the latest segment, chapters could name sites that were never defined. */
    if (segments->has_read_chapters || !journaled->chapters.bytes ||
        journaled->segment > segments->segment + segments->is_in_journal)
        return false;
    segments->has_read_chapters = true;
    begin_excerpt(segments, &journaled->chapters, journaled->chapters.start);
    return true;
}

static void tell_of_cut(struct vp_segments *segments)
{
    const char *path = segments->cut_path;
    if (path && segments->is_cut && !segments->cut_offset)
        vp_model_add_problem(segments->model, path, VP_UNKNOWN,
                             "the trace is cut off before its first record. Its disk may have had "
                             "no room for it");
    else if (path && segments->is_cut)
        vp_model_add_problem(segments->model, path, VP_UNKNOWN,
                             "the trace is cut off near byte %" PRIu64
                             "; what came later is missing",
                             segments->cut_offset);
    forget_cut(segments);
}

static enum vp_trace_gap gap_before(const struct vp_segments *segments,
                                    struct vp_snapshot_head head)
{
    bool skips = head.segment - segments->segment > 1;
    if (head.follows_gap)
        return VP_GAP_UNWRITTEN;
    if (head.flags & VP_SNAPSHOT_FOLLOWS_LOSS && (skips || segments->lacks_end))
        return VP_GAP_ROTATED;
    if (!skips)
        return VP_NO_GAP;
    return segments->segment == 1 && head.flags & VP_SNAPSHOT_KEEPS_FIRST ? VP_GAP_ROTATED
                                                                          : VP_GAP_MISSING_SEGMENT;
}

static void look_at_snapshot(struct vp_segments *segments, struct vp_snapshot_head head)
{
    const struct vp_journaled *journaled = &segments->journaled;
    segments->gap = gap_before(segments, head);
    if (head.flags & VP_SNAPSHOT_FOLLOWS_LOSS || head.follows_gap)
        forget_cut(segments);
    tell_of_cut(segments);
    segments->lacks_end = false;
    segments->has_journals = head.key;
    segments->segment = head.segment;
    if (journaled->segment && head.segment == journaled->segment && head.key == journaled->key) {
        segments->reader.tail = &journaled->tail;
        /* A running process's file goes on, but its chapters were copied at that moment. */
        segments->reader.limit = vp_max(journaled->file_bytes, journaled->tail.end);
    }
}

void vp_segments_look_at(struct vp_segments *segments, const struct vp_record *record)
{
    const struct vp_excerpt *chapters = &segments->journaled.chapters;
    if (record->type == VP_RECORD_SNAPSHOT) {
        look_at_snapshot(segments, vp_decode_snapshot(*record));
    } else if (!segments->is_in_journal && chapters->start < chapters->end) {
        /* The process was copying its chapters into the file as it exited. The journal has all. */
        segments->reader.has_ended = segments->has_exited = true;
    }
}

bool vp_segments_end(struct vp_segments *segments)
{
    const struct vp_reader *reader = &segments->reader;
    if (reader->error)
        COMPLAIN("cannot read: %s", strerror(reader->error));
    if (reader->damaged_bytes)
        COMPLAIN("%s%" PRIu64 " bytes are damaged, the first at byte %" PRIu64
                 "%s. They were skipped, so holders may be off",
                 reader->damaged_bytes >= VP_MOST_DAMAGED_BYTES ? "at least " : "",
                 reader->damaged_bytes, reader->first_damage,
                 segments->is_in_journal ? " of its journal" : "");
    bool reached_journal = reader->tail && reader->fetched >= reader->tail->end;
    bool was_read = reader->is_cut || reader->offset > sizeof reader->header;
    if (!reader->has_ended && !reader->error && !reached_journal && was_read) {
        tell_of_cut(segments);
        segments->lacks_end = segments->has_journals;
        segments->is_cut =
            reader->is_cut || reader->tail || (segments->has_journals && reader->header.is_mapped);
        segments->cut_path = vp_model_copy(segments->path);
        segments->cut_offset = reader->offset > sizeof reader->header ? reader->offset : 0;
    }
    return !reader->error && !reader->damaged_bytes && !reader->is_cut;
}

void vp_segments_finish(struct vp_segments *segments, enum vp_process_ending ending)
{
    struct vp_journaled *journaled = &segments->journaled;
    if (journaled->busy_path)
        vp_model_add_problem(segments->model, journaled->busy_path, VP_UNKNOWN,
                             "the process is stopped, or too busy to let this journal be read, so "
                             "its latest events are missing. Try again in a minute");
    /* The second: it was killed before it had written to the next segment's file. */
    if (ending == VP_ENDED_RUNNING ||
        (!segments->cut_offset && segments->segment && journaled->segment == segments->segment))
        forget_cut(segments);
    segments->is_cut |= segments->lacks_end && ending == VP_ENDED_EXIT;
    if (segments->cut_path && segments->lacks_end && !segments->is_cut)
        vp_model_add_doubt(segments->model, segments->cut_path, VP_UNKNOWN,
                           "the last 100 ms may be missing: they are in a journal in /dev/shm of "
                           "the machine on which the process ran");
    if (!segments->cut_path && ending != VP_ENDED_RUNNING &&
        journaled->segment > segments->segment + segments->is_in_journal)
        COMPLAIN("the trace's last segment is missing, and with it the latest events");
    tell_of_cut(segments);
    VP_TELL(segments->model, journals, journaled->key);
    vp_journaled_free(journaled);
}

void vp_segments_explain(const struct vp_segments *segments, enum vp_trace_gap gap, double from_s,
                         double to_s)
{
    /* What was rotated away, by us or by the user, is no fault. */
    if (gap == VP_GAP_UNWRITTEN || gap == VP_GAP_MISSING_SEGMENT)
        COMPLAIN("events from %s to %s %s; totals and holders still include them",
                 vp_label_seconds(from_s).text, vp_label_seconds(to_s).text,
                 gap == VP_GAP_UNWRITTEN ? "could not be written"
                                         : "are in a segment that is missing");
}
