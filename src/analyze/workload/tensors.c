#include "analyze/workload/tensors.h"

#include "analyze/workload/live.h"

#include <stdlib.h>
#include <uthash.h>

/* By address, the last tensor there. By stack, the lump of older tensors that have no address. */
struct vp_stretch_entry {
    uint64_t key;
    int64_t bytes;
    const struct vp_stack *stack;
    bool is_live;
    size_t lump; /* its place in the state */
    UT_hash_handle hh;
};

static struct vp_stretch_entry *find(struct vp_stretch_entry *table, uint64_t key)
{
    struct vp_stretch_entry *entry;
    HASH_FIND(hh, table, &key, sizeof key, entry);
    return entry;
}

static struct vp_stretch_entry *find_or_add(struct vp_stretch_entry **table, uint64_t key)
{
    struct vp_stretch_entry *entry = find(*table, key);
    if (!entry) {
        entry = vp_model_allocate(sizeof *entry);
        entry->key = key;
        HASH_ADD(hh, *table, key, sizeof key, entry);
    }
    return entry;
}

static void clear(struct vp_stretch_entry **table)
{
    struct vp_stretch_entry *entry = *table;
    HASH_CLEAR(hh, *table);
    for (struct vp_stretch_entry *next; entry; entry = next) {
        next = entry->hh.next;
        free(entry);
    }
}

static void occupy(struct vp_stretch *stretch, uint64_t address, int64_t bytes,
                   const struct vp_stack *stack)
{
    struct vp_stretch_entry *entry = find_or_add(&stretch->addresses, address);
    entry->bytes = bytes;
    entry->stack = stack;
    entry->is_live = true;
}

static void add_older(struct vp_stretch *stretch, struct vp_older_tensor tensor)
{
    struct vp_tensor_state *state = &stretch->state;
    if (tensor.address)
        occupy(stretch, tensor.address, tensor.bytes, tensor.stack);
    else
        find_or_add(&stretch->lumps, (uintptr_t)tensor.stack)->lump = state->tensor_count;
    state->tensors = vp_with_room(state->tensors, state->tensor_count, sizeof tensor);
    state->tensors[state->tensor_count++] = tensor;
}

static void discover(struct vp_stretch *stretch, const struct vp_tensor_event *event)
{
    add_older(stretch, (struct vp_older_tensor){event->address, event->bytes, 1, event->stack,
                                                .is_live = true});
}

static struct vp_older_tensor *lump_of(const struct vp_stretch *stretch,
                                       const struct vp_stack *stack)
{
    const struct vp_stretch_entry *entry = find(stretch->lumps, (uintptr_t)stack);
    return entry ? &stretch->state.tensors[entry->lump] : NULL;
}

/* A state may have several lumps of one stack, and a free does not say which it is from. */
static bool join_lump(struct vp_stretch *stretch, const struct vp_older_tensor *tensor)
{
    struct vp_older_tensor *lump = tensor->address ? NULL : lump_of(stretch, tensor->stack);
    if (lump) {
        lump->bytes = vp_sum(lump->bytes, tensor->bytes);
        lump->count = vp_sum(lump->count, tensor->count);
    }
    return lump;
}

static void take_from_lump(struct vp_stretch *stretch, const struct vp_tensor_event *event)
{
    struct vp_older_tensor *lump = lump_of(stretch, event->stack);
    if (lump && lump->bytes >= event->bytes) {
        lump->bytes -= event->bytes;
        lump->count--;
    }
}

struct vp_stretch *vp_stretch_open(const struct vp_tensor_state *state)
{
    struct vp_stretch *stretch = vp_model_allocate(sizeof *stretch);
    struct vp_tensor_state *copy = &stretch->state;
    *copy = *state;
    copy->tensors = NULL;
    copy->tensor_count = 0;
    copy->segments = vp_model_allocate((state->segment_count + 1) * sizeof *state->segments);
    for (size_t at = 0; at < state->segment_count; at++)
        copy->segments[at] = state->segments[at];
    for (size_t at = 0; at < state->tensor_count; at++) {
        if (state->tensors[at].is_live && !join_lump(stretch, &state->tensors[at]))
            add_older(stretch, state->tensors[at]);
    }
    return stretch;
}

