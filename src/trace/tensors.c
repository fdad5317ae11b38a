/* Where the events of tensors go. A training step makes thousands, so a week's cannot all be kept.
 *
 * In the first segment they go into the stream with all other records, and that segment is kept.
 * After it they go to the sink's ring of chapters, each of which opens with a state of every
 * device. The stream then gets only the sites' definitions and glimpses: a state with the sites'
 * levels in each snapshot, at marks, at errors, and now and then. */
#include "trace/tensors.h"

#include "base/clock.h"
#include "base/message.h"
#include "base/quantity.h"
#include "trace/stream.h"
#include "trace/tensor_state.h"

#define GLIMPSE_EVERY (30 * VP_SECOND)
#define RETRY_CHAPTER_AFTER VP_SECOND
/* Glimpses may take this much at once, and then so much a second. Those at errors may take as much
 * again, so that marks cannot use up their room. */
#define GLIMPSE_BURST (8 * VP_MIB)
#define GLIMPSE_RATE (16 * VP_KIB)
/* A state of a million small tensors takes few bytes but much time, so they are paid for too: a
 * glimpse's in bytes, and a chapter's in the events that must pass before the next, unless it is
 * time to retry. */
#define TENSORS_FOR_A_BYTE 4
#define TENSORS_FOR_AN_EVENT 256

struct event {
    int device;
    enum vp_tensor_action action;
    struct vp_site *site;
    uint64_t address, bytes;
    bool is_expandable;
};

/* Under the stream's lock. Only a device's own calls add and remove its tensors, so they may search
 * for one before they take it. */
static struct vp_tensor_books books[VP_TRACE_DEVICES];
static struct {
    uint64_t devices, given_up; /* a bit each */
    struct vp_progress progress;
    bool uses_chapters, has_chapter;
    int64_t last_written; /* of the latest event or opening state */
    int64_t retry_chapter_at, glimpse_at;
    uint64_t glimpse_bytes, events_owed;
} tensors;

#define VP_EACH_BIT(device, set)                                                                   \
    for (uint64_t left = (set), device; left && ((device) = __builtin_ctzll(left), true);          \
         left &= left - 1)

static struct vp_state_order order_for(uint64_t device, enum vp_tensor_state_kind kind,
                                       bool is_recent)
{
    static uint64_t uncounted;
    const struct vp_sink *sink = &vp_stream.encoder.sink;
    uint64_t room = is_recent ? vp_sink_chapter_room(sink) / 4 : sink->room / 16;
    vp_tensor_books_advance(&books[device], vp_stream.now);
    if (tensors.given_up >> device & 1)
        kind = VP_STATE_GIVEN_UP;
    if (kind == VP_STATE_OPENING)
        tensors.last_written = vp_stream.now;
    return (struct vp_state_order){(int)device,
                                   &books[device],
                                   kind,
                                   is_recent,
                                   room / (uint64_t)__builtin_popcountll(tensors.devices),
                                   kind == VP_STATE_OPENING ? &uncounted : &tensors.glimpse_bytes};
}

static bool put_state(uint64_t device, enum vp_tensor_state_kind kind, bool is_recent)
{
    struct vp_state_order order = order_for(device, kind, is_recent);
    return vp_tensor_state_put(&order);
}

bool vp_tensors_put_state(void)
{
    const struct vp_sink *sink = &vp_stream.encoder.sink;
    tensors.uses_chapters |= sink->file.segment > 1 && vp_sink_chapter_room(sink);
    VP_EACH_BIT (device, tensors.devices) {
        /* Chapters may name any site. Bytes matter more than frames, if there is no room for both.
         */
        for (struct vp_site_tensors *own = books[device].sites; own; own = own->next) {
            if (!vp_encoder_define(&vp_stream.encoder, own->site, sink->used < sink->room / 2))
                return false;
        }
        if (!put_state(device, tensors.uses_chapters ? VP_STATE_GLIMPSE : VP_STATE_OPENING, false))
            return false;
    }
    return true;
}

