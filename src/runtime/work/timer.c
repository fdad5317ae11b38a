#include "runtime/work/timer.h"

#include "runtime/core/guard.h"
#include "runtime/sync/capture.h"
#include "runtime/sync/events.h"

#include <stdlib.h>

#define MOST_SPANS 8192
#define MOST_STALLED_STREAMS 32
#define ANCHOR_LIFE VP_SECOND
#define ANCHOR_TIMEOUT (5 * VP_MS)
#define PROMPT_RECORD (100 * VP_US)
#define ANCHOR_TRIES 3
#define DONE_TIMEOUT (50 * VP_US)
#define DRIFT_DIVISOR 10000 /* the two clocks differ by less than one part in this */

enum span_state {
    SPAN_OPEN,
    SPAN_RECORDED,
    SPAN_DROPPED
};

struct vp_timed_span {
    CUevent start, end;
    CUstream stream;
    const void *queue; /* the same for spans that run one after the other */
    atomic_int state;
    int64_t not_before;  /* the last time at which it had not started */
    int64_t started_at;  /* 0 until it is known */
    int64_t anchored_at; /* the anchor's time, if started_at was found from it and may still move */
    CUresult start_result;
    struct vp_traffic traffic;
    struct vp_timed_span *prev, *next;
};

/* The lists are under the device's lock. The anchor belongs to whoever collects. */
static struct VP_OWN_CACHE_LINE timer {
    struct vp_timed_span *pending, *spare;
    int spans;
    CUevent anchor, next_anchor;
    int64_t anchor_time, next_anchor_time; /* 0 while there is none */
} timers[VP_MOST_CONTEXTS];

static struct timer *timer_of(const struct vp_context *context)
{
    return &timers[context->index];
}

static bool create_event(CUevent *event)
{
    CUevent fresh;
    if (!*event && vp_driver.cuEventCreate(&fresh, CU_EVENT_DEFAULT) == CUDA_SUCCESS)
        *event = fresh;
    return *event;
}

static bool has_events(struct vp_context *context, struct vp_timed_span *span)
{
    struct vp_guard guard;
    if (!span->end && vp_guard_enter(context, &guard)) {
        if (create_event(&span->start))
            create_event(&span->end);
        vp_guard_leave(&guard);
    }
    return span->end;
}

/* An event recorded in a capturing stream would become part of the program's graph. */
static bool record(struct vp_context *context, CUevent event, CUstream stream)
{
    if (!vp_capture_gate_enter(context->device->bit))
        return false;
    CUresult result = vp_note_result(vp_driver.cuEventRecord(event, stream));
    vp_capture_gate_leave(context->device->bit);
    return result == CUDA_SUCCESS;
}

static struct vp_timed_span *take_span(struct vp_context *context)
{
    struct timer *timer = timer_of(context);
    vp_lock(&context->device->lock);
    struct vp_timed_span *span = timer->spare;
    if (span)
        timer->spare = span->next;
    else if (timer->spans < MOST_SPANS && (span = calloc(1, sizeof *span)))
        timer->spans++;
    vp_unlock(&context->device->lock);
    return span;
}

struct vp_timed_span *vp_timer_start(struct vp_context *context, CUstream stream,
                                     const struct vp_traffic *traffic)
{
    static VP_THREAD_LOCAL char this_thread;
    if (vp_captures || vp_exiting || !context->is_ready || !vp_context_get(context))
        return NULL;
    struct vp_timed_span *span = take_span(context);
    bool started = false;
    if (span) {
        span->stream = stream;
        span->queue = stream == CU_STREAM_PER_THREAD ? (void *)&this_thread : stream;
        span->state = SPAN_OPEN;
        span->started_at = 0;
        span->traffic = *traffic;
        started = has_events(context, span);
        span->not_before = vp_clock_now();
        started = started && record(context, span->start, stream);

        /* Listed before the call, so that a long blocking copy shows while it runs. */
        vp_lock(&context->device->lock);
        if (started)
            DL_APPEND(timer_of(context)->pending, span);
        else
            LL_PREPEND(timer_of(context)->spare, span);
        vp_unlock(&context->device->lock);
    }
    if (!started)
        vp_context_put(context);
    return started ? span : NULL;
}

