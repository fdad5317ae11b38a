#include "analyze/tensors/history.h"

#include "analyze/tensors/capture.h"
#include "analyze/tensors/categories.h"
#include "analyze/tensors/chart.h"
#include "analyze/tensors/first_steps.h"
#include "analyze/tensors/leaks.h"
#include "analyze/tensors/segments.h"

#include <math.h>
#include <stdlib.h>
#include <sys/param.h>
#include <utlist.h>

/* The places after those of the errors. */
enum {
    PEAK = VP_MOST_OOMS,
    END,
    CAPTURES
};

/* A moment that was asked for before its events came. */
struct wish {
    double time_s;
    const struct vp_stack *asker;
};

struct vp_tensor_history {
    struct vp_model_device *device;
    struct vp_tensor_leaks *leaks;
    struct vp_tensor_chart *chart;
    struct vp_first_steps first_steps;
    struct vp_maker *makers;

    bool has_events;      /* the present comes from a stretch, and not from a glimpse */
    bool is_at_error;     /* it is a glimpse of an error that has not been kept yet */
    bool infers_progress; /* from the stacks, since the file has no passes or steps */
    bool counts_steps;    /* from the first */
    uint64_t sequence;    /* the file's count of events */
    uint64_t event;       /* ours, which never goes back */
    uint64_t error_event;
    double now_s, opened_s;
    struct vp_progress progress;
    bool has_model_run;
    uint64_t model_ran_at; /* the latest event of a forward or backward pass */
    bool has_built_module; /* since then */
    int64_t errors_in_setup;
    struct {
        const char *where;
        uint64_t step;
    } first_state; /* that an optimizer made */
    bool has_rival_optimizers;
    int64_t bytes, reserved_bytes, peak_reserved_bytes;
    struct vp_past_tensor *tensors;
    struct vp_ranges segments;

    struct vp_moment_capture captures[CAPTURES];
    uint64_t capturing, wishing; /* a bit for each place */
    struct wish wishes[VP_MOST_OOMS];
};

struct vp_tensor_history *vp_tensor_history_begin(struct vp_model *model,
                                                  const struct vp_process *process,
                                                  struct vp_model_device *device)
{
    struct vp_tensor_history *history = vp_model_allocate(sizeof *history);
    history->device = device;
    history->leaks = vp_tensor_leaks_begin(model, process, device);
    history->chart = vp_tensor_chart_begin();
    history->first_steps.chart = vp_tensor_chart_begin();
    history->reserved_bytes = history->peak_reserved_bytes = VP_UNKNOWN;
    return history;
}

static struct vp_maker *maker_of(struct vp_tensor_history *history, const struct vp_stack *stack)
{
    struct vp_maker *maker;
    HASH_FIND_PTR(history->makers, &stack, maker);
    if (!maker) {
        maker = vp_model_allocate(sizeof *maker);
        maker->stack = stack;
        maker->origin = vp_origin_of(stack);
        HASH_ADD_PTR(history->makers, stack, maker);
    }
    return maker;
}

static enum vp_phase phase_of(struct vp_progress progress, const struct vp_origin *asker)
{
    if (asker && asker->in_optimizer)
        return VP_PHASE_OPTIMIZER;
    if (progress.in_pass || (asker && asker->in_backward))
        return VP_PHASE_BACKWARD;
    if (asker && asker->in_forward)
        return asker->in_loss ? VP_PHASE_LOSS : VP_PHASE_FORWARD;
    return asker && asker->makes_weights && !progress.passes ? VP_PHASE_SETUP : VP_PHASE_UNKNOWN;
}

static struct vp_moment_capture *capture_now(struct vp_tensor_history *history, int place,
                                             const struct vp_origin *asker)
{
    struct vp_moment_capture *capture = &history->captures[place];
    vp_capture_reset(capture);
    capture->event = history->event;
    capture->progress = history->progress;
    capture->moment.known = true;
    capture->moment.time_s = history->now_s;
    capture->moment.tensor_bytes = history->bytes;
    capture->moment.reserved_bytes = history->reserved_bytes;
    capture->moment.phase = phase_of(history->progress, asker);
    history->capturing |= UINT64_C(1) << place;
    return capture;
}

static void note_level(struct vp_tensor_history *history, bool follows_gap)
{
    double time_s = isnan(history->now_s) ? (double)history->sequence : history->now_s;
    vp_tensor_chart_note(history->chart, time_s, history->event, history->bytes,
                         history->reserved_bytes, follows_gap);
    vp_first_steps_note(&history->first_steps, history->progress, history->event, history->bytes,
                        history->reserved_bytes, follows_gap);
}

