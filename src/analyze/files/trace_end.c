#include "analyze/files/trace_end.h"

#include "analyze/files/tensor_records.h"
#include "analyze/files/traced_ooms.h"
#include "analyze/findings/findings.h"
#include "analyze/findings/leaks.h"
#include "analyze/model/labels.h"
#include "analyze/model/liveness.h"

#include <math.h>
#include <stdlib.h>

#define START_SLACK_S 0.1 /* the trace opens just after the log */
#define NS_A_SECOND 1e9

/* `past` is NULL for a device that the trace does not have. */
static bool is_behind_the_log(const struct vp_past_device *past,
                              const struct vp_model_device *device)
{
    struct vp_memory_counts counts =
        past ? past->books.account.window_counts : (struct vp_memory_counts){0};
    return vp_sane(counts.allocs) < device->figures.alloc_count ||
           vp_sane(counts.frees) < device->figures.free_count;
}

/* A trace that could not be written may simply stop, as a killed process's does. */
static void find_the_end(struct vp_history *history)
{
    struct vp_process *process = history->process;
    double stop_s = history->is_in_gap ? history->gap_start_s : history->now_s;
    bool stops = false;
    for (struct vp_model_device *device = process->devices; device; device = device->next) {
        const struct vp_past_device *past =
            device->ordinal < VP_TRACE_DEVICES ? history->devices[device->ordinal] : NULL;
        if (history->is_in_gap || (!history->exited && is_behind_the_log(past, device))) {
            device->trace_stop_s = stop_s;
            stops = true;
        }
    }
    history->end_s = stops ? stop_s : process->duration_s;
    if (stops)
        vp_model_add_problem(history->model, process->trace, VP_UNKNOWN,
                             "the trace stops at %s and lacks later events, so who held memory "
                             "after that is unknown",
                             vp_label_seconds(stop_s).text);
}

/* Holders of an earlier moment must not pass for those of the peak. */
static void drop_stale_peak(const struct vp_past_device *past)
{
    struct vp_model_device *device = past->device;
    if (vp_sane(past->books.account.peaks.live) < device->figures.peak_live_bytes) {
        vp_holders_free(&device->at_peak);
        device->live_peak_time_s = NAN;
    }
}

/* Without a summary, the trace knows what came after the last sample, unless it was cut short. */
static void complete_figures(const struct vp_history *history, const struct vp_past_device *past)
{
    const struct vp_account *account = &past->books.account;
    struct vp_figures *figures = &past->device->figures;
    const struct vp_memory_counts *counts = &account->window_counts;
    if (is_behind_the_log(past, past->device))
        return;
    figures->time_s = history->process->duration_s;
    int place = 0;
#define TAKE_GAUGE(name, source, help)                                                             \
    if ((source) == VP_FROM_DRIVER && (place++ < VP_FORMAT_1_GAUGES || history->format > 1))       \
        figures->name##_bytes = vp_sane(account->gauges.name);
#define TAKE_PEAK(name, source)                                                                    \
    if ((source) == VP_FROM_DRIVER)                                                                \
        figures->peak_##name##_bytes = figures->window_peak_##name##_bytes =                       \
            vp_sane(account->peaks.name);
    VP_GAUGES(TAKE_GAUGE)
    VP_PEAKS(TAKE_PEAK)
    if (history->format > 1)
        figures->oom_error_count = vp_sane(counts->oom_errors);
    figures->alloc_count = vp_sane(counts->allocs);
    figures->free_count = vp_sane(counts->frees);
    figures->pool_hits = vp_sane(counts->pool_hits);
    figures->driver_alloc_count = vp_sane(counts->driver_allocs);
    figures->oom_count = vp_sane(counts->ooms);
    figures->additional_owned_bytes = vp_sane(counts->additional_owned_bytes);
    figures->newly_mapped_bytes = vp_sane(counts->newly_mapped_bytes);
}

static void finish_device(struct vp_history *history, struct vp_past_device *past)
{
    struct vp_model_device *device = past->device;
    vp_holders_free(&device->at_peak);
    vp_holders_free(&device->at_end);
    device->traced = true;
    device->at_peak = vp_history_holders(history, past, VP_AT_PEAK);
    device->at_end = vp_history_holders(history, past, VP_NOW);
    device->live_peak_time_s =
        past->books.account.peaks.live ? (double)past->books.peak_time / NS_A_SECOND : NAN;
    vp_traced_ooms_finish(history, past);
    device->rebuilt |= isnan(device->figures.time_s);
    if (device->rebuilt)
        complete_figures(history, past);
    bool stops = !isnan(device->trace_stop_s);
    if (stops)
        drop_stale_peak(past);

    bool covers_the_samples =
        !device->sample_count || (!stops && !history->has_gap &&
                                  history->first_s <= device->sampled.start_s + START_SLACK_S);
    bool was_empty = past->levels->slot_s == 0;
    vp_history_chart_until(past, stops ? history->end_s : history->process->duration_s);
    if (covers_the_samples && !was_empty && !device->traced_levels)
        device->traced_levels = past->levels;
    else
        free(past->levels);
}

void vp_trace_end(struct vp_history *history)
{
    struct vp_process *process = history->process;
    if (!process)
        return;
    process->duration_s = fmax(process->duration_s, history->now_s);
    if (!process->log || process->ended != VP_ENDED_EXIT)
        process->ended = history->exited                  ? VP_ENDED_EXIT
                         : vp_process_is_running(process) ? VP_ENDED_RUNNING
                                                          : VP_ENDED_KILLED;
    find_the_end(history);
    vp_site_totals_advance(history, history->end_s);
    vp_tensor_records_finish(history);
    for (int ordinal = 0; ordinal < VP_TRACE_DEVICES; ordinal++) {
        if (history->devices[ordinal])
            vp_traced_ooms_settle(history, history->devices[ordinal]);
    }
    vp_leaks_find(history);
    for (int ordinal = 0; ordinal < VP_TRACE_DEVICES; ordinal++) {
        if (history->devices[ordinal]) {
            vp_findings_in_trace(history, history->devices[ordinal]);
            finish_device(history, history->devices[ordinal]);
            vp_tensor_figures_complete(history, history->devices[ordinal]->device);
        }
    }
    vp_history_free(history);
}
