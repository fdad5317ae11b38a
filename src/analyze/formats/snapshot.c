/* PyTorch's memory snapshot, as torch.cuda.memory._dump_snapshot() writes it. */
#include "analyze/formats/snapshot_cache.h"
#include "analyze/formats/snapshot_stacks.h"
#include "analyze/model/labels.h"
#include "analyze/workload/live.h"

#include <fnmatch.h>
#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <sys/param.h>
#include <utlist.h>

#define MICROSECONDS 1e6
#define FREES_THAT_CONVINCE 16

struct device {
    struct vp_workload *workload;
    struct vp_stretch *stretch;
    struct vp_segment_set segments; /* when the snapshot was taken */
    bool is_traced, has_events;
    const char *free_action;
    bool frees_name_allocations; /* a free's frames are those of its allocation */
    double now_s;
    struct vp_refusal refusals[VP_MOST_OOMS]; /* what the stretch's events do not say of each */
    int refusal_count;
    struct vp_refusal *unanswered; /* the latest, until an allocation or a free follows it */
    int64_t recovered_count;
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
        device->stretch = vp_stretch_open(&(struct vp_tensor_state){.time_s = NAN});
        device->now_s = NAN;
    }
    return device;
}

static bool is_size(int64_t size)
{
    return size != VP_UNKNOWN && (uint64_t)size <= VP_LARGEST_BUFFER;
}

static const struct vp_stack *stack_of(struct reader *reader, vp_pickled owner)
{
    const struct vp_stack *stack =
        vp_snapshot_stack(&reader->stacks, vp_pickle_get(&reader->pickle, owner, "frames"));
    return stack ? stack : &vp_no_stack;
}

static bool does(const struct reader *reader, vp_pickled event, const char *action)
{
    return vp_pickle_is(&reader->pickle, vp_pickle_get(&reader->pickle, event, "action"), action);
}

/* A block ends at free_completed: until then another stream may use it, and none can reuse it.
 * Old versions have one action, and skip_actions can leave either out. */
static const char *find_free_action(const struct reader *reader, vp_pickled events)
{
    const char *action = "free_requested";
    int requests = 0;
    for (uint32_t at = 0; at < vp_pickle_length(&reader->pickle, events); at++) {
        vp_pickled event = vp_pickle_item(&reader->pickle, events, at);
        if (does(reader, event, "free_completed"))
            return "free_completed";
        if (does(reader, event, "free"))
            return "free";
        requests += does(reader, event, action);
    }
    return requests >= FREES_THAT_CONVINCE ? action : "free_completed";
}

/* With context="all", a free has the frames of the code that dropped the tensor, which holds
 * nothing. The file does not say how it was recorded, but the frees of its own allocations do. */
static bool frees_name_allocations(struct reader *reader, vp_pickled events, const char *action)
{
    const struct vp_pickle *pickle = &reader->pickle;
    struct vp_live *live = NULL;
    int agreed = 0;
    for (uint32_t at = 0; agreed >= 0 && at < vp_pickle_length(pickle, events); at++) {
        vp_pickled event = vp_pickle_item(pickle, events, at);
        bool allocates = does(reader, event, "alloc");
        if (!allocates && !does(reader, event, action))
            continue;
        struct vp_live_key key = {0, (uint64_t)vp_pickle_figure(pickle, event, "addr")};
        vp_pickled allocation = vp_live_take(&live, key);
        if (allocates)
            vp_live_add(&live, key, event);
        else if (allocation != VP_NEVER)
            agreed = stack_of(reader, allocation) == stack_of(reader, event)
                         ? agreed + (stack_of(reader, event)->count > 0)
                         : -1;
    }
    vp_live_clear(&live);
    return agreed >= FREES_THAT_CONVINCE;
}

static bool is_convolution(const struct vp_stack *stack)
{
    for (size_t at = 0; at < stack->count; at++) {
        if (fnmatch("@(_conv_forward *|*/torch/nn/modules/conv.py:*|*at::native::*cudnn*conv*)",
                    stack->frames[at], FNM_EXTMATCH) == 0)
            return true;
    }
    return false;
}

