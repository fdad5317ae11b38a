#include "analyze/formats/own_trace.h"

#include "analyze/formats/own_bounds.h"
#include "analyze/model/labels.h"
#include "analyze/workload/tensors.h"

#include <inttypes.h>
#include <math.h>
#include <sys/param.h>
#include <utlist.h>

static bool end_buffer(struct vp_own_device *device, struct vp_live_key key, double time_s)
{
    uint32_t buffer = vp_live_take(&device->live, key);
    if (buffer == VP_NEVER)
        return false;
    vp_workload_free(device->workload, buffer, time_s);
    device->live_bytes -= (int64_t)device->workload->buffers[buffer].size;
    return true;
}

static bool begin_buffer(struct vp_own_device *device, struct vp_live_key key, int64_t bytes,
                         const struct vp_memory_event *event)
{
    struct vp_buffer *buffer = vp_workload_alloc(device->workload, (uint64_t)bytes, event->time_s);
    if (!buffer)
        return false;
    buffer->kind = event->kind;
    buffer->stack = event->stack->count ? event->stack : NULL;
    vp_live_add(&device->live, key, device->workload->buffer_count - 1);
    device->live_bytes += bytes;
    return true;
}

/* The driver gives only a sum for graphs, so one buffer stands for each value of it. */
static bool resize_graphs(struct vp_own_device *device, const struct vp_memory_event *event,
                          bool grows)
{
    struct vp_live_key key = {VP_KIND_GRAPH, 0};
    int64_t before = device->live_bytes;
    end_buffer(device, key, event->time_s);
    int64_t bytes = vp_sum(before - device->live_bytes, grows ? event->bytes : -event->bytes);
    return bytes <= 0 || begin_buffer(device, key, bytes, event);
}

static bool is_heard(struct vp_own_trace *trace, const struct vp_process *process)
{
    trace->process = trace->process ? trace->process : process;
    return process == trace->process;
}

void vp_own_trace_hear(struct vp_own_trace *trace, const struct vp_process *process,
                       const struct vp_memory_event *event)
{
    bool allocates = strcmp(event->action, "alloc") == 0;
    bool frees = strcmp(event->action, "free") == 0;
    if (!is_heard(trace, process) || event->kind > VP_KIND_ARRAY || !(allocates || frees))
        return;
    struct vp_own_device *device = &trace->devices[event->device];
    /* A handle that only its mapping keeps alive may see its value go to a newer one. */
    bool is_handle = event->kind == VP_KIND_HANDLE;
    struct vp_live_key key = {event->kind + (is_handle ? (uint64_t)event->bytes * VP_KINDS : 0),
                              event->key};
    if (!device->workload)
        vp_workload_add(&device->workload, NULL, "trace", event->device);
    if (event->kind == VP_KIND_GRAPH) {
        trace->is_past_limits |= !resize_graphs(device, event, allocates);
    } else if (allocates) {
        if (!is_handle)
            end_buffer(device, key, event->time_s); /* whose free was lost */
        trace->is_past_limits |= !begin_buffer(device, key, event->bytes, event);
    } else if (!end_buffer(device, key, event->time_s)) {
        device->unknown_frees++;
        device->unlisted_bytes = MAX(device->unlisted_bytes,
                                     vp_sum(event->after.live - device->live_bytes, event->bytes));
    }
    device->unlisted_bytes = MAX(device->unlisted_bytes, event->after.live - device->live_bytes);
}

void vp_own_trace_hear_state(struct vp_own_trace *trace, const struct vp_process *process,
                             int ordinal, const struct vp_tensor_state *state)
{
    struct vp_own_device *device = &trace->devices[ordinal];
    if (!is_heard(trace, process) ||
        ((device->stretch || device->opening) && state->sequence == device->sequence))
        return;
    vp_stretch_free(device->opening);
    device->opening = vp_stretch_open(state);
    device->sequence = state->sequence;
}

void vp_own_trace_hear_glimpse(struct vp_own_trace *trace, const struct vp_process *process,
                               int ordinal, const struct vp_tensor_state *state)
{
    struct vp_own_device *device = &trace->devices[ordinal];
    if (is_heard(trace, process))
        device->known_sequence = vp_max(device->known_sequence, state->sequence);
}

void vp_own_trace_hear_tensor(struct vp_own_trace *trace, const struct vp_process *process,
                              int ordinal, const struct vp_tensor_event *event)
{
    struct vp_own_device *device = &trace->devices[ordinal];
    if (!is_heard(trace, process))
        return;
    if (device->opening) {
        vp_stretch_free(device->stretch);
        device->stretch = device->opening;
        device->opening = NULL;
    } else if (!device->stretch) {
        device->stretch = vp_stretch_open(&(struct vp_tensor_state){0});
    }
    device->sequence++;
    vp_stretch_add(device->stretch, *event);
}

