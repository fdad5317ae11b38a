#include "analyze/comparison.h"

#include <math.h>
#include <stdlib.h>
#include <sys/param.h>

#define METRIC(name, is_sum)                                                                       \
    {                                                                                              \
#name, offsetof(struct vp_figures, name), is_sum                                           \
    }

static const struct {
    const char *name;
    size_t offset;
    bool is_sum;
} metrics[VP_METRICS] = {
    METRIC(peak_live_bytes, false),   METRIC(peak_owned_bytes, false),
    METRIC(peak_mapped_bytes, false), METRIC(live_bytes, false),
    METRIC(pinned_host_bytes, false), METRIC(alloc_count, true),
    METRIC(driver_alloc_count, true), METRIC(oom_count, true),
};

const char *vp_metric_name(int index)
{
    return index < VP_METRICS ? metrics[index].name : NULL;
}

static int64_t figure_of(const struct vp_model *model, int metric, const struct vp_device **highest)
{
    int64_t figure = VP_UNKNOWN;
    for (const struct vp_process *process = model->processes; process; process = process->next) {
        for (const struct vp_device *device = process->devices; device; device = device->next) {
            int64_t own;
            memcpy(&own, (const char *)&device->figures + metrics[metric].offset, sizeof own);
            if (own > figure && highest)
                *highest = device;
            if (own != VP_UNKNOWN)
                figure = metrics[metric].is_sum ? vp_sum(MAX(figure, 0), own) : MAX(figure, own);
        }
    }
    return figure;
}

static int by_name(const void *first, const void *second)
{
    const struct vp_difference *a = first, *b = second;
    int order = vp_text_compare(a->name, b->name);
    return order ? order : vp_text_compare(a->routine, b->routine);
}

static int most_changed_first(const void *first, const void *second)
{
    const struct vp_difference *a = first, *b = second;
    int64_t x = llabs(a->after - a->before), y = llabs(b->after - b->before);
    return x != y ? (x < y) - (x > y) : by_name(a, b);
}

/* By routine, not by stack: lines and addresses move from one version to the next. */
static void compare_holders(const struct vp_holders *before, const struct vp_holders *after,
                            struct vp_comparison *comparison)
{
    size_t count = before->count + after->count;
    struct vp_difference *all = comparison->holders = vp_model_allocate((count + 1) * sizeof *all);
    for (size_t at = 0; at < count; at++) {
        bool is_before = at < before->count;
        const struct vp_holder *holder =
            is_before ? &before->of[at] : &after->of[at - before->count];
        all[at] =
            (struct vp_difference){holder->stack->library, holder->stack->routine,
                                   is_before ? holder->bytes : 0, is_before ? 0 : holder->bytes};
    }
    qsort(all, count, sizeof *all, by_name);
    for (size_t at = 0; at < count;) {
        struct vp_difference sum = all[at];
        for (at++; at < count && !by_name(&sum, &all[at]); at++) {
            sum.before = vp_sum(sum.before, all[at].before);
            sum.after = vp_sum(sum.after, all[at].after);
        }
        if (sum.before != sum.after)
            all[comparison->holder_count++] = sum;
    }
    qsort(all, comparison->holder_count, sizeof *all, most_changed_first);
}

static bool has_holders(const struct vp_device *device)
{
    return device && device->traced && (device->at_peak.count || isnan(device->trace_stop_s));
}

struct vp_comparison vp_compare(const struct vp_model *before, const struct vp_model *after)
{
    struct vp_comparison comparison = {0};
    const struct vp_device *earlier = NULL, *later = NULL;
    for (int metric = 0; metric < VP_METRICS; metric++) {
        comparison.metrics[metric] = (struct vp_difference){
            metrics[metric].name, NULL, figure_of(before, metric, metric ? NULL : &earlier),
            figure_of(after, metric, metric ? NULL : &later)};
    }
    if (has_holders(earlier) && has_holders(later))
        compare_holders(&earlier->at_peak, &later->at_peak, &comparison);
    return comparison;
}