/* Optimizers that take turns, as a GAN's do, step more often than the program's loop turns. */
static void note_optimizer(struct vp_tensor_history *history, const struct vp_past_tensor *state)
{
    const char *where = state->maker->stack->where;
    if (!history->first_state.where) {
        history->first_state.where = where;
        history->first_state.step = state->born.steps;
    } else if (where && state->born.steps != history->first_state.step) {
        history->has_rival_optimizers |= strcmp(where, history->first_state.where) != 0;
    }
}

static void end_tensor(struct vp_tensor_history *history, struct vp_past_tensor *tensor,
                       bool was_freed)
{
    tensor->met_error = tensor->born_at <= history->error_event;
    enum vp_category category = vp_category_judge(tensor, history->progress, was_freed);
    struct vp_holder holder = {tensor->bytes, tensor->count, VP_KIND_TENSOR, tensor->maker->stack,
                               category};
    if (category == VP_OPTIMIZER && tensor->born.in_step)
        note_optimizer(history, tensor);
    if (!was_freed && category != VP_TEMPORARY)
        tensor->maker->lasting = category;
    if (history->has_events) {
        vp_tensor_chart_add(history->chart, tensor->born_at, category, tensor->bytes);
        vp_tensor_chart_add(history->first_steps.chart, tensor->born_at, category, tensor->bytes);
    }
    for (uint64_t left = history->capturing; left; left &= left - 1) {
        struct vp_moment_capture *capture = &history->captures[__builtin_ctzll(left)];
        if (tensor->born_at <= capture->event)
            vp_capture_add(capture, tensor->address, holder);
    }
    history->bytes -= MIN(tensor->bytes, history->bytes);
}

/* The file loses sight of all that lives. */
static void end_stretch(struct vp_tensor_history *history)
{
    struct vp_past_tensor *tensor = history->tensors, *next;
    HASH_CLEAR(hh, history->tensors);
    for (; tensor; tensor = next) {
        next = tensor->hh.next;
        end_tensor(history, tensor, false);
        free(tensor);
    }
    for (struct vp_maker *maker = history->makers; maker; maker = maker->hh.next) {
        LL_FOREACH_SAFE (maker->groups, tensor, next) {
            if (tensor->bytes || tensor->count)
                end_tensor(history, tensor, false);
            free(tensor);
        }
        maker->groups = NULL;
    }
    vp_segments_remove(&history->segments, 0, UINT64_MAX);
    history->bytes = 0;
    history->capturing = 0;
}

static struct vp_past_tensor *find_tensor(const struct vp_tensor_history *history, uint64_t address)
{
    struct vp_past_tensor *tensor;
    HASH_FIND(hh, history->tensors, &address, sizeof address, tensor);
    return tensor;
}

static void free_tensor(struct vp_tensor_history *history, struct vp_past_tensor *tensor)
{
    HASH_DELETE(hh, history->tensors, tensor);
    end_tensor(history, tensor, true);
    free(tensor);
}

static void add_tensor(struct vp_tensor_history *history, struct vp_past_tensor model)
{
    struct vp_past_tensor *tensor = find_tensor(history, model.address);
    if (tensor) /* its free was lost */
        free_tensor(history, tensor);
    tensor = vp_model_allocate(sizeof *tensor);
    *tensor = model;
    tensor->born_at = history->event;
    tensor->is_parameter = tensor->is_from_setup && tensor->maker->makes_parameters;
    if (tensor->address)
        HASH_ADD(hh, history->tensors, address, sizeof tensor->address, tensor);
    else
        LL_PREPEND(tensor->maker->groups, tensor);
    history->bytes = vp_sum(history->bytes, tensor->bytes);
}

/* Which of its stack's groups a tensor is in is unknown, so it is taken from each in turn. The
 * stack's sums stay exact. Returns false if there was nothing to take. */
static bool free_from_groups(struct vp_tensor_history *history, const struct vp_tensor_event *event)
{
    int64_t bytes = event->bytes, count = 1;
    struct vp_past_tensor *group;
    LL_FOREACH (maker_of(history, event->stack)->groups, group) {
        struct vp_past_tensor part = *group;
        part.bytes = MIN(bytes, group->bytes);
        part.count = MIN(count, group->count);
        group->bytes -= part.bytes;
        group->count -= part.count;
        bytes -= part.bytes;
        count -= part.count;
        if (part.bytes || part.count)
            end_tensor(history, &part, true);
    }
    return bytes < event->bytes;
}