static void describe_tensors(struct vp_workload *workload, const struct vp_model_device *device,
                             struct vp_model *model)
{
    const struct vp_figures *run = &device->figures;
    if (device->peak_reserved_bytes != VP_UNKNOWN)
        workload->other_bytes = MAX(run->peak_live_bytes - device->peak_reserved_bytes, 0);
    vp_workload_note(workload, "The buffers are PyTorch's tensors, at the sizes of their blocks.");
    if (workload->tensors->state.sequence)
        vp_workload_note(workload,
                         vp_model_text(model,
                                       "They begin at %s, with the tensors that were live then.",
                                       vp_label_seconds(workload->tensors->state.time_s).text));
    if (workload->tensors->stops_early)
        vp_workload_note(workload, "The trace lacks the run's last tensor events.");
    if (run->peak_tensor_bytes > (int64_t)vp_workload_peak(workload).bytes)
        vp_workload_note(workload,
                         vp_model_text(model, "The whole run's peak was higher: %s in tensors.",
                                       vp_label_bytes(run->peak_tensor_bytes).text));
}

static void describe_allocations(struct vp_own_device *own, const struct vp_model_device *device,
                                 struct vp_model *model)
{
    struct vp_workload *workload = own->workload;
    workload->other_bytes = own->unlisted_bytes;
    if (own->unlisted_bytes || device->figures.alloc_count > workload->buffer_count)
        vp_workload_note(
            workload,
            vp_model_text(model,
                          "The trace lacks its start or another part, as when it has rotated. Left "
                          "out are that part's allocations, of which up to %s were live later, and "
                          "%" PRIu64 " frees of them. A larger --disk keeps more.",
                          vp_label_bytes(own->unlisted_bytes).text, own->unknown_frees));
    if (device->figures.peak_live_bytes > (int64_t)vp_workload_peak(workload).bytes)
        vp_workload_note(workload,
                         vp_model_text(model, "The whole run's peak was higher: %s live.",
                                       vp_label_bytes(device->figures.peak_live_bytes).text));
}

/* Takes what the device has. NULL if that is nothing. */
static struct vp_workload *make_workload(struct vp_own_trace *trace, int ordinal,
                                         struct vp_model *model)
{
    struct vp_own_device *own = &trace->devices[ordinal];
    if (!own->stretch && !own->opening && !(own->workload && own->workload->buffer_count))
        return NULL;
    const struct vp_model_device *device = vp_process_device(model->processes, ordinal);
    struct vp_cache_bounds cache = vp_own_cache_bounds(device, own->workload);
    struct vp_stretch **stretch = own->stretch ? &own->stretch : &own->opening;
    struct vp_workload *workload = NULL;
    if (*stretch && cache.sees_tensors) {
        vp_workload_add(&workload, NULL, "trace", ordinal);
        (*stretch)->stops_early =
            own->known_sequence > own->sequence || (own->stretch && own->opening);
        trace->is_past_limits |= !vp_stretch_play(*stretch, workload);
        *stretch = NULL;
        describe_tensors(workload, device, model);
    } else if (own->workload) {
        describe_allocations(own, device, model);
        workload = own->workload;
        own->workload = NULL;
    } else {
        return NULL;
    }
    workload->path = vp_model_text(model, "%s", model->processes->trace);
    workload->total_bytes = device->total_bytes;
    workload->refusal_count = device->figures.oom_count;
    workload->cache = cache;
    vp_own_find_failure(model->processes, device, workload, model);
    if (!isnan(device->trace_stop_s))
        vp_workload_note(workload, "The trace stops before the run does.");
    return workload;
}

static bool is_usable(const char *path, struct vp_model *model)
{
    const struct vp_process *first = model->processes, *process;
    int count;
    DL_COUNT(first, process, count);
    if (count > 1)
        vp_model_add_problem(model, path, VP_UNKNOWN,
                             "it holds %d processes. Name the file of one, such as %s", count,
                             first->trace ? first->trace : first->log);
    else if (first && !first->trace)
        vp_model_add_problem(model, path, VP_UNKNOWN,
                             "a log lists no allocations, and no trace lies beside it. Keep the "
                             ".trace file with it, and leave VRAMPOOL_TRACE on");
    else
        return first;
    return false;
}

struct vp_workload *vp_own_trace_finish(struct vp_own_trace *trace, const char *path,
                                        struct vp_model *model)
{
    struct vp_workload *list = NULL;
    bool usable = is_usable(path, model);
    for (int ordinal = 0; ordinal < VP_TRACE_DEVICES; ordinal++) {
        struct vp_own_device *device = &trace->devices[ordinal];
        struct vp_workload *workload = usable ? make_workload(trace, ordinal, model) : NULL;
        if (workload)
            DL_APPEND(list, workload);
        vp_live_clear(&device->live);
        vp_workloads_free(device->workload);
        vp_stretch_free(device->stretch);
        vp_stretch_free(device->opening);
    }
    if (usable && trace->is_past_limits) {
        vp_model_add_problem(model, path, VP_UNKNOWN,
                             "more than %" PRIu32 " buffers, or one above 512 GiB: past the limits",
                             VP_MOST_BUFFERS);
        vp_workloads_free(list);
        return NULL;
    }
    if (usable && !list)
        vp_model_add_problem(model, path, VP_UNKNOWN,
                             "the trace has no allocation of device memory");
    return list;
}