/* PyTorch catches the error when cuDNN's workspace does not fit, and asks for a smaller one. */
static void answer_refusal(struct device *device, const struct vp_tensor_event *next)
{
    struct vp_refusal *refusal = device->unanswered;
    device->unanswered = NULL;
    if (refusal && next->action == VP_TENSOR_ALLOC && next->bytes < refusal->bytes &&
        next->stack->where == refusal->stack->where && is_convolution(refusal->stack)) {
        refusal->is_recovered = true;
        device->recovered_count++;
    }
}

static void take_refusal(struct reader *reader, struct device *device, vp_pickled entry,
                         struct vp_tensor_event event)
{
    event.stack = stack_of(reader, entry);
    device->refusal_count = MIN(device->refusal_count + 1, VP_MOST_OOMS);
    device->unanswered = &device->refusals[device->refusal_count - 1];
    *device->unanswered =
        (struct vp_refusal){event.bytes, .stack = event.stack,
                            .free_bytes = vp_pickle_figure(&reader->pickle, entry, "device_free")};
    vp_stretch_add(device->stretch, event);
}

static bool take_block_event(struct reader *reader, struct device *device, vp_pickled entry,
                             struct vp_tensor_event event)
{
    if ((int64_t)event.address == VP_UNKNOWN || !is_size(event.bytes))
        return refuse(reader,
                      vp_model_text(reader->model,
                                    "an event of device %d lacks an addr, or a size from 0 "
                                    "to 512 GiB, after %zu others",
                                    device->workload->device, device->stretch->event_count));
    if (event.action == VP_TENSOR_ALLOC || device->frees_name_allocations)
        event.stack = stack_of(reader, entry);
    answer_refusal(device, &event);
    device->is_traced = true;
    vp_stretch_add(device->stretch, event);
    return true;
}