static struct vp_past_tensor past_of(struct vp_tensor_history *history,
                                     const struct vp_tensor_state *state,
                                     const struct vp_older_tensor *older)
{
    struct vp_maker *maker = maker_of(history, older->stack);
    const struct vp_origin *origin = &maker->origin;
    struct vp_progress born =
        state->knows_births ? older->born : (struct vp_progress){.in_pass = origin->in_backward};
    history->has_model_run |= origin->in_forward || origin->in_backward;
    return (struct vp_past_tensor){older->address,
                                   older->bytes,
                                   older->count,
                                   maker,
                                   born,
                                   .is_from_setup = !born.passes && older->stack->count &&
                                                    !origin->in_forward && !origin->in_backward &&
                                                    !origin->in_optimizer};
}

/* What a stretch of events showed of the peak is finer than a state's word for it. */
static bool begin_peak(struct vp_tensor_history *history, const struct vp_tensor_state *state)
{
    const struct vp_tensor_moment *known = &history->captures[PEAK].moment;
    if (!state->peak_bytes || (known->known && known->tensor_bytes == state->peak_bytes))
        return false;
    struct vp_moment_capture *peak = capture_now(history, PEAK, NULL);
    peak->progress = state->peak_progress;
    peak->moment.time_s = state->peak_time_s;
    peak->moment.tensor_bytes = state->peak_bytes;
    peak->moment.reserved_bytes = state->reserved_at_peak_bytes;
    peak->moment.phase = phase_of(state->peak_progress, NULL);
    return true;
}

static void take_state(struct vp_tensor_history *history, const struct vp_tensor_state *state)
{
    end_stretch(history);
    history->infers_progress = !state->knows_births;
    history->counts_steps = state->knows_births || !state->tensor_count;
    history->progress = state->knows_births ? state->progress : (struct vp_progress){0};
    history->sequence = state->sequence;
    history->now_s = history->opened_s = state->time_s;
    history->reserved_bytes = state->reserved_bytes;
    history->peak_reserved_bytes =
        MAX(history->peak_reserved_bytes, MAX(state->peak_reserved_bytes, state->reserved_bytes));
    history->event++;
    bool takes_peak = begin_peak(history, state);
    for (int is_later = 0; is_later < 2; is_later++, history->event++) {
        for (size_t at = 0; at < state->tensor_count; at++) {
            const struct vp_older_tensor *older = &state->tensors[at];
            if (older->is_live && older->was_at_peak != is_later)
                add_tensor(history, past_of(history, state, older));
        }
    }
    for (size_t at = 0; takes_peak && at < state->tensor_count; at++) {
        const struct vp_older_tensor *older = &state->tensors[at];
        if (older->is_live)
            continue;
        struct vp_past_tensor freed = past_of(history, state, older);
        freed.is_parameter = freed.is_from_setup && freed.maker->makes_parameters;
        vp_capture_add(&history->captures[PEAK], 0,
                       (struct vp_holder){freed.bytes, freed.count, VP_KIND_TENSOR, older->stack,
                                          vp_category_judge(&freed, older->died, true)});
    }
    for (size_t at = 0; at < state->segment_count; at++)
        vp_segments_add(&history->segments, state->segments[at]);
    if (history->has_model_run)
        vp_parameters_find(history->tensors, 0);
    if (history->bytes > history->captures[PEAK].moment.tensor_bytes)
        capture_now(history, PEAK, NULL);
}

void vp_tensor_history_restart(struct vp_tensor_history *history,
                               const struct vp_tensor_state *state)
{
    if (history->has_events && history->sequence == state->sequence && state->knows_births)
        return;
    take_state(history, state);
    history->has_events = true;
    history->is_at_error = false;
    if (state->knows_births && state->sequence) /* the first steps may be gone */
        vp_tensor_chart_open_with_gap(history->chart);
    note_level(history, true);
    vp_tensor_leaks_restart(history->leaks, state);
}

void vp_tensor_history_glimpse(struct vp_tensor_history *history,
                               const struct vp_tensor_state *state)
{
    take_state(history, state);
    history->has_events = false;
    history->is_at_error = state->kind == VP_STATE_AT_ERROR;
    if (history->is_at_error)
        history->error_event = history->event;
}

static void keep_now(struct vp_tensor_history *history, int slot, double time_s,
                     const struct vp_stack *asker)
{
    struct vp_moment_capture *capture =
        capture_now(history, slot, asker ? &maker_of(history, asker)->origin : NULL);
    capture->moment.time_s = time_s;
    vp_segments_capture(&history->segments, capture);
}

