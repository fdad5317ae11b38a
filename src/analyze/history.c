#include "analyze/history.h"

#include "analyze/findings.h"
#include "analyze/listener.h"
#include "analyze/liveness.h"

#include <math.h>
#include <stdlib.h>
#include <sys/param.h>

#define MOST_OOM_HOLDERS 256
#define SAME_TIME_S 1e-8
#define START_SLACK_S 0.1 /* the trace opens just after the log */
#define NS_A_SECOND 1e9

enum moment {
    AT_PEAK,
    AT_LAST_OOM,
    NOW
};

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
    double from_s = past->levels->slot_s > 0 ? past->levels->end_s : time_s;
    vp_timeline_add(past->levels, from_s, time_s, levels_of(past), NULL);
}

static void note_growth(struct vp_past_site *site, double time_s)
{
    struct vp_growth *growth = &site->growth;
    struct vp_held now = site->stake.now;
    if (vp_sane(now.bytes) <= (int64_t)growth->highest.bytes || now.count <= growth->highest.count)
        return;
    growth->stride += !growth->stride;
    if (growth->steps == growth->stride * VP_GROWTH_TIMES) {
        for (int at = 0; at < VP_GROWTH_TIMES / 2; at++)
            growth->times_s[at] = growth->times_s[2 * at];
        growth->stride *= 2;
    }
    if (growth->steps % growth->stride == 0)
        growth->times_s[growth->steps / growth->stride] = time_s;
    growth->interleaved_steps += growth->steps++ && site->device->events > growth->last_event + 1;
    growth->highest = now;
    growth->last_event = site->device->events;
    growth->last_s = time_s;
}

static void note_unmapped(struct vp_past_site *site, double time_s)
{
    struct vp_stretch *stretch = &site->unmapped;
    uint64_t bytes = vp_excess((uint64_t)vp_sane(site->stake.now.bytes), site->stake.mapped_bytes);
    if (!stretch->least_bytes) {
        *stretch = (struct vp_stretch){time_s, 0, bytes};
        return;
    }
    stretch->length_s = time_s - stretch->start_s;
    if (stretch->length_s > site->longest_unmapped.length_s)
        site->longest_unmapped = *stretch;
    stretch->least_bytes = vp_min(stretch->least_bytes, bytes);
}

static void tell(struct vp_history *history, struct vp_past_site *site,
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
        tell(history, site,
             (struct vp_memory_event){.thread = thread,
                                      .key = change->key,
                                      .action = actions[which],
                                      .bytes = vp_sane(amounts[which]),
                                      .additional_owned_bytes = adds ? vp_sane(rises->owned) : 0,
                                      .newly_mapped_bytes = adds ? vp_sane(rises->mapped) : 0});
}

void vp_history_change(struct vp_history *history, struct vp_past_site *site, uint64_t thread,
                       const struct vp_change *change)
{
    struct vp_past_device *past = site->device;
    uint64_t taken = vp_held_bytes(&change->after), given = vp_held_bytes(&change->before);
    chart_until(past, history->now_s);
    vp_remember(&site->stake, &site->last_oom, past->oom_moment);
    vp_books_apply(&past->books, &site->stake, change, (int64_t)(history->now_s * NS_A_SECOND));
    chart_until(past, history->now_s);

    past->events += taken || given;
    site->frees += given != 0;
    if (taken && change->cause != VP_CAUSE_UNDO) {
        site->allocs++;
        site->hits += change->cause == VP_CAUSE_POOL_HIT;
        site->allocated_bytes += taken;
        note_growth(site, history->now_s);
    }
    if (site->kind == VP_KIND_HANDLE)
        note_unmapped(site, history->now_s);
    if (VP_LISTENS(history->model, memory))
        tell_change(history, site, thread, change);
}

static struct vp_holders holders_of(struct vp_history *history, const struct vp_past_device *past,
                                    enum moment moment)
{
    struct vp_holders holders = {0};
    for (struct vp_past_site *site = history->sites; site; site = site->hh.next) {
        const struct vp_stake *stake = &site->stake;
        struct vp_held held =
            moment == AT_PEAK       ? vp_held_at(stake, &stake->peak, past->books.peak_moment)
            : moment == AT_LAST_OOM ? vp_held_at(stake, &site->last_oom, past->oom_moment)
                                    : stake->now;
        if (site->device != past || site->kind > VP_KIND_ARRAY || !vp_sane(held.bytes))
            continue;
        /* The driver gives only a sum for graphs. */
        int64_t count = site->kind == VP_KIND_GRAPH ? 1 : vp_sane(held.count);
        vp_holders_add(&holders, (struct vp_holder){vp_sane(held.bytes), count, site->kind,
                                                    vp_history_stack(history, site)});
    }
    vp_holders_group(&holders, VP_BY_STACK);
    if (moment == AT_LAST_OOM)
        vp_holders_cut(&holders, MOST_OOM_HOLDERS);
    return holders;
}

