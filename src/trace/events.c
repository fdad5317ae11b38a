/* The records of what the driver sees, and the books that let each segment open with its holders.
 */
#include "trace/stream.h"
#include "trace/writer.h"

#include <sys/syscall.h>
#include <unistd.h>

#define MOST_MARK_BYTES 256
#define MOST_NUMBERS 24
#define FLUSH_WINDOW_NS 100000000
#define MOST_FLUSHES_A_WINDOW 64

/* Under the stream's lock. */
static struct vp_books books[VP_TRACE_DEVICES];
static struct vp_site *used_sites;
static uint64_t flush_window, flushes;

static bool put_device_state(int device)
{
    const struct vp_books *own = &books[device];
    vp_encode(&vp_stream.encoder, (uint64_t)device);
    vp_encode(&vp_stream.encoder, (uint64_t)own->peak_time);
#define COUNT_GAUGE(...) count++;
#define PUT_GAUGE(name, ...) vp_encode(&vp_stream.encoder, own->account.gauges.name);
#define PUT_TOTAL(name) vp_encode(&vp_stream.encoder, own->account.name);
    uint64_t count = 0;
    VP_GAUGES(COUNT_GAUGE)
    vp_encode(&vp_stream.encoder, count);
    VP_GAUGES(PUT_GAUGE)
    VP_TRACED_TOTALS(PUT_TOTAL)
    return vp_encoder_put(&vp_stream.encoder, VP_RECORD_DEVICE_STATE);
}

static bool put_site_state(struct vp_site *site)
{
    const struct vp_stake *stake = &site->stake;
    struct vp_held at_peak = vp_held_at(stake, &stake->peak, books[site->device].peak_moment);
    if (!stake->now.bytes && !at_peak.bytes)
        return true;
    /* Bytes matter more than frames, if there is no room for both. */
    uint32_t id = vp_encoder_define(&vp_stream.encoder, site,
                                    vp_stream.encoder.sink.used < vp_stream.encoder.sink.room / 2);
    if (!id)
        return false;
    const uint64_t numbers[] = {
        id, stake->now.bytes, stake->now.count, at_peak.bytes, at_peak.count, stake->mapped_bytes};
    for (size_t at = 0; at < sizeof numbers / sizeof *numbers; at++)
        vp_encode(&vp_stream.encoder, numbers[at]);
    return vp_encoder_put(&vp_stream.encoder, VP_RECORD_SITE_STATE);
}

bool vp_events_put_state(void)
{
    bool going = true;
    for (uint64_t left = vp_stream.devices; going && left; left &= left - 1)
        going = put_device_state(__builtin_ctzll(left));
    for (struct vp_site *site = used_sites; going && site; site = site->next_used)
        going = put_site_state(site);
    return going;
}

struct event {
    enum vp_record_type type;
    struct vp_site *site;
    const char *texts[2];
    size_t count;
    uint64_t numbers[MOST_NUMBERS];
};

static uint64_t thread_id(void)
{
    static VP_THREAD_LOCAL uint32_t id;
    return id ? id : (id = (uint32_t)syscall(SYS_gettid));
}

static bool put_event(const void *what)
{
    const struct event *event = what;
    uint32_t site = event->site ? vp_encoder_define(&vp_stream.encoder, event->site, true) : 0;
    if (event->site && !site)
        return false;
    vp_encode(&vp_stream.encoder, (uint64_t)(vp_stream.now - vp_stream.last_written));
    vp_encode(&vp_stream.encoder, thread_id());
    vp_encode(&vp_stream.encoder, site);
    for (size_t at = 0; at < event->count; at++)
        vp_encode(&vp_stream.encoder, event->numbers[at]);
    for (size_t at = 0; at < 2 && event->texts[at]; at++)
        vp_encode_bytes(&vp_stream.encoder, event->texts[at],
                        strnlen(event->texts[at], MOST_MARK_BYTES));
    vp_stream.last_written = vp_stream.now;
    return vp_encoder_put(&vp_stream.encoder, event->type);
}

static void write_event(const struct event *event)
{
    vp_stream_write(put_event, event);
}

static void record(const struct event *event)
{
    int saved_errno = vp_stream_enter();
    write_event(event);
    vp_stream_leave(saved_errno);
}

