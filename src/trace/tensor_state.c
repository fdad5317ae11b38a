#include "trace/tensor_state.h"

#include "trace/stream.h"

#define ENTRY_BYTES 24       /* what one usually takes, at most */
#define MOST_ENTRY_BYTES 128 /* what one can take */
#define SIZE_CLASSES 65

static void encode(uint64_t number)
{
    vp_encode(&vp_stream.encoder, number);
}

static void encode_progress(const struct vp_progress *progress)
{
    encode(progress->passes << 3 | (uint64_t)progress->has_stepped << 2 |
           (uint64_t)progress->in_step << 1 | progress->in_pass);
    encode(progress->steps);
}

bool vp_tensor_record_put(enum vp_record_type type, bool is_recent)
{
    struct vp_encoder *encoder = &vp_stream.encoder;
    if (!is_recent)
        return vp_encoder_put(encoder, type);
    size_t length = encoder->length;
    encoder->length = 0;
    return vp_sink_put_recent(&encoder->sink, type, encoder->body, length);
}

uint32_t vp_tensor_site_id(struct vp_site *site, bool is_recent)
{
    return is_recent ? (uint32_t)site->note : vp_encoder_define(&vp_stream.encoder, site, true);
}

static bool put(const struct vp_state_order *order, enum vp_record_type type)
{
    *order->written += vp_stream.encoder.length + VP_WORD;
    return vp_tensor_record_put(type, order->is_recent);
}

/* Entries share a record until it is full. Each snapshot has defined all their sites. */
static bool add_entry(const struct vp_state_order *order, unsigned flags, uint64_t address,
                      struct vp_held held, const struct vp_booked_range *range)
{
    encode(flags);
    encode(address);
    encode(held.bytes);
    if (range->site) {
        encode(held.count);
        encode((uint32_t)range->site->note);
        encode_progress(&range->born);
    }
    if (flags == VP_ENTRY_AT_PEAK)
        encode_progress(&((const struct vp_freed_tensor *)range)->died);
    return vp_stream.encoder.length < VP_MOST_BODY_BYTES - MOST_ENTRY_BYTES ||
           put(order, VP_RECORD_TENSOR_ENTRIES);
}

static int size_class(uint64_t bytes)
{
    return bytes ? 64 - __builtin_clzll(bytes) : 0;
}

/* The smallest class of sizes whose tensors can be listed one by one. */
static int least_listed_class(const struct vp_tensor_books *books, uint64_t most_entries)
{
    static uint64_t counts[SIZE_CLASSES];
    memset(counts, 0, sizeof counts);
    VP_EACH_RANGE (tensor, &books->tensors)
        counts[size_class(tensor->bytes)]++;
    for (size_t at = 0; at < books->freed_count; at++)
        counts[size_class(books->freed_since_peak[at].range.bytes)]++;
    int least = SIZE_CLASSES;
    for (uint64_t listed = 0; least && (listed += counts[least - 1]) <= most_entries;)
        least--;
    return least;
}

/* As far as a state tells. Each pass begins, ends, and is followed by the steps that begin and end.
 */
static bool is_earlier(const struct vp_progress *a, const struct vp_progress *b)
{
    if (a->passes != b->passes || a->steps != b->steps)
        return a->passes < b->passes || a->steps < b->steps;
    return a->in_pass != b->in_pass ? a->in_pass : a->in_step && !b->in_step;
}

static bool add_tensor(const struct vp_state_order *order, unsigned flags,
                       const struct vp_booked_range *tensor, int least_listed)
{
    if (size_class(tensor->bytes) >= least_listed)
        return add_entry(order, flags, tensor->address, (struct vp_held){tensor->bytes, 1}, tensor);
    struct vp_tensor_group *group = &tensor->site->tensors->groups[flags - 1];
    group->held.bytes += tensor->bytes;
    if (!group->held.count++ ||
        (flags & VP_ENTRY_LIVE && is_earlier(&tensor->born, &group->first->born)))
        group->first = tensor;
    return true;
}

static bool put_entries(const struct vp_state_order *order)
{
    const struct vp_tensor_books *books = order->books;
    uint64_t most_entries = order->room / ENTRY_BYTES / 2;
    int least_listed = least_listed_class(books, most_entries);
    bool going = true;
    VP_EACH_RANGE (range, &books->tensors) {
        unsigned flags = VP_ENTRY_LIVE | (vp_was_at_peak(books, range) ? VP_ENTRY_AT_PEAK : 0);
        going = going && add_tensor(order, flags, range, least_listed);
    }
    for (size_t at = books->freed_count; going && at--;)
        going =
            add_tensor(order, VP_ENTRY_AT_PEAK, &books->freed_since_peak[at].range, least_listed);
    for (struct vp_site_tensors *own = books->sites; own; own = own->next) {
        for (unsigned at = 0; at < sizeof own->groups / sizeof *own->groups; at++) {
            struct vp_tensor_group *group = &own->groups[at];
            if (going && group->held.count)
                going = add_entry(order, at + 1, 0, group->held, group->first);
            group->held = (struct vp_held){0};
        }
    }
    VP_EACH_RANGE (range, &books->segments) {
        if (!going || books->segments.count > most_entries)
            break;
        unsigned flags = VP_ENTRY_SEGMENT | (range->is_expandable ? VP_ENTRY_EXPANDABLE : 0);
        going = add_entry(order, flags, range->address, (struct vp_held){range->bytes, 1}, range);
    }
    return going && (!vp_stream.encoder.length || put(order, VP_RECORD_TENSOR_ENTRIES));
}

/* Levels matter less than all else, so those past the room are left out. */
static bool put_levels(const struct vp_state_order *order)
{
    const struct vp_tensor_books *books = order->books;
    uint64_t end = *order->written + order->room;
    for (const struct vp_site_tensors *own = books->sites; own && *order->written < end;
         own = own->next) {
        if (!own->levels)
            continue;
        encode((uint32_t)own->site->note);
        struct vp_held last = {0};
        for (size_t at = 0; at < books->window_count; last = own->levels[at++]) {
            encode(vp_zigzag(own->levels[at].bytes - last.bytes));
            encode(vp_zigzag(own->levels[at].count - last.count));
        }
        if (!put(order, VP_RECORD_TENSOR_LEVELS))
            return false;
    }
    return true;
}

bool vp_tensor_state_put(const void *what)
{
    const struct vp_state_order *order = what;
    const struct vp_tensor_books *books = order->books;
    bool is_empty = order->kind == VP_STATE_GIVEN_UP;
    bool has_levels = !is_empty && !order->is_recent && order->kind != VP_STATE_AT_ERROR;
    encode((uint64_t)order->device);
    encode(order->kind);
    encode((uint64_t)vp_stream.now);
    encode(books->sequence);
    encode_progress(&books->progress);
    encode(books->reserved_bytes);
    encode(books->peak_reserved_bytes);
    encode(books->peak_bytes);
    encode(books->reserved_at_peak_bytes);
    encode((uint64_t)books->peak_time);
    encode_progress(&books->peak_progress);
    encode((uint64_t)books->window_ns);
    encode(has_levels ? books->window_count : 0);
    return put(order, VP_RECORD_TENSOR_STATE) && (is_empty || put_entries(order)) &&
           (!has_levels || put_levels(order)) && put(order, VP_RECORD_TENSOR_STATE_END);
}
