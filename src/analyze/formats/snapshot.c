/* PyTorch's memory snapshot, as torch.cuda.memory._dump_snapshot() writes it. */
#include "analyze/formats/live.h"
#include "analyze/formats/snapshot_stacks.h"
#include "analyze/labels.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <sys/param.h>
#include <utlist.h>

#define MICROSECONDS 1e6

struct device {
    struct vp_workload *workload;
    struct vp_live *live;
    bool is_traced, has_stacks;
    double now_s;
    int64_t earlier_blocks, earlier_bytes;
    int64_t reserved_bytes;         /* when the snapshot was taken */
    int64_t growth, highest_growth; /* of that, since the recording began */
};

struct reader {
    const char *path;
    struct vp_model *model;
    struct vp_pickle pickle;
    struct vp_snapshot_stacks stacks;
    int64_t start_us;
    uint64_t steps_left; /* a list that is shared could be walked without end */
    struct device devices[VP_TRACE_DEVICES];
};

static bool begins_with(struct vp_content content, const char *text)
{
    return content.length >= strlen(text) && memcmp(content.bytes, text, strlen(text)) == 0;
}

/* The last two are protocols 0 and 1, which get a message. */
static bool claims(struct vp_content content)
{
    return begins_with(content, "\x80") || begins_with(content, "(dp0\n") ||
           begins_with(content, "}q");
}

static bool refuse(struct reader *reader, const char *message)
{
    vp_model_add_problem(reader->model, reader->path, VP_UNKNOWN, "%s", message);
    return false;
}

static bool may_walk(struct reader *reader, vp_pickled list)
{
    uint32_t length = vp_pickle_length(&reader->pickle, list);
    if (length > reader->steps_left)
        return refuse(reader, "the pickle repeats its lists, as no memory snapshot does");
    reader->steps_left -= length;
    return true;
}

static struct device *device_of(struct reader *reader, int64_t ordinal)
{
    if (ordinal >= VP_TRACE_DEVICES) {
        refuse(reader, vp_model_text(reader->model, "device %" PRId64 " is past the limit of %d",
                                     ordinal, VP_TRACE_DEVICES));
        return NULL;
    }
    struct device *device = &reader->devices[ordinal];
    if (!device->workload) {
        vp_workload_add(&device->workload, reader->path, "snapshot", (int)ordinal);
        device->now_s = NAN;
    }
    return device;
}

static bool is_size(int64_t size)
{
    return size != VP_UNKNOWN && (uint64_t)size <= VP_LARGEST_BUFFER;
}

static bool begin_buffer(struct reader *reader, struct device *device, int64_t size,
                         vp_pickled owner)
{
    struct vp_buffer *buffer = vp_workload_alloc(device->workload, (uint64_t)size, device->now_s);
    if (!buffer)
        return refuse(reader, "more than 16,777,216 allocations on a device, which is the limit");
    buffer->stack =
        vp_snapshot_stack(&reader->stacks, vp_pickle_get(&reader->pickle, owner, "frames"));
    device->has_stacks |= buffer->stack != NULL;
    return true;
}

static void count_earlier(struct device *device, int64_t size)
{
    device->earlier_blocks++;
    device->earlier_bytes = vp_sum(device->earlier_bytes, size);
}

static bool take_block_event(struct reader *reader, struct device *device, vp_pickled event,
                             bool allocates)
{
    int64_t address = vp_pickle_figure(&reader->pickle, event, "addr");
    int64_t size = vp_pickle_figure(&reader->pickle, event, "size");
    if (address == VP_UNKNOWN || !is_size(size))
        return refuse(reader,
                      vp_model_text(reader->model,
                                    "an event of device %d lacks an addr, or a size from 0 to "
                                    "512 GiB, after %" PRIu32 " allocations",
                                    device->workload->device, device->workload->buffer_count));
    struct vp_live_key key = {0, (uint64_t)address};
    uint32_t buffer = vp_live_take(&device->live, key);
    if (buffer != VP_NEVER)
        vp_workload_free(device->workload, buffer, device->now_s);
    else if (!allocates)
        count_earlier(device, size);
    if (!allocates)
        return true;
    vp_live_add(&device->live, key, device->workload->buffer_count);
    return begin_buffer(reader, device, size, event);
}