VP_HOT void vp_trace_change(int device, const struct vp_change *change)
{
    struct event event;
    event.type = VP_RECORD_MEMORY;
    event.site = change->site ? change->site : vp_site_without_stack(device, VP_KIND_NONE);
    event.texts[0] = NULL;
    event.count = 3;
    unsigned moved = 0, bit = 1;
#define ADD_DELTA(name, ...)                                                                       \
    if (change->after.name != change->before.name) {                                               \
        event.numbers[event.count++] = vp_zigzag(change->after.name - change->before.name);        \
        moved |= bit;                                                                              \
    }                                                                                              \
    bit <<= 1;
    VP_GAUGES(ADD_DELTA)
    if (!moved && change->cause != VP_CAUSE_FREE)
        return;
    event.numbers[0] = change->cause;
    event.numbers[1] = change->key;
    event.numbers[2] = moved;

    struct vp_site *site = event.site;
    int saved_errno = vp_stream_enter();
    write_event(&event); /* first: a snapshot that it brings about must not hold it too */
    if (!site->is_used) {
        site->is_used = true;
        site->next_used = used_sites;
        used_sites = site;
    }
    vp_books_apply(&books[device], &site->stake, change, vp_stream.now);
    vp_stream_leave(saved_errno);
}

/* The sizes after the first are stored as one more, which makes VP_UNMEASURED 0. */
int64_t vp_trace_oom(struct vp_site *site, const struct vp_oom_record *refusal)
{
    const struct vp_untracked *untracked = &refusal->untracked;
    const struct vp_others *others = &refusal->others;
    const struct event event = {
        VP_RECORD_OOM,
        site,
        {refusal->call ? refusal->call : "", refusal->cache ? refusal->cache : ""},
        17,
        {refusal->requested_bytes, refusal->cause, refusal->number, refusal->event,
         refusal->outcome, untracked->of_process,
         refusal->refused_bytes ? refusal->refused_bytes + 1 : 0, refusal->free_bytes + 1,
         refusal->has_tensors ? refusal->gauges.tensor + 1 : 0,
         refusal->has_tensors ? refusal->gauges.framework_cached + 1 : 0, untracked->bytes + 1,
         untracked->contexts + 1, untracked->code + 1, others->bytes + 1, others->count + 1,
         others->largest_pid + 1, others->largest_bytes + 1}};
    struct vp_memory_counts *counts = &books[site->device].account.window_counts;
    int saved_errno = vp_stream_enter();
    write_event(&event);
    counts->ooms += refusal->event == VP_OOM_REFUSED;
    counts->oom_errors += (uint64_t)refusal->error_change;
    int64_t time = vp_stream.origin + vp_stream.now;
    /* A kill often follows. A storm of refusals is left to the tick, as a write each would be slow.
     */
    uint64_t window = (uint64_t)vp_stream.now / FLUSH_WINDOW_NS;
    flushes = window == flush_window ? flushes + 1 : 1;
    flush_window = window;
    if (flushes <= MOST_FLUSHES_A_WINDOW)
        vp_stream_leave_and_flush(saved_errno);
    else
        vp_stream_leave(saved_errno);
    return time;
}

void vp_trace_oom_code(struct vp_site *site, uint64_t number, uint64_t bytes, uint64_t count)
{
    int saved_errno = vp_stream_enter();
    write_event(&(struct event){VP_RECORD_OOM_CODE, site, {NULL}, 3, {number, bytes, count}});
    vp_stream_leave_and_flush(saved_errno);
}

static bool put_exit(const void *status)
{
    vp_encode(&vp_stream.encoder, (uint64_t) * (const int *)status);
    return vp_encoder_put(&vp_stream.encoder, VP_RECORD_EXIT);
}

void vp_trace_exit(int status)
{
    int saved_errno = vp_stream_enter();
    vp_stream_write(put_exit, &status);
    vp_stream_leave(saved_errno);
}

VP_RARE void vp_trace_stall(struct vp_site *site, int64_t ns)
{
    record(&(struct event){VP_RECORD_STALL, site, {NULL}, 1, {(uint64_t)ns}});
}

void vp_trace_pageable(struct vp_site *site, int64_t ns, uint64_t bytes)
{
    record(&(struct event){VP_RECORD_PAGEABLE, site, {NULL}, 2, {(uint64_t)ns, bytes}});
}

void vp_trace_span(const struct vp_traced_span *span)
{
    uint64_t start = vp_excess((uint64_t)span->start, (uint64_t)vp_stream.origin);
    record(&(struct event){VP_RECORD_SPAN, .count = 6,
                           .numbers = {(uint64_t)span->device, (uint64_t)span->what, start,
                                       (uint64_t)span->duration, span->bytes, span->stream}});
}

void vp_trace_mark(const char *name)
{
    record(&(struct event){VP_RECORD_MARK, .texts = {name}});
}
