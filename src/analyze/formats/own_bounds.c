#include "analyze/formats/own_bounds.h"

#include "base/caches.h"

#include <inttypes.h>
#include <sys/param.h>

static const char *cache_of(const struct vp_buffer *buffer)
{
    return buffer->stack ? buffer->stack->cache : NULL;
}

static const char *find_cache(const struct vp_model_device *device,
                              const struct vp_workload *allocations)
{
    for (uint32_t at = 0; allocations && at < allocations->buffer_count; at++) {
        if (cache_of(&allocations->buffers[at]))
            return cache_of(&allocations->buffers[at]);
    }
    /* A trace that has rotated may have only the holders. */
    for (size_t at = 0; at < device->at_peak.count; at++) {
        if (device->at_peak.of[at].stack->cache)
            return device->at_peak.of[at].stack->cache;
    }
    return NULL;
}

static int64_t peak_of_part(const struct vp_workload *allocations, bool is_cached)
{
    int64_t live = 0, peak = 0;
    for (uint32_t at = 0; allocations && at < allocations->step_count; at++) {
        const struct vp_step *step = &allocations->steps[at];
        const struct vp_buffer *buffer = &allocations->buffers[step->buffer];
        if ((cache_of(buffer) != NULL) == is_cached)
            live += step->frees ? -(int64_t)buffer->size : (int64_t)buffer->size;
        peak = MAX(peak, live);
    }
    return peak;
}

static bool uses_drivers_pools(const struct vp_workload *allocations)
{
    for (uint32_t at = 0; allocations && at < allocations->buffer_count; at++) {
        enum vp_kind kind = allocations->buffers[at].kind;
        if (kind == VP_KIND_STREAM_ORDERED || kind == VP_KIND_GRAPH)
            return true;
    }
    return false;
}

/* Our own pool's idle blocks go back on a full card, so they do not count. Memory that the driver's
 * pools reserve is a framework's cache under another name. */
static int64_t held_at_most(const struct vp_model_device *device,
                            const struct vp_workload *allocations)
{
    const struct vp_figures *run = &device->figures;
    const struct vp_reconciliation *whole = &device->reconciliation;
    int64_t bytes = MAX(run->peak_live_bytes, device->peak_reserved_bytes);
    if (uses_drivers_pools(allocations))
        bytes = MAX(bytes, run->peak_owned_bytes);
    if (bytes == VP_UNKNOWN || !whole->known)
        return bytes;
    int64_t untracked = whole->driver_bytes - whole->owned_bytes;
    /* Else the figure is the whole device's, and has other processes in it. */
    if (!whole->of_process)
        untracked = MAX(whole->parts[VP_PART_CONTEXTS], 0) + MAX(whole->parts[VP_PART_CODE], 0);
    bytes = vp_sum(bytes, untracked);
    return device->total_bytes > 0 ? MIN(bytes, device->total_bytes) : bytes;
}

static bool takes_a_share_of_the_card(const char *cache)
{
    return strcmp(cache, "JAX") == 0 || strcmp(cache, "TensorFlow") == 0;
}

struct vp_cache_bounds vp_own_cache_bounds(const struct vp_model_device *device,
                                           const struct vp_workload *allocations)
{
    int64_t tensor_bytes = device->figures.peak_tensor_bytes;
    if (tensor_bytes > 0)
        return (struct vp_cache_bounds){vp_pytorch, tensor_bytes, device->peak_reserved_bytes,
                                        held_at_most(device, allocations), .sees_tensors = true};
    const char *name = find_cache(device, allocations);
    if (!name)
        return (struct vp_cache_bounds){0};
    int64_t reserved_bytes = peak_of_part(allocations, true);
    return (struct vp_cache_bounds){
        name, peak_of_part(allocations, false), reserved_bytes ? reserved_bytes : VP_UNKNOWN,
        .enough_bytes = takes_a_share_of_the_card(name) ? device->total_bytes
                                                        : held_at_most(device, allocations)};
}

/* A file of format 1 has no count, but its listed refusals have outcomes. */
static int64_t count_errors(const struct vp_model_device *device)
{
    int64_t count = 0;
    for (int at = 0; at < device->listed_ooms; at++)
        count += device->ooms[at].outcome == VP_OUTCOME_ERROR;
    return MAX(count, device->figures.oom_error_count);
}

/* The last refusal, if no allocation follows it and the run did not end well. */
static const struct vp_oom *find_final_refusal(const struct vp_process *process,
                                               const struct vp_model_device *device,
                                               const struct vp_workload *workload)
{
    if (!device->listed_ooms || process->exit_status == 0 || process->ended == VP_ENDED_RUNNING)
        return NULL;
    const struct vp_oom *last = &device->ooms[device->listed_ooms - 1];
    const struct vp_buffer *buffers = workload->buffers;
    uint32_t count = workload->buffer_count;
    return count && workload->steps[buffers[count - 1].begin].time_s > last->time_s ? NULL : last;
}

static bool is_due_to_the_card(const struct vp_model_device *device, const struct vp_oom *oom)
{
    return device->limit_bytes <= 0 &&
           (oom->diagnosis == VP_DIAGNOSIS_LEAK || oom->diagnosis == VP_DIAGNOSIS_TOO_LARGE ||
            oom->diagnosis == VP_DIAGNOSIS_FRAGMENTATION) &&
           oom->facts.others.bytes <= 0;
}

void vp_own_find_failure(const struct vp_process *process, const struct vp_model_device *device,
                         struct vp_workload *workload, struct vp_model *model)
{
    const struct vp_oom *last = find_final_refusal(process, device, workload);
    workload->error_count = count_errors(device);
    workload->died_for_its_card =
        last && process->exit_status > 0 && is_due_to_the_card(device, last);
    for (const struct vp_model_device *other = process->devices; other; other = other->next) {
        if (other != device && count_errors(other))
            workload->failure = vp_model_text(model, "ran out of memory on GPU %d", other->ordinal);
    }
    if (workload->failure)
        return;
    if (process->exit_status > 0)
        workload->failure =
            vp_model_text(model, "ended with exit status %" PRId64, process->exit_status);
    else if (workload->cache.name && process->ended == VP_ENDED_KILLED)
        workload->failure = "was killed";
    else if (last && last->outcome == VP_OUTCOME_UNKNOWN)
        workload->failure = "was refused memory at its end";
    else if (process->has_missed_calls)
        workload->failure = VP_MISSED_CALLS;
}
