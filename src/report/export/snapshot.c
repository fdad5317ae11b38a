/* The viewer starts from the segments at the end and undoes the trace, and it fails on a block that
 * lies in no segment. So the events are played here, and the two are made to agree. */
#include "report/export/snapshot.h"

#include "analyze/workload/segments.h"
#include "analyze/workload/tensors.h"
#include "base/quantity.h"
#include "report/export/frame_parts.h"
#include "report/export/pickler.h"

#include <math.h>
#include <stdlib.h>
#include <sys/param.h>
#include <uthash.h>

#define MICROSECONDS 1e6
#define LATEST_S 1e12
#define SMALL_SEGMENT_BYTES (2 * (int64_t)VP_MIB)

/* Above any real address, and still exact as a JavaScript number. */
#define FIRST_MADE_UP_ADDRESS (UINT64_C(1) << 52)

struct tensor {
    uint64_t address;
    int64_t bytes;
    const struct vp_stack *stack;
    bool has_own_segment; /* as under cudaMallocAsync, where the trace has none */
    UT_hash_handle hh;
};

struct cache {
    const struct vp_workload *workload;
    struct vp_pickler *pickler;
    double start_s, now_s;
    bool is_writing; /* else the events only lead up to the first that is written */
    struct vp_segment_set segments;
    struct tensor *tensors;
};

static void put_integer(struct vp_pickler *pickler, const char *key, int64_t value)
{
    vp_pickler_word(pickler, key);
    vp_pickler_integer(pickler, value);
}

static void put_word(struct vp_pickler *pickler, const char *key, const char *word)
{
    vp_pickler_word(pickler, key);
    vp_pickler_word(pickler, word);
}

static void write_frame(struct vp_pickler *pickler, const char *frame)
{
    if (vp_pickler_recall(pickler, frame))
        return;
    struct vp_frame_parts parts;
    vp_frame_take_apart(frame, &parts);
    vp_pickler_begin_dict(pickler);
    vp_pickler_word(pickler, "filename");
    vp_pickler_text(pickler, *parts.file ? parts.file : "??");
    put_integer(pickler, "line", parts.line);
    vp_pickler_word(pickler, "name");
    vp_pickler_text(pickler, parts.function);
    vp_pickler_end_dict(pickler);
    vp_pickler_remember(pickler, frame);
}

static void put_frames(struct vp_pickler *pickler, const struct vp_stack *stack)
{
    vp_pickler_word(pickler, "frames");
    if (vp_pickler_recall(pickler, stack))
        return;
    vp_pickler_list(pickler);
    for (size_t at = 0; at < stack->count; at++) {
        write_frame(pickler, stack->frames[at]);
        vp_pickler_append(pickler);
    }
    vp_pickler_remember(pickler, stack);
}

static void write_event(struct cache *cache, const char *action, const char *key, int64_t value,
                        int64_t bytes, const struct vp_stack *stack)
{
    struct vp_pickler *pickler = cache->pickler;
    if (!cache->is_writing)
        return;
    vp_pickler_begin_dict(pickler);
    put_word(pickler, "action", action);
    put_integer(pickler, key, value);
    put_integer(pickler, "size", bytes);
    put_integer(pickler, "stream", 0);
    if (!isnan(cache->now_s))
        put_integer(pickler, "time_us",
                    llround(fmin(cache->start_s + cache->now_s, LATEST_S) * MICROSECONDS));
    put_frames(pickler, stack);
    vp_pickler_end_dict(pickler);
    vp_pickler_append(pickler);
}

static void write_tensor(struct cache *cache, const char *action, const struct tensor *tensor)
{
    write_event(cache, action, "addr", (int64_t)tensor->address, tensor->bytes, tensor->stack);
}

static void write_segment_event(struct cache *cache, struct vp_older_segment segment, bool grows,
                                const struct vp_stack *stack)
{
    static const char *const actions[2][2] = {{"segment_free", "segment_alloc"},
                                              {"segment_unmap", "segment_map"}};
    write_event(cache, actions[segment.is_expandable][grows], "addr", (int64_t)segment.address,
                segment.bytes, stack);
}

static void add_segment(struct cache *cache, struct vp_older_segment segment,
                        const struct vp_stack *stack)
{
    vp_segment_set_add(&cache->segments, segment);
    write_segment_event(cache, segment, true, stack);
}

static void remove_segment(struct cache *cache, struct vp_older_segment segment)
{
    if (!vp_segment_set_find(&cache->segments, segment.address, segment.bytes))
        return;
    vp_segment_set_remove(&cache->segments, segment.address, segment.bytes);
    write_segment_event(cache, segment, false, &vp_no_stack);
}

