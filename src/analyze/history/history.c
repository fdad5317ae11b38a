#include "analyze/history/history.h"

#include "base/hot.h"

#include <ctype.h>
#include <stdlib.h>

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

void vp_history_chart_until(struct vp_past_device *past, double time_s)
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

/* `moved` is the change's own. Each member is set by itself, so that all can stay in registers. */
static inline void expand(const struct vp_traced_change *traced, uint64_t moved,
                          struct vp_change *change)
{
    const uint64_t *next = traced->deltas;
    uint64_t delta;
#define EXPAND(name, ...)                                                                          \
    delta = moved >> VP_PLACE_OF_##name & 1 ? *next++ : 0;                                         \
    change->before.name = delta >> 63 ? -delta : 0;                                                \
    change->after.name = delta >> 63 ? 0 : delta;
    VP_GAUGES(EXPAND)
    change->cause = traced->cause;
    change->before.stranded = change->after.stranded = change->key = change->mapped_at = 0;
    change->site = NULL;
}

VP_APART static void tell_change(struct vp_history *history, struct vp_past_site *site,
                                 const struct vp_traced_change *traced)
{
    struct vp_change change;
    expand(traced, traced->moved, &change);
    const struct vp_gauges *falls = &change.before, *rises = &change.after;
    const uint64_t amounts[] = {vp_held_bytes(rises), vp_held_bytes(falls), rises->owned,
                                falls->owned,         rises->mapped,        falls->mapped};
    static const char *const actions[] = {"alloc", "free", "reserve", "release", "map", "unmap"};
    size_t which = 0;
    while (which < sizeof amounts / sizeof *amounts && !amounts[which])
        which++;
    bool adds = change.cause != VP_CAUSE_UNDO;
    if (which < sizeof amounts / sizeof *amounts)
        vp_history_tell(
            history, site,
            (struct vp_memory_event){.thread = traced->thread,
                                     .key = traced->key,
                                     .action = change.cause != VP_CAUSE_SLEEP ? actions[which]
                                               : which                        ? "sleep"
                                                                              : "wake",
                                     .bytes = vp_sane(amounts[which]),
                                     .additional_owned_bytes = adds ? vp_sane(rises->owned) : 0,
                                     .newly_mapped_bytes = adds ? vp_sane(rises->mapped) : 0});
}

static inline void apply(struct vp_history *history, struct vp_past_site *site,
                         const struct vp_traced_change *traced, uint64_t moved)
{
    struct vp_past_device *past = site->device;
    struct vp_change change;
    expand(traced, moved, &change);
    const struct vp_stake before = site->stake;
    vp_remember(&site->stake, &site->last_oom, past->oom_moment);
    vp_books_apply(&past->books, &site->stake, &change, (int64_t)(history->now_s * NS_A_SECOND));
    vp_timeline_extend(past->levels, history->now_s, levels_of(past));
    vp_site_totals_change(site, &before, change.cause, vp_held_bytes(&change.after),
                          vp_held_bytes(&change.before), history->now_s);
}

VP_HOT void vp_history_change(struct vp_history *history, struct vp_past_site *site,
                              const struct vp_traced_change *traced)
{
    const uint64_t within_the_pool = 1 << VP_PLACE_OF_live | 1 << VP_PLACE_OF_cached;
    if (!site->totals)
        vp_site_totals_of(history, site);
    if (!vp_timeline_is_near(site->device->levels, history->now_s)) /* else its slot has them */
        vp_history_chart_until(site->device, history->now_s);
    /* Hits and their frees make up a long trace. With a constant mask, the compiler drops the work
     * on the gauges that do not move. */
    if (traced->moved == within_the_pool)
        apply(history, site, traced, within_the_pool);
    else
        apply(history, site, traced, traced->moved);
    if (VP_LISTENS(history->model, memory))
        tell_change(history, site, traced);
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
            vp_history_chart_until(past, history->now_s);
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

void vp_history_free(struct vp_history *history)
{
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
