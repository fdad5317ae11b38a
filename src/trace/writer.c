#include "trace/writer.h"

#include "base/clock.h"
#include "base/lock.h"
#include "base/message.h"
#include "trace/encoder.h"

#include <errno.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <unistd.h>

#define MOST_MARK_BYTES 256
#define MOST_NUMBERS 12
/* A store into a mapped file that someone has cut short would kill the program. */
#define SOUND_FOR VP_MS
#define RETRY_AFTER VP_SECOND

bool vp_tracing;
VP_THREAD_LOCAL int64_t vp_trace_latest;

static struct vp_lock lock = VP_LOCK_INIT(VP_RANK_TRACE);
static struct vp_encoder encoder = {
    .sink = {.file = {.noun = "trace", .fd = -1}, .disk = VP_LOCK_INIT(VP_RANK_TRACE_FILE)}};

static struct {
    int64_t origin, now, last_written;
    int64_t checked_at, retry_at;
    bool is_whole; /* nothing has been left out since the last snapshot */
    bool has_gap;
    char *lines[1 + VP_TRACE_DEVICES];
    struct vp_books books[VP_TRACE_DEVICES];
    struct vp_site *used_sites;
} trace;

static bool put_line(const char *line)
{
    for (size_t left = line ? strlen(line) : 0, piece; left; left -= piece, line += piece) {
        piece = vp_min(left, PATH_MAX);
        vp_encode_bytes(&encoder, line, piece);
        if (!vp_encoder_put(&encoder, VP_RECORD_TEXT))
            return false;
    }
    return true;
}

static bool put_device_state(int device)
{
    const struct vp_books *books = &trace.books[device];
    vp_encode(&encoder, (uint64_t)device);
    vp_encode(&encoder, (uint64_t)books->peak_time);
#define PUT_GAUGE(name) vp_encode(&encoder, books->account.gauges.name);
#define PUT_TOTAL(name) vp_encode(&encoder, books->account.name);
    VP_TRACED_GAUGES(PUT_GAUGE)
    VP_TRACED_TOTALS(PUT_TOTAL)
    return vp_encoder_put(&encoder, VP_RECORD_DEVICE_STATE);
}

static bool put_site_state(struct vp_site *site)
{
    const struct vp_stake *stake = &site->stake;
    struct vp_held at_peak = vp_held_at(stake, &stake->peak, trace.books[site->device].peak_moment);
    if (!stake->now.bytes && !at_peak.bytes)
        return true;
    /* Bytes matter more than frames, if there is no room for both. */
    uint32_t id = vp_encoder_define(&encoder, site, encoder.sink.used < encoder.sink.room / 2);
    if (!id)
        return false;
    const uint64_t numbers[] = {
        id, stake->now.bytes, stake->now.count, at_peak.bytes, at_peak.count, stake->mapped_bytes};
    for (size_t at = 0; at < sizeof numbers / sizeof *numbers; at++)
        vp_encode(&encoder, numbers[at]);
    return vp_encoder_put(&encoder, VP_RECORD_SITE_STATE);
}

/* All that a reader needs to begin here. */
VP_RARE static bool put_snapshot(void)
{
    encoder.epoch++;
    trace.last_written = trace.now;
    vp_encode(&encoder, (uint64_t)trace.now);
    vp_encode(&encoder, encoder.sink.file.segment);
    vp_encode(&encoder, trace.has_gap);
    bool going = vp_encoder_put(&encoder, VP_RECORD_SNAPSHOT) && put_line(trace.lines[0]);
    for (int device = 0; going && device < VP_TRACE_DEVICES; device++) {
        if (trace.lines[1 + device])
            going = put_line(trace.lines[1 + device]) && put_device_state(device);
    }
    for (struct vp_site *site = trace.used_sites; going && site; site = site->next_used)
        going = put_site_state(site);
    return going && vp_encoder_put(&encoder, VP_RECORD_SNAPSHOT_END);
}

VP_RARE static bool start_segment(void)
{
    if (!vp_sink_rotate(&encoder.sink))
        return false;
    if (put_snapshot())
        return true;
    if (encoder.sink.is_full) {
        VP_WARN_ONCE("VRAMPOOL_DISK is too small for all who hold memory; the trace ends here");
        vp_sink_close(&encoder.sink, false);
    }
    return false;
}

static void note_whole(bool is_whole)
{
    trace.is_whole = is_whole;
    trace.has_gap = !is_whole;
    trace.retry_at = trace.now + RETRY_AFTER;
}

VP_RARE static void recover(void)
{
    bool has_segment = vp_sink_is_sound(&encoder.sink);
    note_whole((has_segment && put_snapshot()) ||
               ((!has_segment || encoder.sink.is_full) && start_segment()));
}

/* Returns errno, for the leave. */
static int enter(void)
{
    int saved_errno = errno;
    vp_lock(&lock);
    vp_trace_latest = vp_clock_now();
    trace.now = vp_trace_latest - trace.origin;
    if (trace.is_whole && trace.now - trace.checked_at > SOUND_FOR) {
        trace.checked_at = trace.now;
        if (!vp_sink_is_sound(&encoder.sink))
            note_whole(start_segment());
    }
    if (!trace.is_whole && trace.now >= trace.retry_at)
        recover();
    return saved_errno;
}

static void leave(int saved_errno)
{
    vp_unlock(&lock);
    errno = saved_errno;
}

static void leave_and_flush(int saved_errno)
{
    vp_sink_unlock_and_flush(&encoder.sink, &lock);
    errno = saved_errno;
}

