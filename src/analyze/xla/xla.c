/* XLA's buffer assignment, in an HloProto or bare. Each memory space gives a workload, with the
 * space's number as its device. docs/xla.md has the limits. */
#include "analyze/model/labels.h"
#include "analyze/xla/names.h"
#include "analyze/xla/packing.h"

#include <inttypes.h>
#include <math.h>
#include <stdarg.h>
#include <stdlib.h>

#define MOST_SPACES 256
#define MOST_TOTAL_BYTES (INT64_C(1) << 62)
#define NOT_PLAYED UINT32_MAX

enum role {
    TEMPORARY,
    PARAMETER,
    OUTPUT,
    CONSTANT,
    THREAD_LOCAL,
    ROLES
};

struct allocation {
    const struct vp_xla_allocation *message;
    bool is_traced;
    uint64_t base; /* in the arena, if it is there */
};

struct logical {
    int64_t id;
    const struct vp_xla_buffer *message;
    struct allocation *allocation;
    uint64_t offset;
    const struct trace *trace;
    const struct vp_workload *workload; /* that its index is for */
    uint32_t index;
};

struct trace {
    const struct vp_xla_event *events;
    size_t event_count;
    int64_t space;   /* -1 if it is empty */
    size_t peak_end; /* the events before this one lead to its peak */
};

struct reader {
    const char *path;
    struct vp_model *model;
    const struct vp_xla_outline *outline;
    struct vp_xla_names *names;
    struct logical *logicals; /* by id */
    struct allocation *allocations;
    struct trace *traces;
    bool has_space[MOST_SPACES];
};

static bool fail(struct reader *reader, const char *format, ...)
    __attribute__((format(printf, 2, 3)));

static bool fail(struct reader *reader, const char *format, ...)
{
    char why[256];
    va_list args;
    va_start(args, format);
    vsnprintf(why, sizeof why, format, args);
    va_end(args);
    vp_model_add_problem(reader->model, reader->path, VP_UNKNOWN,
                         "XLA's buffer assignment cannot be used: %s", why);
    return false;
}

static int compare_logicals(const void *a, const void *b)
{
    const struct logical *x = a, *y = b;
    return (x->id > y->id) - (x->id < y->id);
}

static struct logical *find(const struct reader *reader, int64_t id)
{
    return bsearch(&(struct logical){.id = id}, reader->logicals, reader->outline->buffer_count,
                   sizeof *reader->logicals, compare_logicals);
}

static bool index_buffers(struct reader *reader)
{
    size_t count = reader->outline->buffer_count;
    for (size_t at = 0; at < count; at++) {
        const struct vp_xla_buffer *buffer = &reader->outline->buffers[at];
        if ((uint64_t)buffer->size > VP_LARGEST_BUFFER)
            return fail(reader, "buffer %" PRId64 " has %" PRId64 " bytes, outside 0 to 512 GiB",
                        buffer->id, buffer->size);
        reader->logicals[at] = (struct logical){.id = buffer->id, .message = buffer};
    }
    qsort(reader->logicals, count, sizeof *reader->logicals, compare_logicals);
    for (size_t at = 1; at < count; at++) {
        if (reader->logicals[at].id == reader->logicals[at - 1].id)
            return fail(reader, "buffer %" PRId64 " is defined twice", reader->logicals[at].id);
    }
    return true;
}

static bool assign(struct reader *reader, struct allocation *allocation,
                   const struct vp_xla_slot *slot)
{
    struct logical *logical = find(reader, slot->buffer_id);
    if (!logical || logical->allocation)
        return fail(reader, "buffer %" PRId64 " is assigned %s", slot->buffer_id,
                    logical ? "twice" : "but not defined");
    if (slot->offset < 0 || slot->offset > allocation->message->size - logical->message->size)
        return fail(reader, "buffer %" PRId64 " lies outside allocation %" PRId64, logical->id,
                    allocation->message->index);
    logical->allocation = allocation;
    logical->offset = (uint64_t)slot->offset;
    return true;
}