void vp_history_oom(struct vp_history *history, struct vp_past_site *site, uint64_t thread,
                    uint64_t requested_bytes, bool by_limit)
{
    struct vp_past_device *past = site->device;
    const struct vp_gauges *gauges = &past->books.account.gauges;
    past->books.account.window_counts.ooms++;
    past->oom_moment++;
    site->ooms++;
    past->listed_ooms = MIN(past->listed_ooms + 1, VP_MOST_OOMS);
    struct vp_oom *oom = &past->ooms[past->listed_ooms - 1];
    *oom = (struct vp_oom){history->now_s,
                           (int64_t)vp_min(requested_bytes, INT64_MAX),
                           vp_sane(gauges->live),
                           vp_sane(gauges->owned),
                           vp_sane(gauges->cached),
                           "",
                           {0}};
    snprintf(oom->cause, sizeof oom->cause, "%s", by_limit ? "limit" : "device");
    /* The last place can be taken millions of times, so its holders are found at the end. */
    if (past->listed_ooms < VP_MOST_OOMS)
        oom->holders = holders_of(history, past, AT_LAST_OOM);
    if (VP_LISTENS(history->model, memory))
        tell(history, site,
             (struct vp_memory_event){
                 .thread = thread, .action = "oom", .bytes = oom->requested_bytes});
}

void vp_history_restore(struct vp_history *history)
{
    for (int ordinal = 0; ordinal < VP_TRACE_DEVICES; ordinal++) {
        struct vp_past_device *past = history->devices[ordinal];
        if (past && past->staged_by == history->snapshots) {
            past->books = past->staged;
            chart_until(past, history->now_s);
        }
    }
    for (struct vp_past_site *site = history->sites; site; site = site->hh.next) {
        vp_remember(&site->stake, &site->last_oom, site->device->oom_moment);
        site->stake = site->staged_by == history->snapshots ? site->staged : (struct vp_stake){0};
        site->stake.peak.moment = site->device->books.peak_moment;
        if (site->kind == VP_KIND_HANDLE)
            note_unmapped(site, history->now_s);
    }
}

/* The log may reach further back than the trace, or the other way round. */
static void merge_ooms(struct vp_past_device *past)
{
    struct vp_device *device = past->device;
    struct vp_oom merged[2 * VP_MOST_OOMS];
    int count = 0, logged = 0;
    for (int traced = 0; traced <= past->listed_ooms; traced++) {
        double time_s = traced < past->listed_ooms ? past->ooms[traced].time_s : INFINITY;
        for (; logged < device->listed_ooms && device->ooms[logged].time_s < time_s + SAME_TIME_S;
             logged++) {
            if (device->ooms[logged].time_s < time_s - SAME_TIME_S)
                merged[count++] = device->ooms[logged];
            else
                vp_holders_free(&device->ooms[logged].holders);
        }
        if (traced < past->listed_ooms)
            merged[count++] = past->ooms[traced];
    }
    device->listed_ooms = MIN(count, VP_MOST_OOMS);
    for (int at = 0; at < count; at++) {
        if (at < VP_MOST_OOMS - 1 || at == count - 1)
            device->ooms[MIN(at, VP_MOST_OOMS - 1)] = merged[at];
        else
            vp_holders_free(&merged[at].holders);
    }
}

/* Without a summary, the trace knows what came after the last sample, unless it was cut short. */
static void complete_figures(const struct vp_past_device *past, double until_s)
{
    const struct vp_account *account = &past->books.account;
    struct vp_figures *figures = &past->device->figures;
    const struct vp_memory_counts *counts = &account->window_counts;
    if (vp_sane(counts->allocs) < figures->alloc_count ||
        vp_sane(counts->frees) < figures->free_count)
        return;
    figures->time_s = until_s;
#define TAKE_GAUGE(name) figures->name##_bytes = vp_sane(account->gauges.name);
    VP_TRACED_GAUGES(TAKE_GAUGE)
    figures->peak_live_bytes = figures->window_peak_live_bytes = vp_sane(account->peaks.live);
    figures->peak_owned_bytes = figures->window_peak_owned_bytes = vp_sane(account->peaks.owned);
    figures->peak_mapped_bytes = figures->window_peak_mapped_bytes = vp_sane(account->peaks.mapped);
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
    struct vp_device *device = past->device;
    vp_holders_free(&device->at_peak);
    vp_holders_free(&device->at_end);
    device->traced = true;
    device->at_peak = holders_of(history, past, AT_PEAK);
    device->at_end = holders_of(history, past, NOW);
    device->live_peak_time_s =
        past->books.account.peaks.live ? (double)past->books.peak_time / NS_A_SECOND : NAN;
    if (past->listed_ooms == VP_MOST_OOMS)
        past->ooms[VP_MOST_OOMS - 1].holders = holders_of(history, past, AT_LAST_OOM);
    merge_ooms(past);
    device->rebuilt |= isnan(device->figures.time_s);
    if (device->rebuilt)
        complete_figures(past, history->process->duration_s);

    bool reaches_back =
        !device->sample_count || history->first_s <= device->sampled.start_s + START_SLACK_S;
    bool was_empty = past->levels->slot_s == 0;
    chart_until(past, history->process->duration_s);
    if (reaches_back && !was_empty && !device->traced_levels)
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
    for (struct vp_past_site *site = history->sites; site; site = site->hh.next) {
        if (site->kind == VP_KIND_HANDLE)
            note_unmapped(site, process->duration_s);
    }
    for (int ordinal = 0; ordinal < VP_TRACE_DEVICES; ordinal++) {
        if (history->devices[ordinal]) {
            vp_findings_in_trace(history, history->devices[ordinal]);
            finish_device(history, history->devices[ordinal]);
        }
    }

    for (int ordinal = 0; ordinal < VP_TRACE_DEVICES; ordinal++)
        free(history->devices[ordinal]);
    struct vp_past_site *site = history->sites;
    HASH_CLEAR(hh, history->sites);
    for (struct vp_past_site *next; site; site = next) {
        next = site->hh.next;
        free(site->frames);
        free(site);
    }
}