bool vp_timer_stop(struct vp_context *context, struct vp_timed_span *span, enum vp_timed_end end)
{
    struct vp_guard guard;
    bool recorded = end != VP_SPAN_REFUSED && record(context, span->end, span->stream);
    /* The program may now count on an idle stream, so our event must not linger in it. */
    if (recorded && end == VP_SPAN_DONE && vp_guard_enter(context, &guard)) {
        vp_event_poll(span->end, DONE_TIMEOUT);
        vp_guard_leave(&guard);
    }
    span->state = recorded ? SPAN_RECORDED : SPAN_DROPPED;
    vp_context_put(context);
    return recorded;
}

static CUresult elapsed(CUevent from, CUevent to, int64_t *ns)
{
    float ms = 0;
    CUresult result = vp_note_result(vp_driver.cuEventElapsedTime(&ms, from, to));
    *ns = (int64_t)((double)ms * VP_MS + 0.5);
    return result;
}

/* Returns a time before the record, or 0. It is a poor guess if the thread was held up. */
static int64_t record_anchor(CUevent anchor, CUstream stream)
{
    for (int tries = 1;; tries++) {
        int64_t before = vp_clock_now();
        if (vp_driver.cuEventRecord(anchor, stream) != CUDA_SUCCESS)
            return 0;
        if (tries == ANCHOR_TRIES || vp_clock_now() - before < PROMPT_RECORD)
            return before;
    }
}

/* Events give only differences, in single precision. The anchor, a recent event on our own stream,
 * ties them to the host's clock. It completed no sooner than it was recorded, and no sooner than
 * the anchor before it implies, so the later of the two is the better guess. */
static void renew_anchor(struct vp_context *context)
{
    struct timer *timer = timer_of(context);
    if (timer->anchor_time && vp_clock_now() - timer->anchor_time < ANCHOR_LIFE)
        return;
    int64_t timeout = 0;
    if (!timer->next_anchor_time) {
        CUstream stream = context->streams[VP_STREAM_FREE_RUNNING];
        if (!create_event(&timer->next_anchor))
            return;
        timer->next_anchor_time = record_anchor(timer->next_anchor, stream);
        if (!timer->next_anchor_time)
            return;
        timeout = ANCHOR_TIMEOUT;
    }
    if (vp_event_poll(timer->next_anchor, timeout) != CUDA_SUCCESS)
        return;

    int64_t gap, implied = 0;
    if (timer->anchor_time && elapsed(timer->anchor, timer->next_anchor, &gap) == CUDA_SUCCESS)
        implied = timer->anchor_time + gap - gap / DRIFT_DIVISOR;
    CUevent old = timer->anchor;
    timer->anchor = timer->next_anchor;
    timer->anchor_time = implied > timer->next_anchor_time ? implied : timer->next_anchor_time;
    timer->next_anchor = old;
    timer->next_anchor_time = 0;
}

static CUresult find_start(struct timer *timer, struct vp_timed_span *span, int64_t now)
{
    int64_t offset;
    CUresult result = vp_note_result(vp_driver.cuEventQuery(span->start));
    /* Or an early anchor could put it in a window that is closed, and its time would be lost. */
    if (result == CUDA_ERROR_NOT_READY && now > span->not_before)
        span->not_before = now;
    if (result != CUDA_SUCCESS)
        return result;
    span->started_at = span->not_before;
    if (timer->anchor_time && elapsed(timer->anchor, span->start, &offset) == CUDA_SUCCESS) {
        /* Each such bound can only improve the anchor. */
        if (timer->anchor_time + offset < span->not_before)
            timer->anchor_time = span->not_before - offset;
        span->started_at = timer->anchor_time + offset;
        span->anchored_at = timer->anchor_time;
    }
    return CUDA_SUCCESS;
}

static bool contains(const void *const *queues, int count, const void *queue)
{
    while (count && queues[count - 1] != queue)
        count--;
    return count;
}

/* All are placed by the anchor as the last of them leaves it, so that overlaps are kept. */
static void find_starts(struct timer *timer, struct vp_timed_span *spans, int64_t until,
                        enum vp_occasion occasion)
{
    const void *stalled[MOST_STALLED_STREAMS];
    int stalled_count = 0;
    struct vp_timed_span *span;
    DL_FOREACH (spans, span) {
        span->anchored_at = 0;
        span->start_result = span->started_at ? CUDA_SUCCESS : CUDA_ERROR_NOT_READY;
        if (span->started_at || span->state == SPAN_DROPPED ||
            contains(stalled, stalled_count, span->queue))
            continue;
        if (span->state != SPAN_OPEN || occasion != VP_AT_TICK)
            span->start_result = find_start(timer, span, until);
        if (span->start_result == CUDA_ERROR_NOT_READY && stalled_count < MOST_STALLED_STREAMS)
            stalled[stalled_count++] = span->queue;
    }
    DL_FOREACH (spans, span) {
        if (span->anchored_at)
            span->started_at += timer->anchor_time - span->anchored_at;
    }
}

