#include "analyze/model/comparison.h"

#include <math.h>
#include <stdlib.h>
#include <sys/param.h>

/* clang-format off */
#define METRIC(name, is_sum) {#name, offsetof(struct vp_figures, name), is_sum},
#define PEAK(name, source) METRIC(peak_##name##_bytes, false)
#define GAUGE(name, ...) METRIC(name##_bytes, false)

static const struct metric {
    const char *name;
    size_t offset;
    bool is_sum;
} metrics[] = {
    VP_PEAKS(PEAK)
    VP_GAUGES(GAUGE)
    METRIC(alloc_count, true)
    METRIC(driver_alloc_count, true)
    METRIC(oom_count, true)
    METRIC(oom_error_count, true)
};
/* clang-format on */
_Static_assert(sizeof metrics / sizeof *metrics == VP_METRICS, "VP_COUNT_METRICS is out of date");

typedef int order_of(const void *first, const void *second);

const char *vp_metric_name(int index)
{
    return index < VP_METRICS ? metrics[index].name : NULL;
}

bool vp_process_died(const struct vp_process *process)
{
    return !process->file && (process->ended == VP_ENDED_KILLED || process->exit_status > 0);
}

int64_t vp_device_error_count(const struct vp_model_device *device)
{
    const struct vp_figures *run = &device->figures;
    int64_t listed = 0;
    for (int at = 0; at < device->listed_ooms; at++)
        listed += device->ooms[at].outcome == VP_OUTCOME_ERROR;
    if (run->oom_error_count != VP_UNKNOWN)
        return MAX(run->oom_error_count, listed);
    /* An older file counts only refusals. */
    return listed && listed == device->listed_ooms ? MAX(run->oom_count, listed)
           : run->oom_count == VP_UNKNOWN          ? VP_UNKNOWN
                                                   : listed;
}

static int64_t figure_of(const struct vp_model *model, const struct metric *metric)
{
    int64_t figure = VP_UNKNOWN;
    for (const struct vp_process *process = model->processes; process; process = process->next) {
        for (const struct vp_model_device *device = process->devices; device;
             device = device->next) {
            int64_t own = vp_figure_at(&device->figures, metric->offset);
            if (own != VP_UNKNOWN)
                figure = metric->is_sum ? vp_sum(MAX(figure, 0), own) : MAX(figure, own);
        }
    }
    return figure;
}

struct summary {
    const struct vp_model_device *fullest, *fullest_of_tensors;
    int64_t deaths, errors;
};

static struct summary summarize(const struct vp_model *model)
{
    struct summary run = {0};
    int64_t most_live = VP_UNKNOWN, most_tensors = VP_UNKNOWN;
    for (const struct vp_process *process = model->processes; process; process = process->next) {
        run.deaths += vp_process_died(process);
        for (const struct vp_model_device *device = process->devices; device;
             device = device->next) {
            run.errors = vp_sum(run.errors, MAX(vp_device_error_count(device), 0));
            if (device->figures.peak_live_bytes > most_live) {
                most_live = device->figures.peak_live_bytes;
                run.fullest = device;
            }
            if (device->tensors_at_peak.known &&
                device->tensors_at_peak.tensor_bytes > most_tensors) {
                most_tensors = device->tensors_at_peak.tensor_bytes;
                run.fullest_of_tensors = device;
            }
        }
    }
    return run;
}

static int by_name(const void *first, const void *second)
{
    const struct vp_difference *a = first, *b = second;
    return vp_text_compare(a->name, b->name);
}

static int by_routine(const void *first, const void *second)
{
    const struct vp_difference *a = first, *b = second;
    int order = by_name(a, b);
    return order ? order : vp_text_compare(a->stack->routine, b->stack->routine);
}

static int by_line(const void *first, const void *second)
{
    const struct vp_difference *a = first, *b = second;
    int order = by_routine(a, b);
    return order ? order : vp_text_compare(a->stack->where, b->stack->where);
}

static int most_changed_first(const void *first, const void *second)
{
    const struct vp_difference *a = first, *b = second;
    int64_t x = llabs(a->after - a->before), y = llabs(b->after - b->before);
    return x != y ? (x < y) - (x > y) : by_line(a, b);
}