/* A block ends at free_completed: until then another stream may use it, and none can reuse it. */
static bool take_event(struct reader *reader, struct device *device, vp_pickled event)
{
    const struct vp_pickle *pickle = &reader->pickle;
    vp_pickled action = vp_pickle_get(pickle, event, "action");
    int64_t time_us = vp_pickle_figure(pickle, event, "time_us");
    if (reader->start_us != VP_UNKNOWN)
        device->now_s =
            fmax(device->now_s, (double)MAX(time_us - reader->start_us, 0) / MICROSECONDS);
    bool allocates = vp_pickle_is(pickle, action, "alloc");
    if (allocates || vp_pickle_is(pickle, action, "free_completed") ||
        vp_pickle_is(pickle, action, "free"))
        return take_block_event(reader, device, event, allocates);

    int64_t size = vp_pickle_figure(pickle, event, "size");
    if (vp_pickle_is(pickle, action, "oom"))
        vp_workload_refuse(device->workload, size, device->now_s);
    else if (!is_size(size))
        return true;
    if (vp_pickle_is(pickle, action, "segment_alloc") ||
        vp_pickle_is(pickle, action, "segment_map"))
        device->growth = vp_sum(device->growth, size);
    else if (vp_pickle_is(pickle, action, "segment_free") ||
             vp_pickle_is(pickle, action, "segment_unmap"))
        device->growth = vp_sum(device->growth, -size);
    device->highest_growth = MAX(device->highest_growth, device->growth);
    return true;
}

static int64_t find_start_us(const struct vp_pickle *pickle, vp_pickled traces)
{
    int64_t start = VP_UNKNOWN;
    for (uint32_t at = 0; at < vp_pickle_length(pickle, traces); at++) {
        vp_pickled first = vp_pickle_item(pickle, vp_pickle_item(pickle, traces, at), 0);
        int64_t time_us = vp_pickle_figure(pickle, first, "time_us");
        if (time_us != VP_UNKNOWN && (start == VP_UNKNOWN || time_us < start))
            start = time_us;
    }
    return start;
}

static bool take_traces(struct reader *reader, vp_pickled traces)
{
    const struct vp_pickle *pickle = &reader->pickle;
    reader->start_us = find_start_us(pickle, traces);
    for (uint32_t ordinal = 0; ordinal < vp_pickle_length(pickle, traces); ordinal++) {
        vp_pickled events = vp_pickle_item(pickle, traces, ordinal);
        if (!vp_pickle_length(pickle, events))
            continue;
        struct device *device = device_of(reader, ordinal);
        if (!device || !may_walk(reader, events))
            return false;
        for (uint32_t at = 0; at < vp_pickle_length(pickle, events); at++) {
            if (!take_event(reader, device, vp_pickle_item(pickle, events, at)))
                return false;
        }
        device->is_traced = device->workload->buffer_count;
        device->workload->refusal_count = MAX(device->workload->refusal_count, 0);
        device->now_s = NAN;
    }
    return true;
}

/* Before PyTorch 2.1, a block's frames and requested size were in its history. */
static bool take_block(struct reader *reader, struct device *device, vp_pickled block,
                       uint64_t address)
{
    const struct vp_pickle *pickle = &reader->pickle;
    vp_pickled past = vp_pickle_item(pickle, vp_pickle_get(pickle, block, "history"), 0);
    int64_t size = past ? vp_pickle_figure(pickle, past, "real_size")
                        : vp_pickle_figure(pickle, block, "requested_size");
    size = size == VP_UNKNOWN ? vp_pickle_figure(pickle, block, "size") : size;
    if (vp_pickle_is(pickle, vp_pickle_get(pickle, block, "state"), "inactive"))
        return true;
    if (!is_size(size))
        return refuse(reader, "a block of a segment lacks a size from 0 to 512 GiB");
    if (!device->is_traced)
        return begin_buffer(reader, device, size, past ? past : block);
    if (vp_live_find(device->live, (struct vp_live_key){0, address}) == VP_NEVER)
        count_earlier(device, size);
    return true;
}

static bool take_segment(struct reader *reader, vp_pickled segment)
{
    const struct vp_pickle *pickle = &reader->pickle;
    vp_pickled blocks = vp_pickle_get(pickle, segment, "blocks");
    if (!blocks)
        return refuse(reader, "the pickle is no PyTorch memory snapshot: a segment has no blocks");
    struct device *device = device_of(reader, MAX(vp_pickle_figure(pickle, segment, "device"), 0));
    if (!device || !may_walk(reader, blocks))
        return false;
    device->reserved_bytes =
        vp_sum(device->reserved_bytes, MAX(vp_pickle_figure(pickle, segment, "total_size"), 0));
    uint64_t address = (uint64_t)vp_pickle_figure(pickle, segment, "address");
    for (uint32_t at = 0; at < vp_pickle_length(pickle, blocks); at++) {
        vp_pickled block = vp_pickle_item(pickle, blocks, at);
        int64_t given = vp_pickle_figure(pickle, block, "address");
        address = given == VP_UNKNOWN ? address : (uint64_t)given;
        if (!take_block(reader, device, block, address))
            return false;
        address += (uint64_t)vp_pickle_figure(pickle, block, "size");
    }
    return true;
}