static bool index_allocations(struct reader *reader)
{
    int64_t total = 0;
    for (size_t at = 0; at < reader->outline->allocation_count; at++) {
        const struct vp_xla_allocation *message = &reader->outline->allocations[at];
        if (message->size < 0 || message->size > MOST_TOTAL_BYTES - total)
            return fail(reader, "allocation %" PRId64 " has %" PRId64 " bytes", message->index,
                        message->size);
        if ((uint64_t)message->space >= MOST_SPACES)
            return fail(reader, "memory space %" PRId64 " is outside 0 to %d", message->space,
                        MOST_SPACES - 1);
        total += message->size;
        reader->has_space[message->space] = true;
        reader->allocations[at].message = message;
        for (size_t i = 0; i < message->slot_count; i++) {
            if (!assign(reader, &reader->allocations[at],
                        &reader->outline->slots[message->first_slot + i]))
                return false;
        }
    }
    /* XLA lists only buffers that it has placed, so this finds a bare message cut between items. */
    for (size_t at = 0; at < reader->outline->buffer_count; at++) {
        if (!reader->logicals[at].allocation)
            return fail(reader, "buffer %" PRId64 " is in no allocation; the file may be cut short",
                        reader->logicals[at].id);
    }
    return true;
}

/* A trace's own allocation_index is wrong in real dumps, so its buffers say where it is. */
static bool index_trace(struct reader *reader, size_t number)
{
    struct trace *trace = &reader->traces[number];
    const struct vp_xla_trace *listed = &reader->outline->traces[number];
    *trace = (struct trace){.event_count = listed->event_count, .space = -1};
    if (listed->event_count)
        trace->events = &reader->outline->events[listed->first_event];
    for (size_t at = 0; at < trace->event_count; at++) {
        const struct vp_xla_event *event = &trace->events[at];
        struct logical *logical = find(reader, event->buffer_id);
        if (!logical)
            return fail(reader, "buffer %" PRId64 " is in a heap trace but not defined",
                        event->buffer_id);
        if (logical->trace && logical->trace != trace)
            return fail(reader, "buffer %" PRId64 " is in two heap traces", logical->id);
        if (at && trace->space != logical->allocation->message->space)
            return fail(reader, "heap trace %zu spans two memory spaces", number);
        trace->space = logical->allocation->message->space;
        logical->trace = trace;
        logical->allocation->is_traced = true;
    }
    return true;
}

static uint32_t index_in(const struct vp_workload *workload, const struct logical *logical)
{
    return logical && logical->workload == workload ? logical->index : NOT_PLAYED;
}

static bool play_free(struct reader *reader, struct vp_workload *workload,
                      const struct logical *logical)
{
    uint32_t index = index_in(workload, logical);
    if (index == NOT_PLAYED || workload->buffers[index].end != VP_NEVER)
        return fail(reader, "buffer %" PRId64 " is freed while it is not live", logical->id);
    vp_workload_free(workload, index, NAN);
    return true;
}

static bool play_alloc(struct reader *reader, struct vp_workload *workload, struct logical *logical,
                       const struct vp_xla_event *event)
{
    if (index_in(workload, logical) != NOT_PLAYED)
        return fail(reader, "buffer %" PRId64 " is allocated twice", logical->id);
    struct vp_buffer *buffer = vp_workload_alloc(workload, (uint64_t)logical->message->size, NAN);
    if (!buffer)
        return fail(reader, "it has more than %s buffers", vp_label_count(VP_MOST_BUFFERS).text);
    buffer->number = logical->id;
    if (event->kind == XLA__EVENT__KIND__SHARE_WITH) {
        /* The other may have been freed, and may be an alias itself. */
        uint32_t other = index_in(workload, find(reader, event->canonical_id));
        if (other == NOT_PLAYED)
            return fail(reader,
                        "buffer %" PRId64 " shares with %" PRId64 ", which is not before it",
                        logical->id, event->canonical_id);
        buffer->canonical = workload->buffers[other].canonical;
    }
    buffer->given_offset = logical->allocation->base + logical->offset;
    if (workload->path) /* not in a rehearsal */
        vp_xla_names_give(reader->names, logical->message, event, buffer);
    logical->workload = workload;
    logical->index = workload->buffer_count - 1;
    return true;
}

