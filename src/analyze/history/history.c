#include "analyze/history/history.h"

#include "analyze/files/tensor_records.h"
#include "analyze/files/traced_ooms.h"
#include "analyze/findings/findings.h"
#include "analyze/findings/leaks.h"
#include "analyze/model/labels.h"
#include "analyze/model/liveness.h"

#include <ctype.h>
#include <math.h>
#include <stdlib.h>

#define START_SLACK_S 0.1 /* the trace opens just after the log */
#define NS_A_SECOND 1e9

struct vp_past_device *vp_history_device(struct vp_history *history, int ordinal)
{
    struct vp_past_device *past = history->devices[ordinal];
    if (past)
        return past;
    past = history->devices[ordinal] = vp_model_allocate(sizeof *past);
    past->device = vp_process_device(history->process, ordinal);
    past->levels = vp_model_allocate(sizeof *past->levels);
    return past;
}

const struct vp_stack *vp_history_stack(struct vp_history *history, struct vp_past_site *site)
{
    if (!site->stack)
        site->stack = vp_stack_build(history->model, site->frames, site->frame_count);
    return site->stack;
}

static struct vp_levels levels_of(const struct vp_past_device *past)
{
    const struct vp_gauges *gauges = &past->books.account.gauges;
    return (struct vp_levels){vp_sane(gauges->live), vp_sane(gauges->owned),
                              vp_sane(gauges->mapped)};
}

/* The levels have held since the last call. */
static void chart_until(struct vp_past_device *past, double time_s)
{
    vp_timeline_extend(past->levels, time_s, levels_of(past));
}

void vp_history_tell(struct vp_history *history, struct vp_past_site *site,
                     struct vp_memory_event event)
{
    event.device = site->device->device->ordinal;
    event.time_s = history->now_s;
    event.kind = site->kind;
    event.after = levels_of(site->device);
    event.stack = vp_history_stack(history, site);
    VP_TELL(history->model, memory, history->process, &event);
}

static void tell_change(struct vp_history *history, struct vp_past_site *site, uint64_t thread,
                        const struct vp_change *change)
{
    const struct vp_gauges *falls = &change->before, *rises = &change->after;
    const uint64_t amounts[] = {vp_held_bytes(rises), vp_held_bytes(falls), rises->owned,
                                falls->owned,         rises->mapped,        falls->mapped};
    static const char *const actions[] = {"alloc", "free", "reserve", "release", "map", "unmap"};
    size_t which = 0;
    while (which < sizeof amounts / sizeof *amounts && !amounts[which])
        which++;
    bool adds = change->cause != VP_CAUSE_UNDO;
    if (which < sizeof amounts / sizeof *amounts)
        vp_history_tell(
            history, site,
            (struct vp_memory_event){.thread = thread,
                                     .key = change->key,
                                     .action = change->cause != VP_CAUSE_SLEEP ? actions[which]
                                               : which                         ? "sleep"
                                                                               : "wake",
                                     .bytes = vp_sane(amounts[which]),
                                     .additional_owned_bytes = adds ? vp_sane(rises->owned) : 0,
                                     .newly_mapped_bytes = adds ? vp_sane(rises->mapped) : 0});
}

void vp_history_change(struct vp_history *history, struct vp_past_site *site, uint64_t thread,
                       const struct vp_change *change)
{
    struct vp_past_device *past = site->device;
    const struct vp_stake before = site->stake;
    vp_site_totals_of(history, site);
    chart_until(past, history->now_s);
    vp_remember(&site->stake, &site->last_oom, past->oom_moment);
    vp_books_apply(&past->books, &site->stake, change, (int64_t)(history->now_s * NS_A_SECOND));
    chart_until(past, history->now_s);
    vp_site_totals_change(site, &before, change, history->now_s);
    if (VP_LISTENS(history->model, memory))
        tell_change(history, site, thread, change);
}

