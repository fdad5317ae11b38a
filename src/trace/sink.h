/* Where the trace's records go. Each is put in memory and in a journal, which outlives a kill. Now
 * and then they are flushed: appended to the segment's file, which is never mapped, so anyone may
 * empty it. The caller holds the trace's lock, and keeps errno. */
#ifndef VP_TRACE_SINK_H
#define VP_TRACE_SINK_H

#include "base/lock.h"
#include "base/own_file.h"
#include "trace/journal.h"

#include <stdatomic.h>

/* The chapters, in memory. Positions count all the bytes that were ever put. */
struct vp_chapters {
    uint8_t *bytes; /* NULL until the first has begun */
    uint64_t size;  /* settled then */
    uint64_t at;    /* end % size */
    uint64_t end, chapter_end;
    uint64_t flush_at;
    _Atomic uint64_t flushed;
    bool cannot_be_made;
};

/* Where the folder's files can be mapped safely, `near` lie in it. Elsewhere they lie in shared
 * memory, and each flush brings the chapters to `far`, in the folder, for a reader on another
 * machine. */
struct vp_journals {
    uint64_t key;
    bool are_in_folder;
    bool are_unattended; /* so none may hold a lease */
    uint64_t shared_size;
    int64_t tend_at, open_at;
    int64_t missed_at; /* when one in the folder was last found gone or spoiled; else 0 */
    struct vp_journal near[VP_JOURNAL_KINDS];
    struct vp_journal far; /* under the disk's lock */
    int64_t open_far_at;
};

/* Set the first two members; the rest starts zeroed. */
struct vp_sink {
    struct vp_own_file file;
    struct vp_lock disk; /* for the file. A flush may hold it without the trace's lock */
    bool keeps_first;    /* segment 1 has tensors, so it outlasts the later ones */
    bool has_segment;
    bool is_full;    /* why the last record was refused: it needs a new segment; else the disk */
    bool is_stalled; /* a flush has kept us waiting */
    bool lost_tail;  /* the last segment's end could not be written */
    bool was_cut;    /* someone took the last segment away */
    atomic_bool is_taken_away; /* someone has emptied, renamed or deleted this one */

    /* Positions in the segment. */
    uint8_t *bytes; /* those from `base` on */
    uint64_t base, used, room;
    uint64_t flush_at; /* where to ask whether the journal still reaches back to `flushed` */
    _Atomic uint64_t flushed;
    uint64_t opening_bytes; /* up to the end of the first snapshot; 0 before it */

    struct vp_chapters chapters;
    struct vp_journals journals;
};

/* Returns whether the file could be made. The disk may still lack the room for a segment. */
bool vp_sink_open(struct vp_sink *sink);

/* `body` has room for padding to a whole word. */
bool vp_sink_put(struct vp_sink *sink, enum vp_record_type type, uint8_t *body, size_t length);

/* Recent records, of which a long run has too many to keep, go to a ring of chapters. A new chapter
 * takes the place of the oldest. A reader gets them after all other records, oldest first, so they
 * may name any site that the latest segment defines. */
uint64_t vp_sink_chapter_room(const struct vp_sink *sink); /* 0 if there is no ring */
void vp_sink_begin_chapter(struct vp_sink *sink);

/* Returns false if the chapter is full, or none has begun. */
bool vp_sink_put_recent(struct vp_sink *sink, enum vp_record_type type, uint8_t *body,
                        size_t length);

/* Call it before a record, unless it was called in the last millisecond. It waits for no server. */
void vp_sink_tend(struct vp_sink *sink, int64_t now);

/* From now on it may not be tended for long, so nobody must have to wait for that. */
void vp_sink_leave_unattended(struct vp_sink *sink);

/* Drops the caller's lock before it writes, so that a stalled server holds nobody else up. */
void vp_sink_unlock_and_flush(struct vp_sink *sink, struct vp_lock *lock);

/* Ends the segment, and returns whether another has begun. */
bool vp_sink_rotate(struct vp_sink *sink);

/* Ends the last segment. Returns false if someone has taken it away: rotate and finish again. */
bool vp_sink_finish(struct vp_sink *sink, bool at_exit);
void vp_sink_close(struct vp_sink *sink);

#endif