static bool play(struct reader *reader, struct vp_workload *workload, const struct trace *trace,
                 size_t begin, size_t end)
{
    for (size_t at = begin; at < end; at++) {
        const struct vp_xla_event *event = &trace->events[at];
        struct logical *logical = find(reader, event->buffer_id);
        if ((unsigned)event->kind > XLA__EVENT__KIND__SHARE_WITH)
            return fail(reader, "an event of buffer %" PRId64 " has the unknown kind %d",
                        logical->id, (int)event->kind);
        if (event->kind == XLA__EVENT__KIND__FREE ? !play_free(reader, workload, logical)
                                                  : !play_alloc(reader, workload, logical, event))
            return false;
    }
    return true;
}

static bool rehearse(struct reader *reader, struct trace *trace)
{
    struct vp_workload *alone = NULL;
    vp_workload_add(&alone, NULL, NULL, 0);
    bool is_sound = play(reader, alone, trace, 0, trace->event_count);
    trace->peak_end = vp_workload_peak(alone).step + 1;
    for (uint32_t at = 0; at < alone->buffer_count; at++)
        find(reader, alone->buffers[at].number)->workload = NULL;
    vp_workloads_free(alone);
    return is_sound;
}

/* XLA may trace each computation alone, and the file does not say when one runs within another.
 * One after another, a loop's body would be given its caller's bytes; so their peaks coincide. */
static bool play_traces(struct reader *reader, struct vp_workload *workload, size_t count)
{
    size_t all = reader->outline->trace_count;
    for (struct trace *trace = reader->traces; trace < reader->traces + all; trace++) {
        if (count > 1 && trace->space == workload->device &&
            !(rehearse(reader, trace) && play(reader, workload, trace, 0, trace->peak_end)))
            return false;
    }
    while (all--) {
        const struct trace *trace = &reader->traces[all];
        if (trace->space == workload->device &&
            !play(reader, workload, trace, trace->peak_end, trace->event_count))
            return false;
    }
    return true;
}

static enum role role_of(const struct vp_xla_allocation *allocation)
{
    return allocation->is_parameter      ? PARAMETER
           : allocation->is_output       ? OUTPUT
           : allocation->is_constant     ? CONSTANT
           : allocation->is_thread_local ? THREAD_LOCAL
                                         : TEMPORARY;
}

static bool is_in_arena(const struct allocation *allocation)
{
    return allocation->is_traced || vp_xla_is_temporary(allocation->message);
}

#define NOTE(...) vp_workload_note(workload, vp_model_text(reader->model, __VA_ARGS__))

/* Puts the arena's allocations end to end, and counts the rest as other bytes. */
static void lay_out(struct reader *reader, struct vp_workload *workload)
{
    int64_t bytes[ROLES] = {0};
    workload->given_bytes = 0;
    for (size_t at = 0; at < reader->outline->allocation_count; at++) {
        struct allocation *allocation = &reader->allocations[at];
        if (allocation->message->space != workload->device)
            continue;
        bytes[role_of(allocation->message)] += allocation->message->size;
        allocation->base = (uint64_t)workload->given_bytes;
        *(is_in_arena(allocation) ? &workload->given_bytes : &workload->other_bytes) +=
            allocation->message->size;
    }
    NOTE("XLA's temporary size is %s bytes.", vp_label_count(bytes[TEMPORARY]).text);
    if (workload->other_bytes)
        NOTE("Beside it, XLA holds %s of parameters, %s of outputs and %s of constants and "
             "thread-local values for the whole program. The file has no lifetimes within those.",
             vp_label_bytes(bytes[PARAMETER]).text, vp_label_bytes(bytes[OUTPUT]).text,
             vp_label_bytes(bytes[CONSTANT] + bytes[THREAD_LOCAL]).text);
}

static bool add_whole_allocations(struct reader *reader, struct vp_workload *workload)
{
    for (size_t at = 0; at < reader->outline->allocation_count; at++) {
        const struct allocation *allocation = &reader->allocations[at];
        const struct vp_xla_allocation *message = allocation->message;
        if (message->space != workload->device || !is_in_arena(allocation) || !message->size)
            continue;
        struct vp_buffer *buffer = vp_workload_alloc(workload, (uint64_t)message->size, NAN);
        if (!buffer)
            return fail(reader, "allocation %" PRId64 " is past the limit on size or on number",
                        message->index);
        vp_xla_names_give_plain(
            reader->names,
            vp_model_text(reader->model, "temporary allocation %" PRId64, message->index), buffer);
        buffer->given_offset = allocation->base;
    }
    return true;
}