/* By the library that asked, or by its function where it was linked statically. */
static enum vp_category category_of(const struct vp_stack *stack)
{
    static const struct {
        const char *name;
        enum vp_category category;
    } libraries[] = {
        {"nccl", VP_COMMUNICATION}, {"nvshmem", VP_COMMUNICATION}, {"cublas", VP_WORKSPACE},
        {"cudnn", VP_WORKSPACE},    {"cufft", VP_WORKSPACE},       {"cusolver", VP_WORKSPACE},
        {"cusparse", VP_WORKSPACE}, {"curand", VP_WORKSPACE},      {"cutensor", VP_WORKSPACE}};
    if (!stack->library || stack->cache)
        return VP_NO_CATEGORY;
    const char *file = strncmp(stack->library, "lib", 3) == 0 ? stack->library + 3 : "";
    for (size_t at = 0; at < sizeof libraries / sizeof *libraries; at++) {
        const char *name = libraries[at].name, *function = stack->frames[0];
        size_t length = strlen(name);
        if (strncmp(file, name, length) == 0 ||
            (strncmp(function, name, length) == 0 && isupper((unsigned char)function[length])))
            return libraries[at].category;
    }
    return VP_NO_CATEGORY;
}

struct vp_holders vp_history_holders(struct vp_history *history, const struct vp_past_device *past,
                                     enum vp_past_moment moment)
{
    struct vp_holders holders = {0};
    for (struct vp_past_site *site = history->sites; site; site = site->hh.next) {
        const struct vp_stake *stake = &site->stake;
        struct vp_held held =
            moment == VP_AT_PEAK       ? vp_held_at(stake, &stake->peak, past->books.peak_moment)
            : moment == VP_AT_LAST_OOM ? vp_held_at(stake, &site->last_oom, past->oom_moment)
                                       : stake->now;
        if (site->device != past || site->kind > VP_KIND_ARRAY || !vp_sane(held.bytes))
            continue;
        /* The driver gives only a sum for graphs. */
        int64_t count = site->kind == VP_KIND_GRAPH ? 1 : vp_sane(held.count);
        const struct vp_stack *stack = vp_history_stack(history, site);
        vp_holders_add(&holders, (struct vp_holder){vp_sane(held.bytes), count, site->kind, stack,
                                                    category_of(stack)});
    }
    vp_holders_group(&holders, VP_BY_STACK);
    return holders;
}

void vp_history_restore(struct vp_history *history)
{
    for (int ordinal = 0; ordinal < VP_TRACE_DEVICES; ordinal++) {
        struct vp_past_device *past = history->devices[ordinal];
        if (past && past->staged_by == history->snapshots) {
            const struct vp_memory_counts *read = &past->books.account.window_counts;
            const struct vp_memory_counts *all = &past->staged.account.window_counts;
            if (read->allocs != all->allocs || read->frees != all->frees)
                VP_TELL(history->model, gap, history->process, history->now_s);
            past->books = past->staged;
            chart_until(past, history->now_s);
        }
    }
    for (struct vp_past_site *site = history->sites; site; site = site->hh.next) {
        vp_remember(&site->stake, &site->last_oom, site->device->oom_moment);
        vp_site_totals_leave(site);
        site->stake = site->staged_by == history->snapshots ? site->staged : (struct vp_stake){0};
        site->stake.peak.moment = site->device->books.peak_moment;
        if (site->stake.now.bytes)
            vp_site_totals_of(history, site);
    }
    vp_site_totals_advance(history, history->now_s);
}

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
    chart_until(past, stops ? history->end_s : history->process->duration_s);
    if (covers_the_samples && !was_empty && !device->traced_levels)
        device->traced_levels = past->levels;
    else
        free(past->levels);
}

void vp_history_finish(struct vp_history *history)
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

    for (int ordinal = 0; ordinal < VP_TRACE_DEVICES; ordinal++)
        free(history->devices[ordinal]);
    vp_site_totals_free(history);
    struct vp_past_site *site = history->sites;
    HASH_CLEAR(hh, history->sites);
    for (struct vp_past_site *next; site; site = next) {
        next = site->hh.next;
        free(site->frames);
        free(site);
    }
}
