#include "analyze/workload/summary.h"

#include "analyze/model/listener.h"
#include "analyze/ooms/list.h"
#include "analyze/tensors/history.h"
#include "analyze/workload/alias_groups.h"
#include "analyze/workload/leaks.h"
#include "analyze/workload/tensors.h"
#include "base/caches.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <sys/param.h>

#define MOST_HOLDERS_BY_ID 10000
#define MOST_OOM_HOLDERS 256

struct walk {
    const struct vp_workload *workload;
    struct vp_model *model;
    struct vp_process *process;
    struct vp_model_device *device;
    struct vp_alias_groups groups;
    int64_t live_bytes;
};

/* A buffer with no stack goes by its id, unless it is a tensor, whose id would say nothing. */
static const struct vp_stack *stack_of(const struct walk *walk, const struct vp_buffer *buffer)
{
    static const struct vp_stack of_tensor = {.library = vp_pytorch};
    if (buffer->stack || walk->workload->tensors)
        return buffer->stack ? buffer->stack : &of_tensor;
    struct vp_model *model = walk->model;
    const char *name = buffer->name ? vp_model_text(model, "buffer %s", buffer->name)
                                    : vp_model_text(model, "buffer %" PRId64, buffer->number);
    struct vp_stack stack = {.where = name, .routine = name};
    return vp_model_keep(model, &stack, sizeof stack);
}

static struct vp_holders holders_now(const struct walk *walk)
{
    const struct vp_workload *workload = walk->workload;
    uint32_t count, *live = vp_alias_groups_live(&walk->groups, &count);
    struct vp_holders holders = {0};
    struct vp_holder rest = {.kind = VP_KIND_NONE, .stack = &vp_no_stack};
    for (uint32_t at = 0, named = 0; at < count; at++) {
        const struct vp_buffer *buffer = &workload->buffers[live[at]];
        const struct vp_stack *stack = buffer->stack;
        if (!stack && (workload->tensors || named++ < MOST_HOLDERS_BY_ID))
            stack = stack_of(walk, buffer);
        if (stack) {
            vp_holders_add(&holders, (struct vp_holder){(int64_t)buffer->size, 1, buffer->kind,
                                                        .stack = stack});
        } else {
            rest.bytes += (int64_t)buffer->size;
            rest.count++;
        }
    }
    free(live);
    vp_holders_group(&holders, VP_BY_STACK);
    if (rest.count)
        vp_holders_add(&holders, rest);
    return holders;
}

static struct vp_levels levels_of(const struct walk *walk)
{
    return (struct vp_levels){walk->live_bytes, VP_UNKNOWN, VP_UNKNOWN};
}

static void tell(const struct walk *walk, const struct vp_step *step)
{
    const struct vp_buffer *buffer = &walk->workload->buffers[step->buffer];
    struct vp_memory_event event = {.device = walk->device->ordinal,
                                    .time_s = step->time_s,
                                    .action = step->frees ? "free" : "alloc",
                                    .kind = buffer->kind,
                                    .bytes = (int64_t)buffer->size,
                                    .additional_owned_bytes = VP_UNKNOWN,
                                    .newly_mapped_bytes = VP_UNKNOWN,
                                    .after = levels_of(walk),
                                    .stack = stack_of(walk, buffer)};
    VP_TELL(walk->model, memory, walk->process, &event);
}

static void take_step(struct walk *walk, uint32_t index)
{
    const struct vp_workload *workload = walk->workload;
    const struct vp_step *step = &workload->steps[index];
    struct vp_resize resize = vp_alias_groups_step(&walk->groups);
    walk->live_bytes += (int64_t)resize.after - (int64_t)resize.before;

    const struct vp_step *next = index + 1 < workload->step_count ? step + 1 : step;
    bool by_step = walk->device->is_by_step;
    vp_timeline_add(walk->device->traced_levels, by_step ? index : step->time_s,
                    by_step ? index + 1 : next->time_s, levels_of(walk), NULL);
    if (VP_LISTENS(walk->model, memory))
        tell(walk, step);
}

static void take_refusals(const struct walk *walk, uint32_t steps_done)
{
    struct vp_model_device *device = walk->device;
    while (device->listed_ooms < vp_workload_listed_refusals(walk->workload)) {
        const struct vp_refusal *refusal = &walk->workload->refusals[device->listed_ooms];
        if (refusal->steps_before > steps_done)
            return;
        struct vp_oom *oom = &device->ooms[device->listed_ooms++];
        *oom = vp_oom_at(refusal->time_s);
        oom->requested_bytes = refusal->bytes;
        oom->live_bytes = walk->live_bytes;
        oom->outcome = refusal->is_recovered ? VP_OUTCOME_RECOVERED : VP_OUTCOME_ERROR;
        oom->stack = refusal->stack->count ? refusal->stack : NULL;
        oom->facts.free_bytes = refusal->free_bytes;
        oom->facts.cache = walk->workload->cache.name;
        oom->holders = holders_now(walk);
        vp_holders_cut(&oom->holders, MOST_OOM_HOLDERS);
    }
}