/* One entry for each group, in the groups' order. */
static struct vp_differences pair_up(const struct vp_holders *before,
                                     const struct vp_holders *after, bool by_category,
                                     order_of *order)
{
    size_t count = before->count + after->count;
    struct vp_difference *all = vp_model_allocate((count + 1) * sizeof *all);
    struct vp_differences groups = {all, 0};
    for (size_t at = 0; at < count; at++) {
        bool is_before = at < before->count;
        const struct vp_holder *holder =
            is_before ? &before->of[at] : &after->of[at - before->count];
        all[at] = (struct vp_difference){
            by_category ? vp_category_name(vp_holder_category(holder)) : holder->stack->library,
            holder->stack, is_before ? holder->bytes : 0, is_before ? 0 : holder->bytes};
    }
    qsort(all, count, sizeof *all, order);
    for (size_t at = 0; at < count;) {
        struct vp_difference sum = all[at];
        for (at++; at < count && !order(&sum, &all[at]); at++) {
            sum.stack = all[at].after ? all[at].stack : sum.stack;
            sum.before = vp_sum(sum.before, all[at].before);
            sum.after = vp_sum(sum.after, all[at].after);
        }
        all[groups.count++] = sum;
    }
    return groups;
}

static struct vp_differences changed(struct vp_differences groups)
{
    size_t count = 0;
    for (size_t at = 0; at < groups.count; at++) {
        if (groups.of[at].before != groups.of[at].after)
            groups.of[count++] = groups.of[at];
    }
    qsort(groups.of, count, sizeof *groups.of, most_changed_first);
    return (struct vp_differences){groups.of, count};
}

/* An edit moves lines. So within a routine, what left one line and came to another in the same size
 * is taken to be the same code, and no change. */
static struct vp_differences without_moves(struct vp_differences lines)
{
    for (size_t first = 0, end; first < lines.count; first = end) {
        for (end = first; end < lines.count && !by_routine(&lines.of[first], &lines.of[end]);)
            end++;
        for (struct vp_difference *from = &lines.of[first]; from < &lines.of[end]; from++) {
            struct vp_difference *to = &lines.of[first];
            if (from->before == from->after || !from->before)
                continue;
            while (to < &lines.of[end] && (to->after != from->before || to->after == to->before))
                to++;
            if (to < &lines.of[end])
                from->before = to->after = 0;
        }
    }
    return lines;
}

static bool has_holders(const struct vp_model_device *device)
{
    return device && device->traced && (device->at_peak.count || isnan(device->trace_stop_s));
}

struct vp_comparison vp_compare(const struct vp_model *before, const struct vp_model *after)
{
    struct summary a = summarize(before), b = summarize(after);
    struct vp_comparison comparison = {.deaths = {.before = a.deaths, .after = b.deaths},
                                       .errors = {.before = a.errors, .after = b.errors},
                                       .has_tensors = a.fullest_of_tensors && b.fullest_of_tensors};
    for (int at = 0; at < VP_METRICS; at++)
        comparison.metrics[at] =
            (struct vp_difference){metrics[at].name, NULL, figure_of(before, &metrics[at]),
                                   figure_of(after, &metrics[at])};
    /* By routine, not by stack: lines and addresses move from one version to the next. */
    if (has_holders(a.fullest) && has_holders(b.fullest))
        comparison.holders =
            changed(pair_up(&a.fullest->at_peak, &b.fullest->at_peak, false, by_routine));
    if (comparison.has_tensors) {
        const struct vp_holders *earlier = &a.fullest_of_tensors->tensors_at_peak.holders;
        const struct vp_holders *later = &b.fullest_of_tensors->tensors_at_peak.holders;
        comparison.categories = changed(pair_up(earlier, later, true, by_name));
        comparison.tensors = changed(without_moves(pair_up(earlier, later, true, by_line)));
    }
    return comparison;
}

void vp_comparison_free(struct vp_comparison *comparison)
{
    free(comparison->holders.of);
    free(comparison->categories.of);
    free(comparison->tensors.of);
}
