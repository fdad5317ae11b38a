/* Where the trace's records go. On a local file system that is a shared mapping of the file, so a
 * kill loses nothing. Elsewhere a mapping can fault, so they wait in memory for a flush.
 * The caller locks, and keeps errno. */
#ifndef VP_TRACE_SINK_H
#define VP_TRACE_SINK_H

#include "base/lock.h"
#include "base/own_file.h"
#include "trace/format.h"

#include <stdatomic.h>

/* Set the first three members; the rest starts zeroed. */
struct vp_sink {
    struct vp_own_file file;
    struct vp_lock disk; /* for the file of an unmapped segment, and for any segment's end */
    bool may_map;
    uint8_t *bytes; /* NULL while there is no segment */
    bool is_mapped;
    bool keeps_first;    /* segment 1 has tensors, so it outlasts the later ones */
    bool is_full;        /* why the last record was refused; else the disk refused it */
    atomic_bool was_cut; /* as a flush found */
    uint64_t room, used, in_file;
    uint64_t opening_bytes; /* up to the end of the first snapshot; 0 before it */
};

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

/* Returns false if the segment is gone, or someone has cut it short. */
bool vp_sink_is_sound(struct vp_sink *sink);

/* Drops the caller's lock before it writes, so that a stalled server holds nobody else up. */
void vp_sink_unlock_and_flush(struct vp_sink *sink, struct vp_lock *lock);

/* Each ends the segment. */
bool vp_sink_rotate(struct vp_sink *sink);
void vp_sink_close(struct vp_sink *sink, bool at_exit);

#endif
