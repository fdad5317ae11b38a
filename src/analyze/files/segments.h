/* Makes one stream of records out of a trace's parts: its segments, oldest first, then what only
 * its journals hold. Says what is damaged or missing. */
#ifndef VP_ANALYZE_FILES_SEGMENTS_H
#define VP_ANALYZE_FILES_SEGMENTS_H

#include "analyze/files/journals.h"
#include "analyze/model/model.h"

/* Why events are missing before a snapshot. */
enum vp_trace_gap {
    VP_NO_GAP,
    VP_GAP_UNWRITTEN,
    VP_GAP_MISSING_SEGMENT,
    VP_GAP_ROTATED /* after a first segment that is kept, or a file that someone took away */
};

/* Set the first member; the rest starts zeroed. */
struct vp_segments {
    struct vp_model *model;
    struct vp_journaled journaled; /* set it, if at all, before the first part */
    const char *path;
    struct vp_reader reader;
    enum vp_trace_gap gap; /* before the latest snapshot */
    uint64_t segment;      /* of the latest snapshot */
    bool has_exited;       /* though the record that says so may be missing */
    bool has_journals, has_read_chapters, is_in_journal;

    /* The last segment ended without an END record. What follows decides whether that matters. */
    bool lacks_end, is_cut;
    char *cut_path;
    uint64_t cut_offset;
};

/* Each begins a part, and returns false if there is nothing to read. Call the second after the
 * last segment, until it does so. `path` only names the stream. */
bool vp_segments_begin(struct vp_segments *segments, FILE *stream, const char *path);
bool vp_segments_begin_journal(struct vp_segments *segments);

void vp_segments_look_at(struct vp_segments *segments, const struct vp_record *record);

static inline bool vp_segments_next(struct vp_segments *segments, struct vp_record *record)
{
    if (!vp_reader_next(&segments->reader, record))
        return false;
    if (record->type == VP_RECORD_SNAPSHOT || record->type == VP_RECORD_CHAPTER)
        vp_segments_look_at(segments, record);
    return true;
}

/* After each part, also one that could not be begun. Returns whether it had no fault. */
bool vp_segments_end(struct vp_segments *segments);

/* Says so if the end is missing, which for a running process is no fault. */
void vp_segments_finish(struct vp_segments *segments, enum vp_process_ending ending);

/* Tells the user of a gap, if it is worth telling. */
void vp_segments_explain(const struct vp_segments *segments, enum vp_trace_gap gap, double from_s,
                         double to_s);

#endif