static void write_state(uint64_t device, enum vp_tensor_state_kind kind)
{
    struct vp_state_order order = order_for(device, kind, false);
    vp_stream_write(vp_tensor_state_put, &order);
}

static void glimpse(uint64_t devices, enum vp_tensor_state_kind kind)
{
    uint64_t earned = (uint64_t)(vp_stream.now / VP_SECOND) * GLIMPSE_RATE;
    uint64_t allowance = earned + GLIMPSE_BURST * (kind == VP_STATE_AT_ERROR ? 2 : 1);
    tensors.glimpse_bytes = vp_max(tensors.glimpse_bytes, earned); /* nothing is saved up */
    tensors.glimpse_at = vp_stream.now + GLIMPSE_EVERY;
    if (!tensors.uses_chapters || tensors.glimpse_bytes >= allowance)
        return;
    VP_EACH_BIT (device, devices) {
        write_state(device, kind);
        tensors.glimpse_bytes += vp_tensor_books_count(&books[device]) / TENSORS_FOR_A_BYTE;
    }
}

void vp_tensors_finish(void)
{
    VP_EACH_BIT (device, tensors.uses_chapters ? tensors.devices : 0)
        write_state(device, VP_STATE_GLIMPSE);
}

static bool put_event(const struct event *event, bool is_recent)
{
    struct vp_encoder *encoder = &vp_stream.encoder;
    uint32_t site = event->site ? vp_tensor_site_id(event->site, is_recent) : 0;
    if (event->site && !site && !is_recent)
        return false;
    vp_encode(encoder, (uint64_t)(vp_stream.now - tensors.last_written));
    vp_encode(encoder,
              (uint64_t)event->device << 5 | (uint64_t)event->is_expandable << 4 | event->action);
    vp_encode(encoder, site);
    vp_encode(encoder, event->address);
    vp_encode(encoder, event->bytes);
    tensors.last_written = vp_stream.now;
    return vp_tensor_record_put(VP_RECORD_TENSOR, is_recent);
}

/* The segment may end under the event, and the next one is then left to the chapters. */
static bool put_in_stream(const void *what)
{
    const struct event *event = what;
    if (!tensors.uses_chapters)
        return put_event(event, false);
    return !event->site || vp_tensor_site_id(event->site, false);
}

VP_RARE static void begin_chapter(void)
{
    vp_sink_begin_chapter(&vp_stream.encoder.sink);
    tensors.has_chapter = true;
    tensors.events_owed = 0;
    VP_EACH_BIT (device, tensors.devices) {
        tensors.has_chapter = tensors.has_chapter && put_state(device, VP_STATE_OPENING, true);
        tensors.events_owed += vp_tensor_books_count(&books[device]) / TENSORS_FOR_AN_EVENT;
    }
    if (!tensors.has_chapter)
        tensors.events_owed = UINT64_MAX;
    tensors.retry_chapter_at = vp_stream.now + RETRY_CHAPTER_AFTER;
}

static void put_in_chapter(const struct event *event)
{
    tensors.events_owed -= tensors.events_owed > 0;
    if (tensors.has_chapter && put_event(event, true))
        return;
    tensors.has_chapter = false;
    if (!tensors.events_owed || vp_stream.now >= tensors.retry_chapter_at)
        begin_chapter();
    tensors.has_chapter = tensors.has_chapter && put_event(event, true);
}

VP_RARE static void add_device(int device)
{
    tensors.devices |= UINT64_C(1) << device;
    books[device].progress = tensors.progress;
    vp_stream.encoder.sink.keeps_first = true;
    tensors.has_chapter = false;
    tensors.events_owed = 0;
    write_state((uint64_t)device, tensors.uses_chapters ? VP_STATE_GLIMPSE : VP_STATE_OPENING);
}

/* Call it before the books change: a state that it brings about must not hold the event too. */
static void write_event(const struct event *event)
{
    struct vp_tensor_books *own = &books[event->device];
    if (!(tensors.devices >> event->device & 1))
        add_device(event->device);
    vp_tensor_books_advance(own, vp_stream.now);
    if (tensors.uses_chapters && vp_stream.now >= tensors.glimpse_at)
        glimpse(tensors.devices, VP_STATE_GLIMPSE);
    vp_stream_write(put_in_stream, event);
    if (tensors.uses_chapters)
        put_in_chapter(event);
    own->sequence++;
}