static bool take_all(struct reader *reader)
{
    const struct vp_pickle *pickle = &reader->pickle;
    vp_pickled traces = vp_pickle_get(pickle, pickle->root, "device_traces");
    /* torch.cuda.memory_snapshot() gives the segments alone. */
    vp_pickled segments = pickle->values[pickle->root].type == VP_PICKLE_LIST
                              ? pickle->root
                              : vp_pickle_get(pickle, pickle->root, "segments");
    if (!traces && !segments)
        return refuse(reader, "the pickle is no PyTorch memory snapshot: it has neither segments "
                              "nor device_traces");
    bool is_sound = take_traces(reader, traces);
    for (uint32_t at = 0; is_sound && at < vp_pickle_length(pickle, segments); at++)
        is_sound = take_segment(reader, vp_pickle_item(pickle, segments, at));
    return is_sound;
}

static void describe(struct reader *reader, struct device *device)
{
    struct vp_workload *workload = device->workload;
    workload->other_bytes = device->earlier_bytes;
    workload->is_one_moment = !device->is_traced;
    vp_workload_note(workload, "A snapshot has what PyTorch's allocator handed out, and not the "
                               "memory of contexts or other libraries, or the card's size.");
    if (!device->is_traced) {
        for (int at = 0; at < vp_workload_listed_refusals(workload); at++)
            workload->refusals[at].steps_before = workload->step_count;
        vp_workload_note(workload,
                         "It has no trace, so these are the blocks that were live when it "
                         "was taken, and the true peak may be higher. Call "
                         "torch.cuda.memory._record_memory_history() first.");
    }
    if (device->earlier_blocks)
        vp_workload_note(workload, vp_model_text(reader->model,
                                                 "Recording began mid-run: %s in %s block%s from "
                                                 "before it are left out, and come on top.",
                                                 vp_label_bytes(device->earlier_bytes).text,
                                                 vp_label_count(device->earlier_blocks).text,
                                                 device->earlier_blocks == 1 ? "" : "s"));
    if (device->reserved_bytes && device->growth > INT64_MIN / 2 &&
        device->growth <= device->reserved_bytes) {
        int64_t first = vp_sum(device->reserved_bytes, -device->growth);
        vp_workload_note(workload,
                         vp_model_text(reader->model,
                                       "PyTorch had reserved %s at the end, and %s at most here.",
                                       vp_label_bytes(device->reserved_bytes).text,
                                       vp_label_bytes(vp_sum(first, device->highest_growth)).text));
    }
    if (reader->stacks.is_past_limit)
        vp_workload_note(workload, "Its frames pass the limit of 256 MiB, so some are left out.");
    else if (!device->has_stacks)
        vp_workload_note(workload, "It was recorded without stacks.");
}

static struct vp_workload *collect(struct reader *reader, bool is_sound)
{
    struct vp_workload *list = NULL;
    for (struct device *device = reader->devices; device < reader->devices + VP_TRACE_DEVICES;
         device++) {
        struct vp_workload *workload = device->workload;
        vp_live_clear(&device->live);
        if (is_sound && workload && (workload->buffer_count || workload->refusal_count > 0)) {
            describe(reader, device);
            DL_APPEND(list, workload);
        } else {
            vp_workloads_free(workload);
        }
    }
    if (is_sound && !list)
        refuse(reader, "the snapshot has no allocations. Call "
                       "torch.cuda.memory._record_memory_history() before the work");
    return list;
}

static struct vp_workload *read_snapshot(struct vp_content content, struct vp_model *model)
{
    struct reader reader = {.path = content.path, .model = model, .steps_left = content.length};
    bool is_sound = vp_pickle_read(content, model, &reader.pickle);
    if (is_sound) {
        reader.stacks = (struct vp_snapshot_stacks){
            &reader.pickle, model, .made = vp_model_allocate(reader.pickle.count * sizeof(void *))};
        is_sound = take_all(&reader);
    }
    free(reader.stacks.made);
    vp_pickle_free(&reader.pickle);
    return collect(&reader, is_sound);
}

const struct vp_format vp_snapshot_format = {claims, read_snapshot};
