/* Where the trace's records go. On a local file system that is a shared mapping of the file, so a
 * kill loses nothing. Elsewhere a mapping can fault, so they wait in memory for a flush.
 * The caller locks, and keeps errno. */
#ifndef VP_TRACE_SINK_H
#define VP_TRACE_SINK_H

#include "base/own_file.h"
#include "trace/format.h"

/* Set `file` up as its header says; the rest starts zeroed. */
struct vp_sink {
    struct vp_own_file file;
    uint8_t *bytes; /* NULL while there is no segment */
    bool is_mapped;
    bool is_full; /* why the last record was refused; else the disk refused it */
    uint64_t room, used, in_file;
};

bool vp_sink_open(struct vp_sink *sink);

/* `body` has room for padding to a whole word. */
bool vp_sink_put(struct vp_sink *sink, enum vp_record_type type, uint8_t *body, size_t length);

/* Returns false if the segment is gone, or someone has cut it short. */
bool vp_sink_is_sound(struct vp_sink *sink);

void vp_sink_flush(struct vp_sink *sink);

/* Each ends the segment. */
bool vp_sink_rotate(struct vp_sink *sink);
void vp_sink_close(struct vp_sink *sink, bool at_exit);

#endif
