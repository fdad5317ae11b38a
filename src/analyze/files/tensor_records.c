#include "analyze/files/tensor_records.h"

#include "analyze/files/traced_ooms.h"
#include "analyze/model/listener.h"
#include "analyze/tensors/history.h"

#include <math.h>
#include <stdlib.h>
#include <utlist.h>

#define NS_A_SECOND 1e9
#define LATEST_NS (UINT64_C(1) << 62)

struct vp_tensor_records {
    uint64_t now; /* tensors have a clock of their own, since chapters go back in time */

    /* The state being read. It counts only once it has ended. */
    struct vp_past_device *past;
    uint64_t state_time;
    struct vp_tensor_state state;
    struct vp_tensor_levels staged_levels;
    size_t tensor_capacity, segment_capacity, level_capacity;

    struct vp_tensor_levels levels[VP_TRACE_DEVICES];
    uint64_t following, given_up; /* a bit a device. The first: its events are expected */
};

static double seconds_of(uint64_t ns)
{
    return (double)vp_min(ns, LATEST_NS) / NS_A_SECOND;
}

static struct vp_progress decode_progress(struct vp_record *record)
{
    uint64_t packed = vp_decode(record);
    return (struct vp_progress){packed >> 3, vp_decode(record), packed & 1, packed & 2, packed & 4};
}

static const struct vp_stack *decode_stack(struct vp_history *history, struct vp_record *record)
{
    uint64_t id = vp_decode(record);
    struct vp_past_site *site;
    HASH_FIND(hh, history->sites, &id, sizeof id, site);
    return site ? vp_history_stack(history, site) : &vp_no_stack;
}

static void take_state(struct vp_history *history, struct vp_record *record)
{
    struct vp_tensor_records *records = history->tensor_records;
    struct vp_tensor_state *state = &records->state;
    uint64_t ordinal = vp_decode(record), kind = vp_decode(record);
    records->past = ordinal < VP_TRACE_DEVICES ? vp_history_device(history, (int)ordinal) : NULL;
    records->state_time = vp_decode(record);
    state->kind = kind <= VP_STATE_GIVEN_UP ? (enum vp_tensor_state_kind)kind : VP_STATE_GLIMPSE;
    state->time_s = seconds_of(records->state_time);
    state->knows_births = true;
    state->sequence = vp_decode(record);
    state->progress = decode_progress(record);
    state->reserved_bytes = vp_sane(vp_decode(record));
    state->peak_reserved_bytes = vp_sane(vp_decode(record));
    state->peak_bytes = vp_sane(vp_decode(record));
    state->reserved_at_peak_bytes = vp_sane(vp_decode(record));
    state->peak_time_s = seconds_of(vp_decode(record));
    state->peak_progress = decode_progress(record);
    records->staged_levels.window_s = seconds_of(vp_decode(record));
    records->staged_levels.window_count = vp_min(vp_decode(record), VP_MOST_LEVELS);
    state->tensor_count = state->segment_count = records->staged_levels.stack_count = 0;
}

static void take_entries(struct vp_history *history, struct vp_record *record)
{
    struct vp_tensor_records *records = history->tensor_records;
    struct vp_tensor_state *state = &records->state;
    for (uint64_t flags; (flags = vp_decode(record));) {
        uint64_t address = vp_decode(record);
        int64_t bytes = vp_sane(vp_decode(record));
        if (flags & VP_ENTRY_SEGMENT) {
            state->segments = vp_model_grow(state->segments, state->segment_count,
                                            &records->segment_capacity, sizeof *state->segments);
            state->segments[state->segment_count++] =
                (struct vp_older_segment){address, bytes, flags & VP_ENTRY_EXPANDABLE};
            continue;
        }
        struct vp_older_tensor tensor = {address, bytes, vp_sane(vp_decode(record)),
                                         .is_live = flags & VP_ENTRY_LIVE,
                                         .was_at_peak = flags & VP_ENTRY_AT_PEAK};
        tensor.stack = decode_stack(history, record);
        tensor.born = decode_progress(record);
        if (!tensor.is_live)
            tensor.died = decode_progress(record);
        state->tensors = vp_model_grow(state->tensors, state->tensor_count,
                                       &records->tensor_capacity, sizeof *state->tensors);
        state->tensors[state->tensor_count++] = tensor;
    }
}