static void describe(const struct walk *walk, struct vp_workload_peak peak)
{
    const struct vp_workload *workload = walk->workload;
    struct vp_model_device *device = walk->device;
    struct vp_figures *figures = &device->figures;
    device->total_bytes = workload->total_bytes;
    device->other_bytes = workload->other_bytes;
    device->given_bytes = workload->given_bytes;
    device->traced = true;
    figures->live_bytes = walk->live_bytes;
    figures->peak_live_bytes = figures->window_peak_live_bytes = (int64_t)peak.bytes;
    figures->alloc_count = workload->buffer_count - workload->older_count;
    figures->free_count = workload->step_count - workload->buffer_count;
    figures->oom_count = workload->refusal_count;
    if (workload->refusal_count != VP_UNKNOWN)
        figures->oom_error_count = workload->error_count;
    if (workload->is_one_moment || !workload->step_count) {
        free(device->traced_levels);
        device->traced_levels = NULL;
    } else {
        device->peak_step = peak.step;
        device->live_peak_time_s = workload->steps[peak.step].time_s;
        figures->time_s = figures->window_s = workload->steps[workload->step_count - 1].time_s;
        walk->process->duration_s = fmax(walk->process->duration_s, figures->time_s);
    }
    for (const struct vp_note *note = workload->notes; note; note = note->next) {
        device->notes = vp_with_room(device->notes, device->note_count, sizeof *device->notes);
        device->notes[device->note_count++] = note->text;
    }
}

static int64_t growth_by(const struct vp_tensor_event *event)
{
    if (event->action == VP_TENSOR_SEGMENT_FREE)
        return -event->bytes;
    return event->action == VP_TENSOR_SEGMENT_ALLOC ? event->bytes : 0;
}

static void summarize_tensors(const struct walk *walk)
{
    const struct vp_stretch *stretch = walk->workload->tensors;
    struct vp_model_device *device = walk->device;
    struct vp_tensor_history *history = vp_tensor_history_begin(walk->model, walk->process, device);
    struct vp_tensor_moment kept[VP_MOST_OOMS] = {0};
    int64_t refusals = 0, reserved_bytes = stretch->state.reserved_bytes;
    vp_tensor_history_restart(history, &stretch->state);
    for (size_t at = 0; at < stretch->event_count; at++) {
        const struct vp_tensor_event *event = &stretch->events[at];
        vp_tensor_history_take(history, *event);
        if (reserved_bytes != VP_UNKNOWN && growth_by(event)) {
            reserved_bytes = MIN(MAX(vp_sum(reserved_bytes, growth_by(event)), 0),
                                 stretch->state.peak_reserved_bytes);
            vp_tensor_history_take(
                history, (struct vp_tensor_event){VP_TENSOR_RESERVED, event->time_s,
                                                  .bytes = reserved_bytes, .stack = &vp_no_stack});
        }
        /* Each costs a walk over the live tensors, so only those that are listed are kept. */
        if (event->action == VP_TENSOR_ERROR &&
            (++refusals < VP_MOST_OOMS || refusals == walk->workload->refusal_count))
            vp_tensor_history_keep(history, (int)MIN(refusals, VP_MOST_OOMS) - 1, event->time_s,
                                   event->stack);
    }
    vp_tensor_history_finish(history, NULL, kept);
    for (int at = 0; at < device->listed_ooms; at++)
        device->ooms[at].tensors = kept[at];

    struct vp_figures *figures = &device->figures;
    figures->tensor_bytes = figures->live_bytes;
    figures->peak_tensor_bytes = figures->window_peak_tensor_bytes = figures->peak_live_bytes;
    if (reserved_bytes != VP_UNKNOWN)
        figures->framework_cached_bytes = MAX(reserved_bytes - figures->tensor_bytes, 0);
}

static void summarize(struct walk walk)
{
    const struct vp_workload *workload = walk.workload;
    struct vp_model_device *device = walk.device =
        vp_process_device(walk.process, workload->device);
    struct vp_workload_peak peak = vp_workload_peak(workload);
    walk.groups = vp_alias_groups_open(workload);
    device->traced_levels = vp_model_allocate(sizeof *device->traced_levels);
    device->is_by_step = !workload->step_count || isnan(workload->steps[0].time_s);
    take_refusals(&walk, 0);
    for (uint32_t index = 0; index < workload->step_count; index++) {
        take_step(&walk, index);
        if (index == peak.step)
            device->at_peak = holders_now(&walk);
        take_refusals(&walk, index + 1);
    }
    device->at_end = holders_now(&walk);
    describe(&walk, peak);
    if (workload->tensors)
        summarize_tensors(&walk);
    else
        vp_workload_find_leaks(workload, walk.process, walk.model);
    vp_alias_groups_close(&walk.groups);
}

void vp_workloads_summarize(const struct vp_workload *list, struct vp_model *model)
{
    struct vp_process *process = vp_model_add_process(model, NULL);
    process->file = list->path;
    process->file_format = list->format;
    process->program = vp_model_copy(basename(list->path));
    process->duration_s = NAN;
    if (VP_LISTENS(model, sample) && !VP_LISTENS(model, memory))
        vp_model_add_problem(model, list->path, VP_UNKNOWN,
                             "only a vrampool log has samples. Try --table events or holders");
    for (const struct vp_workload *workload = list; workload; workload = workload->next)
        summarize((struct walk){.workload = workload, .model = model, .process = process});
}