static void trace(const struct vp_device *device, const struct vp_timed_span *span,
                  int64_t duration)
{
    int what = 0;
    while (what < VP_SPAN_OF_WORK && !span->traffic.count[what])
        what++;
    vp_trace_span(&(struct vp_traced_span){device->facts.ordinal, what, span->started_at, duration,
                                           vp_traffic_bytes(&span->traffic),
                                           (uintptr_t)span->queue});
}

/* Returns whether the span is finished with. */
static bool book(struct vp_context *context, struct vp_timed_span *span, int64_t until,
                 enum vp_occasion occasion)
{
    struct vp_device *device = context->device;
    int state = span->state;
    /* A call that has not returned may yet be refused. */
    if (state == SPAN_DROPPED || (state == SPAN_OPEN && occasion == VP_AT_TICK))
        return state == SPAN_DROPPED;
    int64_t duration = 0;
    CUresult result = span->start_result;
    if (result == CUDA_SUCCESS)
        result =
            state == SPAN_OPEN ? CUDA_ERROR_NOT_READY : elapsed(span->start, span->end, &duration);
    if (result != CUDA_SUCCESS && result != CUDA_ERROR_NOT_READY) {
        device->untimed += state == SPAN_RECORDED;
        return state == SPAN_RECORDED;
    }
    if (!span->started_at)
        return false;

    int64_t end = span->started_at + duration;
    /* At the last, work that ended since `until` must count too. */
    bool ended = result == CUDA_SUCCESS && (end <= until || occasion == VP_AT_LAST);
    vp_lock(&device->lock);
    vp_meter_busy(&device->meter, span->started_at, ended && end < until ? end : until);
    if (ended)
        vp_meter_moved(&device->meter, &span->traffic, span->started_at, end);
    vp_unlock(&device->lock);
    if (ended && vp_tracing)
        trace(device, span, duration);
    return ended;
}

static void book_pending(struct vp_context *context, int64_t until, enum vp_occasion occasion)
{
    struct timer *timer = timer_of(context);
    struct vp_timed_span *finished = NULL, *span, *next;
    vp_lock(&context->device->lock);
    struct vp_timed_span *waiting = timer->pending;
    timer->pending = NULL;
    vp_unlock(&context->device->lock);
    if (!waiting)
        return;

    renew_anchor(context);
    find_starts(timer, waiting, until, occasion);
    DL_FOREACH_SAFE (waiting, span, next) {
        if (book(context, span, until, occasion)) {
            DL_DELETE(waiting, span);
            DL_APPEND(finished, span);
        }
    }

    vp_lock(&context->device->lock);
    DL_CONCAT(waiting, timer->pending);
    timer->pending = waiting;
    if (finished) {
        finished->prev->next = timer->spare;
        timer->spare = finished;
    }
    vp_unlock(&context->device->lock);
}

/* One thread collects at a time: the sampler as a user of the context, or the one that closed it.
 */
static void collect(struct vp_context *context, int64_t until, enum vp_occasion occasion)
{
    struct vp_guard guard;
    vp_lock(&context->device->lock);
    bool has_work = timer_of(context)->pending;
    vp_unlock(&context->device->lock);
    if (has_work && vp_guard_enter(context, &guard)) {
        book_pending(context, until, occasion);
        vp_guard_leave(&guard);
    }
}

void vp_timer_collect(int64_t until, enum vp_occasion occasion)
{
    VP_EACH_DEVICE (device, VP_ALL_DEVICES) {
        VP_EACH_CONTEXT (context, device) {
            if (vp_context_get(context)) {
                collect(context, until, occasion);
                vp_context_put(context);
            }
        }
    }
}

void vp_timer_close_context(struct vp_context *context)
{
    if (context->alive && !vp_exiting)
        collect(context, vp_clock_now(), VP_AT_LAST);
}

void vp_timer_end_context(struct vp_context *context)
{
    struct timer *timer = timer_of(context);
    struct vp_timed_span *span, *next;
    vp_lock(&context->device->lock);
    LL_FOREACH_SAFE (timer->pending, span, next) {
        context->device->untimed += span->state == SPAN_RECORDED;
        free(span);
    }
    LL_FOREACH_SAFE (timer->spare, span, next)
        free(span);
    *timer = (struct timer){0};
    vp_unlock(&context->device->lock);
}
