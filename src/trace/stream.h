/* The stream of records, for the parts of the writer. writer.c keeps it going across segments and
 * failures; the others put their records into it. */
#ifndef VP_TRACE_STREAM_H
#define VP_TRACE_STREAM_H

#include "trace/encoder.h"

/* Use it between vp_stream_enter and a leave. */
struct vp_stream {
    struct vp_encoder encoder;
    int64_t origin;
    int64_t now, last_written; /* from the origin */
    uint64_t devices;          /* a bit for each one in use */
    bool is_whole;             /* nothing has been left out since the last snapshot */
};
extern struct vp_stream vp_stream;

/* Takes the lock and reads the clock. Returns errno, which the leave restores as it unlocks. */
int vp_stream_enter(void);
void vp_stream_leave(int saved_errno);
void vp_stream_leave_and_flush(int saved_errno);

/* Calls `put`, which returns whether the sink took all its records. If the segment was full, it
 * calls it again in a new one. While the trace cannot be written, it does nothing. */
typedef bool vp_put_fn(const void *what);
void vp_stream_write(vp_put_fn *put, const void *what);

/* What a snapshot needs from each part. */
bool vp_events_put_state(void);
bool vp_tensors_put_state(void);

/* Before the stream closes. */
void vp_tensors_finish(void);

#endif