static void take_levels(struct vp_history *history, struct vp_record *record)
{
    struct vp_tensor_records *records = history->tensor_records;
    struct vp_tensor_levels *levels = &records->staged_levels;
    struct vp_stack_levels own = {.stack = decode_stack(history, record)};
    uint64_t bytes = 0, count = 0;
    for (size_t at = 0; at < levels->window_count; at++) {
        own.bytes[at] = vp_sane(bytes += vp_unzigzag(vp_decode(record)));
        own.count[at] = vp_sane(count += vp_unzigzag(vp_decode(record)));
    }
    levels->stacks = vp_model_grow(levels->stacks, levels->stack_count, &records->level_capacity,
                                   sizeof *levels->stacks);
    levels->stacks[levels->stack_count++] = own;
}

static void note_time(struct vp_history *history, double time_s)
{
    history->process->duration_s = fmax(history->process->duration_s, time_s);
}

static void take_state_end(struct vp_history *history)
{
    struct vp_tensor_records *records = history->tensor_records;
    const struct vp_tensor_state *state = &records->state;
    struct vp_past_device *past = records->past;
    int ordinal = past->device->ordinal;
    uint64_t bit = UINT64_C(1) << ordinal;
    records->past = NULL;
    records->following &= ~bit;
    note_time(history, state->time_s);
    if (state->kind == VP_STATE_GIVEN_UP)
        records->given_up |= bit;
    if (records->given_up & bit)
        return;
    if (!past->tensors)
        past->tensors = vp_tensor_history_begin(history->model, history->process, past->device);
    if (records->staged_levels.window_count) {
        free(records->levels[ordinal].stacks);
        records->levels[ordinal] = records->staged_levels;
        records->staged_levels.stacks = NULL;
        records->level_capacity = 0;
    }
    if (state->kind == VP_STATE_OPENING) {
        records->now = records->state_time;
        records->following |= bit;
        vp_tensor_history_restart(past->tensors, state);
        VP_TELL(history->model, tensor_state, history->process, ordinal, state);
    } else {
        vp_tensor_history_glimpse(past->tensors, state);
        VP_TELL(history->model, tensor_glimpse, history->process, ordinal, state);
    }
}

static void take_event(struct vp_history *history, struct vp_record *record)
{
    struct vp_tensor_records *records = history->tensor_records;
    records->now += vp_decode(record);
    uint64_t packed = vp_decode(record), ordinal = packed >> 5;
    if (ordinal >= VP_TRACE_DEVICES || !(records->following >> ordinal & 1) ||
        (packed & 15) >= VP_TENSOR_ACTIONS)
        return;
    struct vp_tensor_event event = {packed & 15, seconds_of(records->now),
                                    .is_expandable = packed & 16};
    event.stack = decode_stack(history, record);
    event.address = vp_decode(record);
    event.bytes = vp_sane(vp_decode(record));
    note_time(history, event.time_s);
    vp_tensor_history_take(history->devices[ordinal]->tensors, event);
    VP_TELL(history->model, tensor, history->process, (int)ordinal, &event);
}

void vp_tensor_records_take(struct vp_history *history, struct vp_record *record)
{
    if (!history->tensor_records)
        history->tensor_records = vp_model_allocate(sizeof *history->tensor_records);
    bool is_in_state = history->tensor_records->past;
    if (record->type == VP_RECORD_TENSOR)
        take_event(history, record);
    else if (record->type == VP_RECORD_TENSOR_STATE)
        take_state(history, record);
    else if (is_in_state && record->type == VP_RECORD_TENSOR_ENTRIES)
        take_entries(history, record);
    else if (is_in_state && record->type == VP_RECORD_TENSOR_LEVELS)
        take_levels(history, record);
    else if (is_in_state)
        take_state_end(history);
}

