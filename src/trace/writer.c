#include "trace/writer.h"

#include "base/clock.h"
#include "base/lock.h"
#include "base/message.h"
#include "trace/stream.h"

#include <errno.h>
#include <stdlib.h>

#define TEND_EVERY VP_MS
#define RETRY_AFTER VP_SECOND
#define MOST_CLOSINGS 4

bool vp_tracing;
static VP_THREAD_LOCAL int64_t latest; /* the clock at this thread's latest event */

/* An event holds it for far less time than a sleep and a wake-up take, so a waiter spins first. */
static _Alignas(64) struct vp_lock lock = {PTHREAD_ADAPTIVE_MUTEX_INITIALIZER_NP,
                                           1U << VP_RANK_TRACE};
struct vp_stream vp_stream = {
    .encoder.sink = {.file = {.noun = "trace", .user = VP_DISK_TRACE, .fd = -1},
                     .disk = VP_LOCK_INIT(VP_RANK_TRACE_FILE)}};

static struct {
    int64_t tend_at, retry_at;
    bool has_gap;
    char *lines[1 + VP_TRACE_DEVICES];
} trace;

static bool put_line(const char *line)
{
    for (size_t left = line ? strlen(line) : 0, piece; left; left -= piece, line += piece) {
        piece = vp_min(left, PATH_MAX);
        vp_encode_bytes(&vp_stream.encoder, line, piece);
        if (!vp_encoder_put(&vp_stream.encoder, VP_RECORD_TEXT))
            return false;
    }
    return true;
}

/* All that a reader needs to begin here. */
VP_RARE static bool put_snapshot(void)
{
    const struct vp_sink *sink = &vp_stream.encoder.sink;
    vp_stream.encoder.epoch++;
    vp_stream.last_written = vp_stream.now;
    vp_encode(&vp_stream.encoder, (uint64_t)vp_stream.now);
    vp_encode(&vp_stream.encoder, sink->file.segment);
    vp_encode(&vp_stream.encoder, trace.has_gap || sink->lost_tail);
    vp_encode(&vp_stream.encoder, (sink->file.keeps_first ? VP_SNAPSHOT_KEEPS_FIRST : 0) |
                                      (sink->was_cut ? VP_SNAPSHOT_FOLLOWS_LOSS : 0));
    vp_encode(&vp_stream.encoder, sink->journals.key);
    bool going = vp_encoder_put(&vp_stream.encoder, VP_RECORD_SNAPSHOT) && put_line(trace.lines[0]);
    for (int device = 0; going && device < VP_TRACE_DEVICES; device++) {
        if (trace.lines[1 + device])
            going = put_line(trace.lines[1 + device]);
    }
    return going && vp_events_put_state() && vp_tensors_put_state() &&
           vp_encoder_put(&vp_stream.encoder, VP_RECORD_SNAPSHOT_END);
}

VP_RARE static bool start_segment(void)
{
    struct vp_sink *sink = &vp_stream.encoder.sink;
    if (!vp_sink_rotate(sink))
        return false;
    if (put_snapshot())
        return true;
    if (sink->is_full && !sink->is_taken_away && !vp_disk_is_short()) {
        VP_WARN_ONCE("VRAMPOOL_DISK is too small for all who hold memory; the trace ends here");
        vp_sink_finish(sink, false);
        vp_sink_close(sink);
    }
    return false;
}

static void note_whole(bool is_whole)
{
    vp_stream.is_whole = is_whole;
    trace.has_gap = !is_whole;
    trace.retry_at = vp_stream.now + RETRY_AFTER;
}

VP_RARE static void recover(void)
{
    const struct vp_sink *sink = &vp_stream.encoder.sink;
    note_whole((sink->has_segment && put_snapshot()) ||
               ((!sink->has_segment || sink->is_full) && start_segment()));
}

VP_RARE static void tend(void)
{
    struct vp_sink *sink = &vp_stream.encoder.sink;
    trace.tend_at = vp_stream.now + TEND_EVERY;
    vp_sink_tend(sink, latest);
    if (sink->is_taken_away || (vp_stream.is_whole && sink->used > sink->room))
        note_whole(start_segment());
    if (!vp_stream.is_whole && vp_stream.now >= trace.retry_at)
        recover();
}

int vp_stream_enter(void)
{
    int saved_errno = errno;
    vp_lock(&lock);
    latest = vp_clock_now();
    vp_stream.now = latest - vp_stream.origin;
    if (vp_stream.now >= trace.tend_at)
        tend();
    return saved_errno;
}

void vp_stream_leave(int saved_errno)
{
    vp_unlock(&lock);
    errno = saved_errno;
}

void vp_stream_leave_and_flush(int saved_errno)
{
    vp_sink_unlock_and_flush(&vp_stream.encoder.sink, &lock);
    errno = saved_errno;
}

void vp_stream_write(vp_put_fn *put, const void *what)
{
    if (vp_stream.is_whole && !put(what))
        note_whole(vp_stream.encoder.sink.is_full && start_segment() && put(what));
}

static char *copy_of(const struct vp_text *line)
{
    char *copy = malloc(line->length + 1);
    if (!copy)
        vp_warn_no_memory();
    return copy ? memcpy(copy, line->data, line->length + 1) : NULL;
}

void vp_trace_open(const char *stem, size_t stem_length, int64_t origin,
                   const struct vp_text *start_line)
{
    int saved_errno = errno;
    vp_lock(&lock);
    struct vp_own_file *file = &vp_stream.encoder.sink.file;
    struct vp_text path = vp_text_over(file->path, sizeof file->path);
    vp_text_add(&path, "%.*s.trace", (int)stem_length, stem);
    vp_stream.origin = origin;
    trace.lines[0] = copy_of(start_line);
    vp_tracing = trace.lines[0] && vp_sink_open(&vp_stream.encoder.sink);
    if (vp_tracing)
        note_whole(put_snapshot());
    vp_stream_leave(saved_errno);
}

void vp_trace_add_device(int device, const struct vp_text *line)
{
    static char nothing[] = "\n";
    vp_sites_add_device(device);
    char *copy = copy_of(line);
    int saved_errno = vp_stream_enter();
    trace.lines[1 + device] = copy ? copy : nothing;
    vp_stream.devices |= UINT64_C(1) << device;
    if (vp_stream.is_whole && !put_line(copy))
        note_whole(vp_stream.encoder.sink.is_full && start_segment());
    vp_stream_leave(saved_errno);
}

void vp_trace_tick(void)
{
    vp_stream_leave_and_flush(vp_stream_enter());
    if (vp_stream.encoder.sink.is_taken_away) { /* as the flush found */
        int saved_errno = vp_stream_enter();
        tend();
        vp_stream_leave(saved_errno);
    }
}

void vp_trace_stop_ticking(void)
{
    int saved_errno = vp_stream_enter();
    vp_sink_leave_unattended(&vp_stream.encoder.sink);
    vp_stream_leave(saved_errno);
}

void vp_trace_close(void)
{
    int saved_errno = vp_stream_enter();
    if (!vp_stream.is_whole)
        recover();
    vp_tensors_finish();
    for (int left = MOST_CLOSINGS;
         !vp_sink_finish(&vp_stream.encoder.sink, vp_stream.is_whole) && --left;)
        note_whole(start_segment());
    vp_sink_close(&vp_stream.encoder.sink);
    vp_stream.is_whole = false;
    vp_stream_leave(saved_errno);
}