static void append(struct vp_stretch *stretch, struct vp_tensor_event event)
{
    stretch->events = vp_with_room(stretch->events, stretch->event_count, sizeof event);
    stretch->events[stretch->event_count++] = event;
}

static void vacate(struct vp_stretch *stretch, uint64_t address, double time_s)
{
    struct vp_stretch_entry *entry = find(stretch->addresses, address);
    if (!entry || !entry->is_live)
        return;
    entry->is_live = false;
    append(stretch, (struct vp_tensor_event){VP_TENSOR_FREE, time_s, address, entry->bytes,
                                             .stack = entry->stack});
}

void vp_stretch_add(struct vp_stretch *stretch, struct vp_tensor_event event)
{
    bool allocates = event.action == VP_TENSOR_ALLOC, frees = event.action == VP_TENSOR_FREE;
    stretch->is_past_limits |= stretch->event_count >= VP_MOST_TENSOR_EVENTS;
    if (stretch->is_past_limits)
        return;
    if (frees && event.address && !find(stretch->addresses, event.address)) {
        take_from_lump(stretch, &event);
        discover(stretch, &event);
    }
    /* An allocation at an address that is taken shows that a free was lost. */
    if (allocates || frees)
        vacate(stretch, event.address, event.time_s);
    if (allocates)
        occupy(stretch, event.address, event.bytes, event.stack);
    if (!frees)
        append(stretch, event);
}

void vp_stretch_add_survivor(struct vp_stretch *stretch, struct vp_tensor_event allocation)
{
    const struct vp_stretch_entry *entry = find(stretch->addresses, allocation.address);
    if (entry && !stretch->event_count) /* a list of blocks need not have true addresses */
        allocation.address = 0;
    if (!entry || !stretch->event_count)
        discover(stretch, &allocation);
    else if (!entry->is_live) /* so it came after the last event */
        vp_stretch_add(stretch, allocation);
}

static bool begin_buffer(struct vp_workload *workload, int64_t bytes, const struct vp_stack *stack,
                         double time_s)
{
    struct vp_buffer *buffer = vp_workload_alloc(workload, (uint64_t)bytes, time_s);
    if (buffer)
        buffer->stack = stack->count ? stack : NULL;
    return buffer;
}

static bool play(const struct vp_stretch *stretch, struct vp_workload *workload,
                 struct vp_live **live)
{
    for (size_t at = 0; at < stretch->state.tensor_count; at++) {
        const struct vp_older_tensor *tensor = &stretch->state.tensors[at];
        if (!tensor->address && !tensor->bytes)
            continue;
        if (tensor->address)
            vp_live_add(live, (struct vp_live_key){0, tensor->address}, workload->buffer_count);
        if (!begin_buffer(workload, tensor->bytes, tensor->stack, stretch->state.time_s))
            return false;
    }
    workload->older_count = workload->buffer_count;
    for (size_t at = 0; at < stretch->event_count; at++) {
        const struct vp_tensor_event *event = &stretch->events[at];
        struct vp_live_key key = {0, event->address};
        if (event->action == VP_TENSOR_FREE) {
            vp_workload_free(workload, vp_live_take(live, key), event->time_s);
        } else if (event->action == VP_TENSOR_ERROR) {
            vp_workload_refuse(workload, event);
        } else if (event->action == VP_TENSOR_ALLOC) {
            vp_live_add(live, key, workload->buffer_count);
            if (!begin_buffer(workload, event->bytes, event->stack, event->time_s))
                return false;
        }
    }
    return true;
}

bool vp_stretch_play(struct vp_stretch *stretch, struct vp_workload *workload)
{
    struct vp_live *live = NULL;
    clear(&stretch->addresses);
    clear(&stretch->lumps);
    workload->tensors = stretch;
    bool is_within_limits = !stretch->is_past_limits && play(stretch, workload, &live);
    vp_live_clear(&live);
    return is_within_limits;
}

void vp_stretch_free(struct vp_stretch *stretch)
{
    if (!stretch)
        return;
    clear(&stretch->addresses);
    clear(&stretch->lumps);
    free(stretch->state.tensors);
    free(stretch->state.segments);
    free(stretch->events);
    free(stretch);
}