static void note_untraced(struct reader *reader, struct vp_workload *workload, bool has_traces)
{
    int64_t count = 0, bytes = 0, largest = 0;
    for (size_t at = 0; at < reader->outline->buffer_count; at++) {
        const struct logical *logical = &reader->logicals[at];
        if (logical->trace || logical->allocation->message->space != workload->device ||
            !is_in_arena(logical->allocation))
            continue;
        count++;
        bytes = vp_sum(bytes, logical->message->size);
        largest = (int64_t)vp_max(largest, logical->message->size);
    }
    if (count && has_traces)
        NOTE("Temporary buffers in no heap trace, such as tuples' tables, count in XLA's size and "
             "not in the peak: %s of them, with %s.",
             vp_label_count(count).text, vp_label_bytes(bytes).text);
    else if (!has_traces && workload->buffer_count)
        NOTE("The file has no heap trace, so it cannot tell when the temporary buffers live (%s of "
             "them; the largest has %s), what makes the peak or whether they pack better. Each "
             "temporary allocation counts as one buffer. For the rest, use the "
             "*after_optimizations.hlo.pb that JAX writes under "
             "XLA_FLAGS=\"--xla_dump_to=DIR --xla_dump_hlo_as_proto\".",
             vp_label_count(count).text, vp_label_bytes(largest).text);
    else if (!has_traces)
        NOTE("The program has no temporary buffers.");
}

static bool read_space(struct reader *reader, struct vp_workload *workload)
{
    size_t traces = 0;
    for (size_t at = 0; at < reader->outline->trace_count; at++)
        traces += reader->traces[at].space == workload->device;
    if (workload->device)
        NOTE("Device %d stands for XLA's memory space %d.", workload->device, workload->device);
    lay_out(reader, workload);
    if (traces ? !play_traces(reader, workload, traces) : !add_whole_allocations(reader, workload))
        return false;
    note_untraced(reader, workload, traces);
    if (traces > 1)
        NOTE("XLA traced %zu computations apart, and the file does not say how they interleave. "
             "Their peaks are taken to coincide.",
             traces);
    if (!vp_xla_packing_is_sound(workload)) {
        NOTE("XLA's offsets contradict its heap trace, so its packing is not used.");
        workload->given_bytes = VP_UNKNOWN;
        for (uint32_t at = 0; at < workload->buffer_count; at++)
            workload->buffers[at].given_offset = VP_NO_OFFSET;
    }
    return true;
}

static bool read_spaces(struct reader *reader, struct vp_workload **list)
{
    if (!index_buffers(reader) || !index_allocations(reader))
        return false;
    for (size_t at = 0; at < reader->outline->trace_count; at++) {
        if (!index_trace(reader, at))
            return false;
    }
    reader->has_space[0] |= !reader->outline->allocation_count;
    for (int space = 0; space < MOST_SPACES; space++) {
        if (reader->has_space[space] &&
            !read_space(reader, vp_workload_add(list, reader->path, "xla", space)))
            return false;
    }
    return !reader->outline->budget.ran_out ||
           fail(reader, "its instructions take more than the memory allowed for the file's size");
}

static struct vp_workload *read_xla(struct vp_content content, struct vp_model *model)
{
    struct vp_xla_outline outline;
    if (!vp_xla_outline_read(&outline, content, model))
        return NULL;
    struct reader reader = {
        .path = content.path,
        .model = model,
        .outline = &outline,
        .names = vp_xla_names_open(&outline, model),
        .logicals = vp_model_allocate((outline.buffer_count + 1) * sizeof(struct logical)),
        .allocations =
            vp_model_allocate((outline.allocation_count + 1) * sizeof(struct allocation)),
        .traces = vp_model_allocate((outline.trace_count + 1) * sizeof(struct trace))};
    struct vp_workload *list = NULL;
    if (!read_spaces(&reader, &list)) {
        vp_workloads_free(list);
        list = NULL;
    }
    free(reader.logicals);
    free(reader.allocations);
    free(reader.traces);
    vp_xla_names_close(reader.names);
    vp_xla_outline_clear(&outline);
    return list;
}

const struct vp_format vp_xla_format = {vp_xla_claims, read_xla};