static void drop_findings_after(struct vp_model *model, const struct vp_finding *last)
{
    while (model->findings && model->findings->prev != last) {
        struct vp_finding *finding = model->findings->prev;
        DL_DELETE(model->findings, finding);
        free(finding->message);
        free(finding);
    }
}

static void forget_tensors(struct vp_history *history, struct vp_model_device *device)
{
    vp_tensor_moment_free(&device->tensors_at_peak);
    vp_tensor_moment_free(&device->tensors_at_end);
    free(device->tensor_timeline);
    free(device->first_steps);
    device->tensor_timeline = device->first_steps = NULL;
    device->peak_reserved_bytes = device->figures.tensor_bytes = VP_UNKNOWN;
    device->figures.framework_cached_bytes = device->figures.peak_tensor_bytes = VP_UNKNOWN;
    device->figures.window_peak_tensor_bytes = VP_UNKNOWN;
    vp_model_add_doubt(
        history->model, history->process->trace, VP_UNKNOWN,
        "tensors are not shown, since the count of them lost track of PyTorch's own");
}

void vp_tensor_records_finish(struct vp_history *history)
{
    struct vp_tensor_records *records = history->tensor_records;
    if (!records)
        return;
    for (int ordinal = 0; ordinal < VP_TRACE_DEVICES; ordinal++) {
        struct vp_past_device *past = history->devices[ordinal];
        struct vp_tensor_levels *levels = &records->levels[ordinal];
        struct vp_tensor_moment kept[VP_MOST_OOMS] = {0};
        bool is_given_up = records->given_up >> ordinal & 1;
        if (past && past->tensors) {
            struct vp_finding *last =
                history->model->findings ? history->model->findings->prev : NULL;
            vp_tensor_history_finish(past->tensors, levels->window_count ? levels : NULL, kept);
            if (is_given_up)
                drop_findings_after(history->model, last);
            for (int slot = 0; is_given_up && slot < VP_MOST_OOMS; slot++)
                vp_tensor_moment_free(&kept[slot]);
            past->tensors = NULL;
            vp_traced_ooms_take_tensors(past, kept);
            /* Without its events, a glimpse speaks for its own time alone. */
            if (records->following >> ordinal & 1 || history->exited)
                history->tensors_known_to_end |= UINT64_C(1) << ordinal;
        }
        if (past && is_given_up)
            forget_tensors(history, past->device);
        free(levels->stacks);
    }
    free(records->state.tensors);
    free(records->state.segments);
    free(records->staged_levels.stacks);
    free(records);
}

void vp_tensor_figures_complete(const struct vp_history *history, struct vp_model_device *device)
{
    struct vp_figures *figures = &device->figures;
    struct vp_tensor_moment *peak = &device->tensors_at_peak, *end = &device->tensors_at_end;
    if (!end->known)
        return;
    bool is_to_end =
        history->tensors_known_to_end >> device->ordinal & 1 && isnan(device->trace_stop_s);
    bool is_after_samples = !device->sample_count || end->time_s >= device->latest.time_s;
    if (device->rebuilt && (is_to_end || is_after_samples)) {
        figures->tensor_bytes = end->tensor_bytes;
        figures->framework_cached_bytes =
            (int64_t)vp_excess((uint64_t)end->reserved_bytes, (uint64_t)end->tensor_bytes);
    }
    if (is_to_end)
        end->time_s = history->process->duration_s;
    /* Holders of an earlier moment must not pass for those of the peak. */
    if (peak->tensor_bytes < figures->peak_tensor_bytes)
        vp_tensor_moment_free(peak);
    else
        figures->peak_tensor_bytes = figures->window_peak_tensor_bytes = peak->tensor_bytes;
}
