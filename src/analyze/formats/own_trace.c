#include "analyze/formats/own_trace.h"

#include "analyze/labels.h"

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

void vp_own_trace_hear(struct vp_own_trace *trace, const struct vp_process *process,
                       const struct vp_memory_event *event)
{
    bool allocates = strcmp(event->action, "alloc") == 0;
    bool frees = strcmp(event->action, "free") == 0;
    trace->process = trace->process ? trace->process : process;
    if (process != trace->process || event->kind > VP_KIND_ARRAY || !(allocates || frees))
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

static void describe(struct vp_own_device *own, const struct vp_device *device,
                     struct vp_model *model)
{
    struct vp_workload *workload = own->workload;
    workload->total_bytes = device->total_bytes;
    workload->other_bytes = own->unlisted_bytes;
    workload->refusal_count = device->figures.oom_count;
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
    if (!isnan(device->trace_stop_s))
        vp_workload_note(workload, "The trace stops before the run does.");
}

static bool is_usable(const struct vp_own_trace *trace, const char *path, struct vp_model *model)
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
    else if (trace->is_past_limits)
        vp_model_add_problem(model, path, VP_UNKNOWN,
                             "more than %" PRIu32 " buffers, or one above 512 GiB: past the limits",
                             VP_MOST_BUFFERS);
    else
        return first;
    return false;
}

struct vp_workload *vp_own_trace_finish(struct vp_own_trace *trace, const char *path,
                                        struct vp_model *model)
{
    struct vp_workload *list = NULL;
    bool usable = is_usable(trace, path, model);
    for (int ordinal = 0; ordinal < VP_TRACE_DEVICES; ordinal++) {
        struct vp_own_device *device = &trace->devices[ordinal];
        vp_live_clear(&device->live);
        if (usable && device->workload && device->workload->buffer_count) {
            device->workload->path = vp_model_text(model, "%s", model->processes->trace);
            describe(device, vp_process_device(model->processes, ordinal), model);
            DL_APPEND(list, device->workload);
        } else {
            vp_workloads_free(device->workload);
        }
    }
    if (usable && !list)
        vp_model_add_problem(model, path, VP_UNKNOWN,
                             "the trace has no allocation of device memory");
    return list;
}