struct event {
    enum vp_record_type type;
    struct vp_site *site;
    const char *text;
    size_t count;
    uint64_t numbers[MOST_NUMBERS];
};

static uint64_t thread_id(void)
{
    static VP_THREAD_LOCAL uint32_t id;
    return id ? id : (id = (uint32_t)syscall(SYS_gettid));
}

static bool put_event(const struct event *event)
{
    uint32_t site = event->site ? vp_encoder_define(&encoder, event->site, true) : 0;
    if (event->site && !site)
        return false;
    vp_encode(&encoder, (uint64_t)(trace.now - trace.last_written));
    vp_encode(&encoder, thread_id());
    vp_encode(&encoder, site);
    for (size_t at = 0; at < event->count; at++)
        vp_encode(&encoder, event->numbers[at]);
    if (event->text)
        vp_encode_bytes(&encoder, event->text, strnlen(event->text, MOST_MARK_BYTES));
    trace.last_written = trace.now;
    return vp_encoder_put(&encoder, event->type);
}

static void write_event(const struct event *event)
{
    if (trace.is_whole && !put_event(event))
        note_whole(encoder.sink.is_full && start_segment() && put_event(event));
}

static void record(const struct event *event)
{
    int saved_errno = enter();
    write_event(event);
    leave(saved_errno);
}

static char *copy_of(const struct vp_text *line)
{
    char *copy = malloc(line->length + 1);
    if (!copy)
        vp_warn_no_memory();
    return copy ? memcpy(copy, line->data, line->length + 1) : NULL;
}

void vp_trace_open(const char *stem, size_t stem_length, uint64_t budget, bool may_map,
                   int64_t origin, const struct vp_text *start_line)
{
    int saved_errno = errno;
    vp_lock(&lock);
    struct vp_own_file *file = &encoder.sink.file;
    struct vp_text path = vp_text_over(file->path, sizeof file->path);
    vp_text_add(&path, "%.*s.trace", (int)stem_length, stem);
    file->budget = budget;
    encoder.sink.may_map = may_map;
    trace.origin = origin;
    trace.lines[0] = copy_of(start_line);
    vp_tracing = trace.lines[0] && vp_sink_open(&encoder.sink);
    if (vp_tracing)
        note_whole(put_snapshot());
    leave(saved_errno);
}

void vp_trace_add_device(int device, const struct vp_text *line)
{
    static char nothing[] = "\n";
    vp_sites_add_device(device);
    char *copy = copy_of(line);
    int saved_errno = enter();
    trace.lines[1 + device] = copy ? copy : nothing;
    if (trace.is_whole && !put_line(copy))
        note_whole(encoder.sink.is_full && start_segment());
    leave(saved_errno);
}

VP_HOT void vp_trace_change(int device, const struct vp_change *change)
{
    struct event event;
    event.type = VP_RECORD_MEMORY;
    event.site = change->site ? change->site : vp_site_without_stack(device, VP_KIND_NONE);
    event.text = NULL;
    event.count = 3;
    unsigned moved = 0, bit = 1;
#define ADD_DELTA(name)                                                                            \
    if (change->after.name != change->before.name) {                                               \
        event.numbers[event.count++] = vp_zigzag(change->after.name - change->before.name);        \
        moved |= bit;                                                                              \
    }                                                                                              \
    bit <<= 1;
    VP_TRACED_GAUGES(ADD_DELTA)
    if (!moved && change->cause != VP_CAUSE_FREE)
        return;
    event.numbers[0] = change->cause;
    event.numbers[1] = change->key;
    event.numbers[2] = moved;

    struct vp_site *site = event.site;
    int saved_errno = enter();
    write_event(&event); /* first: a snapshot that it brings about must not hold it too */
    if (!site->is_used) {
        site->is_used = true;
        site->next_used = trace.used_sites;
        trace.used_sites = site;
    }
    vp_books_apply(&trace.books[device], &site->stake, change, trace.now);
    leave(saved_errno);
}

int64_t vp_trace_oom(struct vp_site *site, uint64_t requested_bytes, bool by_limit)
{
    int saved_errno = enter();
    write_event(&(struct event){VP_RECORD_OOM, site, NULL, 2, {requested_bytes, by_limit}});
    trace.books[site->device].account.window_counts.ooms++;
    int64_t time = trace.origin + trace.now;
    leave_and_flush(saved_errno); /* a kill often follows */
    return time;
}

VP_RARE void vp_trace_stall(struct vp_site *site, int64_t ns)
{
    record(&(struct event){VP_RECORD_STALL, site, NULL, 1, {(uint64_t)ns}});
}

void vp_trace_pageable(struct vp_site *site, int64_t ns, uint64_t bytes)
{
    record(&(struct event){VP_RECORD_PAGEABLE, site, NULL, 2, {(uint64_t)ns, bytes}});
}

void vp_trace_span(const struct vp_traced_span *span)
{
    uint64_t start = vp_excess((uint64_t)span->start, (uint64_t)trace.origin);
    record(&(struct event){VP_RECORD_SPAN, .count = 6,
                           .numbers = {(uint64_t)span->device, (uint64_t)span->what, start,
                                       (uint64_t)span->duration, span->bytes, span->stream}});
}

void vp_trace_mark(const char *name)
{
    record(&(struct event){VP_RECORD_MARK, .text = name});
}

void vp_trace_tick(void)
{
    leave_and_flush(enter());
}

void vp_trace_close(void)
{
    int saved_errno = enter();
    if (!trace.is_whole)
        recover();
    vp_sink_close(&encoder.sink, trace.is_whole);
    trace.is_whole = false;
    leave(saved_errno);
}