static bool take_event(struct reader *reader, struct device *device, vp_pickled entry)
{
    const struct vp_pickle *pickle = &reader->pickle;
    int64_t time_us = vp_pickle_figure(pickle, entry, "time_us");
    if (reader->start_us != VP_UNKNOWN)
        device->now_s =
            fmax(device->now_s, (double)MAX(time_us - reader->start_us, 0) / MICROSECONDS);
    struct vp_tensor_event event = {VP_TENSOR_ALLOC, device->now_s,
                                    (uint64_t)vp_pickle_figure(pickle, entry, "addr"),
                                    vp_pickle_figure(pickle, entry, "size"), .stack = &vp_no_stack};
    bool allocates = does(reader, entry, "alloc");
    if (allocates || does(reader, entry, device->free_action)) {
        event.action = allocates ? VP_TENSOR_ALLOC : VP_TENSOR_FREE;
        return take_block_event(reader, device, entry, event);
    }
    if (does(reader, entry, "oom")) {
        event.action = VP_TENSOR_ERROR;
        take_refusal(reader, device, entry, event);
        return true;
    }
    bool maps = does(reader, entry, "segment_map");
    bool grows = maps || does(reader, entry, "segment_alloc");
    event.is_expandable = maps || does(reader, entry, "segment_unmap");
    event.action = grows ? VP_TENSOR_SEGMENT_ALLOC : VP_TENSOR_SEGMENT_FREE;
    if ((grows || event.is_expandable || does(reader, entry, "segment_free")) &&
        is_size(event.bytes))
        vp_stretch_add(device->stretch, event);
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
        device->has_events = true;
        device->free_action = find_free_action(reader, events);
        device->frees_name_allocations =
            frees_name_allocations(reader, events, device->free_action);
        for (uint32_t at = 0; at < vp_pickle_length(pickle, events); at++) {
            if (!take_event(reader, device, vp_pickle_item(pickle, events, at)))
                return false;
        }
        if (device->is_traced && reader->start_us != VP_UNKNOWN)
            device->stretch->state.time_s = 0;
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
    vp_stretch_add_survivor(
        device->stretch, (struct vp_tensor_event){VP_TENSOR_ALLOC, device->now_s, address, size,
                                                  .stack = stack_of(reader, past ? past : block)});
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
    uint64_t address = (uint64_t)vp_pickle_figure(pickle, segment, "address");
    bool is_expandable = vp_pickle_figure(pickle, segment, "is_expandable") > 0;
    vp_segment_set_add(&device->segments,
                       (struct vp_older_segment){address,
                                                 vp_pickle_figure(pickle, segment, "total_size"),
                                                 is_expandable});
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

static void note_older(struct reader *reader, struct vp_workload *workload)
{
    int64_t bytes = 0, unnamed_bytes = 0;
    for (uint32_t at = 0; at < workload->older_count; at++) {
        bytes += (int64_t)workload->buffers[at].size;
        unnamed_bytes += workload->buffers[at].stack ? 0 : (int64_t)workload->buffers[at].size;
    }
    const char *unnamed = vp_model_text(reader->model, " The file has no stack for %s of that.",
                                        vp_label_bytes(unnamed_bytes).text);
    vp_workload_note(
        workload,
        vp_model_text(reader->model,
                      "Recording began mid-run, and the figures count the %s in %s block%s from "
                      "before it.%s An earlier peak may have been higher.",
                      vp_label_bytes(bytes).text, vp_label_count(workload->older_count).text,
                      workload->older_count == 1 ? "" : "s", unnamed_bytes ? unnamed : ""));
}

static bool has_stacks(const struct vp_workload *workload)
{
    for (uint32_t at = 0; at < workload->buffer_count; at++) {
        if (workload->buffers[at].stack)
            return true;
    }
    return false;
}

static void describe(struct reader *reader, struct device *device)
{
    struct vp_workload *workload = device->workload;
    workload->is_one_moment = !device->is_traced;
    if (device->has_events)
        workload->refusal_count = MAX(workload->refusal_count, 0);
    workload->error_count = MAX(workload->refusal_count, 0) - device->recovered_count;
    for (int at = 0; at < device->refusal_count; at++) {
        workload->refusals[at].free_bytes = device->refusals[at].free_bytes;
        workload->refusals[at].is_recovered = device->refusals[at].is_recovered;
    }
    vp_workload_note(workload, "A snapshot has what PyTorch's allocator handed out, and not the "
                               "memory of contexts or other libraries, or the card's size.");
    if (!device->is_traced) {
        workload->older_count = 0;
        vp_workload_note(workload,
                         "It has no trace, so these are the blocks that were live when it "
                         "was taken, and the true peak may be higher. Call "
                         "torch.cuda.memory._record_memory_history() first.");
    } else if (workload->older_count) {
        note_older(reader, workload);
    }
    vp_snapshot_bound_cache(workload);
    if (workload->cache.reserved_bytes != VP_UNKNOWN)
        vp_workload_note(workload,
                         vp_model_text(reader->model,
                                       "PyTorch had reserved %s at the end, and %s at most here.",
                                       vp_label_bytes(device->segments.bytes).text,
                                       vp_label_bytes(workload->cache.reserved_bytes).text));
    if (reader->stacks.is_past_limit)
        vp_workload_note(workload, "Its frames pass the limit of 256 MiB, so some are left out.");
    else if (!has_stacks(workload))
        vp_workload_note(workload, "It was recorded without stacks.");
}

static bool play_all(struct reader *reader)
{
    for (struct device *device = reader->devices; device < reader->devices + VP_TRACE_DEVICES;
         device++) {
        if (!device->workload)
            continue;
        vp_snapshot_rewind_cache(device->stretch, &device->segments);
        if (!vp_stretch_play(device->stretch, device->workload))
            return refuse(reader,
                          "more than 16,777,216 allocations on a device, which is the limit");
    }
    return true;
}

static struct vp_workload *collect(struct reader *reader, bool is_sound)
{
    struct vp_workload *list = NULL;
    for (struct device *device = reader->devices; device < reader->devices + VP_TRACE_DEVICES;
         device++) {
        struct vp_workload *workload = device->workload;
        if (!workload)
            continue;
        workload->tensors = device->stretch;
        if (is_sound && (workload->buffer_count || workload->refusal_count > 0)) {
            describe(reader, device);
            DL_APPEND(list, workload);
        } else {
            vp_workloads_free(workload);
        }
        vp_segment_set_free(&device->segments);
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
        is_sound = take_all(&reader) && play_all(&reader);
    }
    free(reader.stacks.made);
    vp_pickle_free(&reader.pickle);
    return collect(&reader, is_sound);
}

const struct vp_format vp_snapshot_format = {claims, read_snapshot};