void vp_tensor_history_keep(struct vp_tensor_history *history, int slot, double time_s,
                            const struct vp_stack *asker)
{
    uint64_t bit = UINT64_C(1) << slot;
    vp_capture_reset(&history->captures[slot]);
    history->capturing &= ~bit;
    history->wishing = history->has_events ? history->wishing & ~bit : history->wishing | bit;
    history->wishes[slot] = (struct wish){time_s, asker};
    if (history->has_events || history->is_at_error)
        keep_now(history, slot, time_s, asker);
    history->is_at_error = false;
}

static void grant_wishes_before(struct vp_tensor_history *history, double time_s)
{
    for (uint64_t left = history->wishing; left; left &= left - 1) {
        int slot = __builtin_ctzll(left);
        const struct wish *wish = &history->wishes[slot];
        if (wish->time_s >= time_s)
            continue;
        history->wishing &= ~(UINT64_C(1) << slot);
        if (wish->time_s >= history->opened_s)
            keep_now(history, slot, wish->time_s, wish->asker);
    }
}

static void take_progress(struct vp_tensor_history *history, enum vp_tensor_action action)
{
    vp_progress_apply(&history->progress, action);
    history->has_model_run |= action == VP_TENSOR_PASS_BEGIN;
    if (action == VP_TENSOR_PASS_END && history->progress.passes == 1)
        vp_parameters_find(history->tensors, 0);
}

static void infer(struct vp_tensor_history *history, enum vp_tensor_action action)
{
    take_progress(history, action);
    vp_tensor_leaks_take(history->leaks,
                         &(struct vp_tensor_event){action, history->now_s, .stack = &vp_no_stack});
}

/* Where only Python's frames were recorded, the backward pass has none. */
static void infer_progress(struct vp_tensor_history *history, const struct vp_maker *maker)
{
    if (!maker->stack->count)
        return;
    if (maker->origin.in_backward != history->progress.in_pass)
        infer(history, maker->origin.in_backward ? VP_TENSOR_PASS_BEGIN : VP_TENSOR_PASS_END);
    if (maker->origin.in_optimizer != history->progress.in_step)
        infer(history, maker->origin.in_optimizer ? VP_TENSOR_STEP : VP_TENSOR_STEP_END);
}

/* A model that is built after another has run has a setup of its own. */
static void find_later_parameters(struct vp_tensor_history *history, const struct vp_origin *origin)
{
    if (!origin->in_forward && !origin->in_backward) {
        history->has_built_module |=
            history->has_model_run && origin->makes_weights && origin->constructor;
        return;
    }
    if (history->has_built_module)
        vp_parameters_find(history->tensors, history->model_ran_at + 1);
    history->has_built_module = false;
    history->model_ran_at = history->event;
}

static void take_alloc(struct vp_tensor_history *history, const struct vp_tensor_event *event)
{
    struct vp_maker *maker = maker_of(history, event->stack);
    if (history->infers_progress)
        infer_progress(history, maker);
    find_later_parameters(history, &maker->origin);
    if (maker->origin.in_forward && !history->has_model_run) {
        history->has_model_run = true;
        vp_parameters_find(history->tensors, 0);
    }
    add_tensor(history,
               (struct vp_past_tensor){event->address, event->bytes, 1, maker, history->progress,
                                       .is_from_setup = !history->has_model_run});
    if (history->bytes > history->captures[PEAK].moment.tensor_bytes)
        capture_now(history, PEAK, &maker->origin);
}

/* Returns false for a tensor that the file never showed. */
static bool take_free(struct vp_tensor_history *history, struct vp_tensor_event *event)
{
    struct vp_past_tensor *tensor = find_tensor(history, event->address);
    if (!tensor)
        return free_from_groups(history, event);
    event->stack = tensor->maker->stack;
    event->bytes = tensor->bytes;
    free_tensor(history, tensor);
    return true;
}