static void give_up(int device)
{
    tensors.devices |= UINT64_C(1) << device;
    tensors.given_up |= UINT64_C(1) << device;
    write_state((uint64_t)device, VP_STATE_GIVEN_UP);
}

VP_RARE static void give_up_for_no_memory(int device)
{
    vp_warn_no_memory();
    if (!(tensors.given_up >> device & 1))
        give_up(device);
}

void vp_trace_give_up_tensors(int device)
{
    int saved_errno = vp_stream_enter();
    give_up(device);
    vp_stream_leave(saved_errno);
}

void vp_trace_tensor_alloc(struct vp_site *site, uint64_t address, uint64_t bytes)
{
    int device = site->device;
    vp_tensor_books_expect(&books[device], address);
    int saved_errno = vp_stream_enter();
    write_event(&(struct event){device, VP_TENSOR_ALLOC, site, address, bytes, false});
    if (!vp_tensor_books_add(&books[device], site, address, bytes, vp_stream.now))
        give_up_for_no_memory(device);
    vp_stream_leave(saved_errno);
}

void vp_trace_tensor_free(int device, uint64_t address)
{
    struct vp_booked_range *tensor = vp_tensor_books_find(&books[device], address);
    if (!tensor)
        return;
    /* Its site and the next slot load while the clock is read. */
    __builtin_prefetch(tensor->site, 1);
    __builtin_prefetch(tensor + 1);
    int saved_errno = vp_stream_enter();
    write_event(
        &(struct event){device, VP_TENSOR_FREE, tensor->site, address, tensor->bytes, false});
    if (!vp_tensor_books_remove(&books[device], tensor))
        give_up_for_no_memory(device);
    vp_stream_leave(saved_errno);
}

void vp_trace_tensor_error(struct vp_site *site, uint64_t requested_bytes)
{
    int saved_errno = vp_stream_enter();
    write_event(&(struct event){site->device, VP_TENSOR_ERROR, site, .bytes = requested_bytes});
    glimpse(UINT64_C(1) << site->device, VP_STATE_AT_ERROR);
    vp_stream_leave(saved_errno);
}

void vp_trace_segment(int device, uint64_t address, uint64_t bytes, bool is_expandable,
                      bool is_added)
{
    int saved_errno = vp_stream_enter();
    write_event(&(struct event){device, is_added ? VP_TENSOR_SEGMENT_ALLOC : VP_TENSOR_SEGMENT_FREE,
                                NULL, address, bytes, is_expandable});
    vp_tensor_books_remove_segment(&books[device], address);
    if (is_added && !vp_tensor_books_add_segment(&books[device], address, bytes, is_expandable))
        give_up_for_no_memory(device);
    vp_stream_leave(saved_errno);
}

void vp_trace_reserved(int device, uint64_t bytes)
{
    int saved_errno = vp_stream_enter();
    write_event(&(struct event){device, VP_TENSOR_RESERVED, .bytes = bytes});
    books[device].reserved_bytes = bytes;
    books[device].peak_reserved_bytes = vp_max(books[device].peak_reserved_bytes, bytes);
    vp_stream_leave(saved_errno);
}

void vp_trace_training(enum vp_tensor_action action)
{
    int saved_errno = vp_stream_enter();
    if (action != (tensors.progress.in_pass ? VP_TENSOR_PASS_BEGIN : VP_TENSOR_PASS_END)) {
        VP_EACH_BIT (device, tensors.devices) {
            write_event(&(struct event){(int)device, .action = action});
            vp_progress_apply(&books[device].progress, action);
        }
        vp_progress_apply(&tensors.progress, action);
    }
    vp_stream_leave(saved_errno);
}

void vp_trace_glimpse_tensors(void)
{
    int saved_errno = vp_stream_enter();
    glimpse(tensors.devices, VP_STATE_GLIMPSE);
    vp_stream_leave(saved_errno);
}