static struct vp_older_segment extent_of(const struct tensor *tensor)
{
    return (struct vp_older_segment){tensor->address, MAX(tensor->bytes, 1), false};
}

static void give_segment(struct cache *cache, struct tensor *tensor)
{
    if (vp_segment_set_find(&cache->segments, tensor->address, tensor->bytes))
        return;
    tensor->has_own_segment = true;
    add_segment(cache, extent_of(tensor), tensor->stack);
}

static void allocate(struct cache *cache, uint64_t address, int64_t bytes,
                     const struct vp_stack *stack)
{
    struct tensor *tensor = vp_model_allocate(sizeof *tensor);
    *tensor = (struct tensor){address, bytes, .stack = stack};
    HASH_ADD(hh, cache->tensors, address, sizeof address, tensor);
    give_segment(cache, tensor);
    write_tensor(cache, "alloc", tensor);
}

static void release(struct cache *cache, uint64_t address)
{
    struct tensor *tensor;
    HASH_FIND(hh, cache->tensors, &address, sizeof address, tensor);
    if (!tensor)
        return;
    write_tensor(cache, "free_requested", tensor);
    write_tensor(cache, "free_completed", tensor);
    if (tensor->has_own_segment)
        remove_segment(cache, extent_of(tensor));
    HASH_DEL(cache->tensors, tensor);
    free(tensor);
}

/* The viewer needs a figure. Where the driver's was not recorded, this is the most that it can be.
 */
static int64_t free_bytes_at(const struct cache *cache, const struct vp_tensor_event *error)
{
    const struct vp_workload *workload = cache->workload;
    for (int at = 0; at < vp_workload_listed_refusals(workload); at++) {
        const struct vp_refusal *refusal = &workload->refusals[at];
        if (refusal->bytes == error->bytes && refusal->free_bytes != VP_UNKNOWN &&
            !(refusal->time_s < error->time_s))
            return refusal->free_bytes;
    }
    return MAX(workload->total_bytes - cache->segments.bytes, 0);
}

static void take_event(struct cache *cache, const struct vp_tensor_event *event)
{
    struct vp_older_segment segment = {event->address, event->bytes, event->is_expandable};
    cache->now_s = event->time_s;
    if (event->action == VP_TENSOR_ALLOC)
        allocate(cache, event->address, event->bytes, event->stack);
    else if (event->action == VP_TENSOR_FREE)
        release(cache, event->address);
    else if (event->action == VP_TENSOR_SEGMENT_ALLOC)
        add_segment(cache, segment, event->stack);
    else if (event->action == VP_TENSOR_SEGMENT_FREE)
        remove_segment(cache, segment);
    else if (event->action == VP_TENSOR_ERROR)
        write_event(cache, "oom", "device_free", free_bytes_at(cache, event), event->bytes,
                    event->stack);
}

static void take_state(struct cache *cache, const struct vp_tensor_state *state)
{
    uint64_t made_up_address = FIRST_MADE_UP_ADDRESS;
    cache->now_s = state->time_s;
    for (size_t at = 0; at < state->segment_count; at++)
        add_segment(cache, state->segments[at], &vp_no_stack);
    for (size_t at = 0; at < state->tensor_count; at++) {
        const struct vp_older_tensor *tensor = &state->tensors[at];
        if (tensor->address) {
            allocate(cache, tensor->address, tensor->bytes, tensor->stack);
        } else if (tensor->bytes) {
            allocate(cache, made_up_address, tensor->bytes, tensor->stack);
            made_up_address += (uint64_t)tensor->bytes;
        }
    }
}

/* What is older than the first event is written as if it were made then, since every version of
 * the viewer draws that, with its stack. */
static void write_trace(struct cache *cache)
{
    const struct vp_stretch *stretch = cache->workload->tensors;
    size_t at = 0;
    take_state(cache, &stretch->state);
    while (stretch->event_count - at > VP_MOST_SNAPSHOT_EVENTS)
        take_event(cache, &stretch->events[at++]);
    cache->is_writing = true;
    for (size_t older = 0; older < cache->segments.count; older++)
        write_segment_event(cache, cache->segments.of[older], true, &vp_no_stack);
    for (const struct tensor *tensor = cache->tensors; tensor; tensor = tensor->hh.next)
        write_tensor(cache, "alloc", tensor);
    while (at < stretch->event_count)
        take_event(cache, &stretch->events[at++]);
    for (struct tensor *tensor = cache->tensors; tensor; tensor = tensor->hh.next)
        give_segment(cache, tensor);
}