void vp_tensor_history_take(struct vp_tensor_history *history, struct vp_tensor_event event)
{
    bool is_real = true;
    if (!history->has_events) /* its opening state was lost */
        return;
    if (history->wishing)
        grant_wishes_before(history, event.time_s);
    history->now_s = event.time_s < history->now_s ? history->now_s : event.time_s;
    history->sequence++;
    note_level(history, false);
    history->event++;
    switch (event.action) {
    case VP_TENSOR_ALLOC:
        take_alloc(history, &event);
        break;
    case VP_TENSOR_FREE:
        is_real = take_free(history, &event);
        break;
    case VP_TENSOR_SEGMENT_ALLOC:
        vp_segments_add(&history->segments,
                        (struct vp_older_segment){event.address, event.bytes, event.is_expandable});
        break;
    case VP_TENSOR_SEGMENT_FREE:
        vp_segments_remove(&history->segments, event.address, (uint64_t)event.bytes);
        break;
    case VP_TENSOR_RESERVED:
        history->reserved_bytes = event.bytes;
        history->peak_reserved_bytes = MAX(history->peak_reserved_bytes, event.bytes);
        break;
    case VP_TENSOR_ERROR:
        history->error_event = history->event;
        if (!history->has_model_run && history->errors_in_setup++ < VP_MOST_OOMS)
            vp_loaded_weights_find(history->tensors);
        break;
    default:
        take_progress(history, event.action);
    }
    note_level(history, false);
    if (is_real)
        vp_tensor_leaks_take(history->leaks, &event);
}

struct gap {
    struct vp_tensor_history *history;
    const struct vp_tensor_levels *levels;
};

/* Between the stretches, what stayed throughout has its category. The log's samples give the total,
 * and the rest of that counts as other. */
static void fill_gap(const void *self, double from_s, double to_s, struct vp_tensor_slot *slot)
{
    const struct gap *gap = self;
    const struct vp_tensor_levels *levels = gap->levels;
    int64_t stayed = 0, highest = vp_timeline_tensors(&gap->history->device->sampled, from_s, to_s);
    size_t stacks =
        levels && levels->window_count && levels->window_s > 0 ? levels->stack_count : 0;
    size_t window = stacks ? (size_t)fmin(fmax((from_s + to_s) / 2 / levels->window_s, 0),
                                          (double)(levels->window_count - 1))
                           : 0;
    for (size_t at = 0; at < stacks; at++) {
        enum vp_category category = maker_of(gap->history, levels->stacks[at].stack)->lasting;
        int64_t *bytes = &slot->bytes[category ? category : VP_OTHER];
        *bytes = vp_sum(*bytes, levels->stacks[at].bytes[window]);
        stayed = vp_sum(stayed, levels->stacks[at].bytes[window]);
    }
    slot->bytes[VP_OTHER] = vp_sum(slot->bytes[VP_OTHER], MAX(highest - stayed, 0));
}

/* Before the optimizer's first step, later passes may be steps or only parts of one. */
static struct vp_tensor_moment finish_capture(struct vp_tensor_history *history, int place)
{
    struct vp_moment_capture *capture = &history->captures[place];
    struct vp_progress then = capture->progress, last = history->progress;
    bool is_counted = history->counts_steps && capture->moment.phase != VP_PHASE_SETUP &&
                      !history->has_rival_optimizers && last.passes &&
                      (last.steps || then.passes <= then.in_pass);
    capture->moment.step =
        is_counted ? (int64_t)vp_min(then.steps, INT64_MAX - 1) + !then.in_step : VP_UNKNOWN;
    return vp_capture_finish(capture);
}

void vp_tensor_history_finish(struct vp_tensor_history *history,
                              const struct vp_tensor_levels *levels,
                              struct vp_tensor_moment kept[static VP_MOST_OOMS])
{
    struct vp_model_device *device = history->device;
    if (history->has_events)
        grant_wishes_before(history, INFINITY);
    capture_now(history, END, NULL);
    end_stretch(history);
    for (int slot = 0; slot < VP_MOST_OOMS; slot++)
        kept[slot] = finish_capture(history, slot);
    vp_tensor_moment_free(&device->tensors_at_peak);
    vp_tensor_moment_free(&device->tensors_at_end);
    free(device->tensor_timeline);
    free(device->first_steps);
    device->first_steps = vp_first_steps_finish(&history->first_steps);
    device->tensors_at_peak = finish_capture(history, PEAK);
    device->tensors_at_end = finish_capture(history, END);
    device->tensors_at_end.step = VP_UNKNOWN;
    device->peak_reserved_bytes = history->peak_reserved_bytes;
    device->tensor_timeline =
        vp_tensor_chart_finish(history->chart, fill_gap, &(struct gap){history, levels});
    vp_tensor_leaks_finish(history->leaks, levels);

    struct vp_maker *maker = history->makers;
    HASH_CLEAR(hh, history->makers);
    for (struct vp_maker *next; maker; maker = next) {
        next = maker->hh.next;
        free(maker);
    }
    free(history);
}