static void write_block(struct vp_pickler *pickler, uint64_t address, uint64_t end,
                        const struct tensor *tensor)
{
    if (end <= address)
        return;
    vp_pickler_begin_dict(pickler);
    put_integer(pickler, "address", (int64_t)address);
    put_integer(pickler, "size", (int64_t)(end - address));
    put_integer(pickler, "requested_size", tensor ? (int64_t)(end - address) : 0);
    put_word(pickler, "state", tensor ? "active_allocated" : "inactive");
    put_frames(pickler, tensor ? tensor->stack : &vp_no_stack);
    vp_pickler_end_dict(pickler);
    vp_pickler_append(pickler);
}

/* The blocks tile the segment. Moves `next` past its tensors, and returns their bytes. */
static int64_t write_blocks(struct vp_pickler *pickler, const struct vp_older_segment *segment,
                            const struct tensor **next)
{
    uint64_t address = segment->address, end = address + (uint64_t)segment->bytes;
    int64_t used_bytes = 0;
    vp_pickler_list(pickler);
    for (; *next && (*next)->address < end; *next = (*next)->hh.next) {
        const struct tensor *tensor = *next;
        if (tensor->address < address)
            continue;
        write_block(pickler, address, tensor->address, NULL);
        address = vp_min(tensor->address + (uint64_t)tensor->bytes, end);
        write_block(pickler, tensor->address, address, tensor);
        used_bytes += (int64_t)(address - tensor->address);
    }
    write_block(pickler, address, end, NULL);
    return used_bytes;
}

static int by_address(const struct tensor *a, const struct tensor *b)
{
    return (a->address > b->address) - (a->address < b->address);
}

static void write_segments(struct cache *cache)
{
    struct vp_pickler *pickler = cache->pickler;
    HASH_SORT(cache->tensors, by_address);
    const struct tensor *next = cache->tensors;
    for (size_t at = 0; at < cache->segments.count; at++) {
        const struct vp_older_segment *segment = &cache->segments.of[at];
        vp_pickler_begin_dict(pickler);
        put_integer(pickler, "device", cache->workload->device);
        put_integer(pickler, "address", (int64_t)segment->address);
        put_integer(pickler, "total_size", segment->bytes);
        put_integer(pickler, "stream", 0);
        put_word(pickler, "segment_type", segment->bytes > SMALL_SEGMENT_BYTES ? "large" : "small");
        vp_pickler_word(pickler, "segment_pool_id");
        vp_pickler_pair(pickler, 0, 0);
        vp_pickler_word(pickler, "is_expandable");
        vp_pickler_boolean(pickler, segment->is_expandable);
        put_frames(pickler, &vp_no_stack);
        vp_pickler_word(pickler, "blocks");
        int64_t used_bytes = write_blocks(pickler, segment, &next);
        put_integer(pickler, "allocated_size", used_bytes);
        put_integer(pickler, "active_size", used_bytes);
        put_integer(pickler, "requested_size", used_bytes);
        vp_pickler_end_dict(pickler);
        vp_pickler_append(pickler);
    }
}

static void free_cache(struct cache *cache)
{
    struct tensor *tensor = cache->tensors;
    HASH_CLEAR(hh, cache->tensors);
    for (struct tensor *next; tensor; tensor = next) {
        next = tensor->hh.next;
        free(tensor);
    }
    vp_segment_set_free(&cache->segments);
}

void vp_snapshot_write(const struct vp_workload *list, double start_s, FILE *out)
{
    struct vp_pickler pickler = vp_pickler_open(out);
    struct cache caches[VP_TRACE_DEVICES] = {0};
    int count = 0;
    for (const struct vp_workload *workload = list; workload; workload = workload->next) {
        if (!workload->tensors)
            continue;
        caches[workload->device] = (struct cache){workload, &pickler, .start_s = start_s};
        count = workload->device + 1;
    }
    vp_pickler_begin_dict(&pickler);
    vp_pickler_word(&pickler, "device_traces");
    vp_pickler_list(&pickler);
    for (int at = 0; at < count; at++) {
        vp_pickler_list(&pickler);
        if (caches[at].workload)
            write_trace(&caches[at]);
        vp_pickler_append(&pickler);
    }
    vp_pickler_word(&pickler, "segments");
    vp_pickler_list(&pickler);
    for (int at = 0; at < count; at++) {
        write_segments(&caches[at]);
        free_cache(&caches[at]);
    }
    vp_pickler_end_dict(&pickler);
    vp_pickler_close(&pickler);
}
