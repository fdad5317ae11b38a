#include "base/text.h"
#include "report/export/exports.h"

#include <inttypes.h>
#include <limits.h>
#include <math.h>

#define GIGA 1e9

enum source {
    WHOLE_RUN,    /* an integer of its figures */
    LAST_SAMPLE,  /* a real of that one's */
    CARD,         /* an integer of the device's */
    BY_DIRECTION, /* an integer of each transfer's */
    BY_CATEGORY,  /* the tensors of one of the device's moments */
    IS_RUNNING
};

struct metric {
    const char *name, *help;
    enum source source;
    size_t offset;
    double scale;
};

#define FIGURE(name, field, help)                                                                  \
    {                                                                                              \
        name, help, WHOLE_RUN, offsetof(struct vp_figures, field), 1                               \
    }
#define RATE(name, field, scale, help)                                                             \
    {                                                                                              \
        name, help, LAST_SAMPLE, offsetof(struct vp_figures, field), scale                         \
    }

/* clang-format off */
static const struct metric metrics[] = {
    {"running", "1 while the process runs", IS_RUNNING, 0, 1},
    {"card_bytes", "The card's memory", CARD, offsetof(struct vp_model_device, total_bytes), 1},
    {"limit_bytes", "VRAMPOOL_LIMIT", CARD, offsetof(struct vp_model_device, limit_bytes), 1},
    FIGURE("untracked_bytes", untracked_bytes, "In use beyond owned bytes, says the driver"),
    {"tensor_category_bytes", "Tensors by what they are for", BY_CATEGORY,
     offsetof(struct vp_model_device, tensors_at_end), 1},
    {"peak_tensor_category_bytes", "Tensors at their peak, by what they were for", BY_CATEGORY,
     offsetof(struct vp_model_device, tensors_at_peak), 1},
    FIGURE("allocations_total", alloc_count, "Allocations that succeeded"),
    FIGURE("frees_total", free_count, "Allocations that ended"),
    FIGURE("pool_hits_total", pool_hits, "Allocations served without the driver"),
    FIGURE("out_of_memory_total", oom_count, "Allocations refused for lack of memory"),
    FIGURE("out_of_memory_errors_total", oom_error_count, "Errors that reached the program"),
    FIGURE("operations_total", operation_count, "Launches, copies and memsets submitted"),
    {"transferred_bytes_total", "Bytes of the copies and memsets submitted", BY_DIRECTION,
     offsetof(struct vp_transfers, bytes), 1},
    RATE("utilization_ratio", utilization_percent, 0.01, "Busy share of the last sample"),
    RATE("copy_bandwidth_bytes_per_second", avg_memory_bandwidth_gb_s, GIGA,
         "Rate of the last sample's timed copies and memsets"),
};
/* clang-format on */

/* The format escapes a line break, but has no way to write other control characters or bytes that
 * are not UTF-8. They become \xNN, as in the text. */
static void print_label(const char *name, const char *value, FILE *out)
{
    char raw[PATH_MAX], printable[4 * PATH_MAX];
    snprintf(raw, sizeof raw, "%s", value ? value : "");
    fprintf(out, ",%s=\"", name);
    for (char *rest = raw; rest;) {
        struct vp_text text = vp_text_over(printable, sizeof printable);
        vp_text_printable(&text, strsep(&rest, "\n"), PATH_MAX);
        for (const char *at = printable; *at; at++)
            fprintf(out, "%s%c", *at == '"' || *at == '\\' ? "\\" : "", *at);
        fputs(rest ? "\\n" : "\"", out);
    }
}

static void print_process_labels(const struct vp_process *process,
                                 const struct vp_model_device *device, FILE *out)
{
    fprintf(out, ",pid=\"%" PRId64 "\"", process->pid);
    if (process->rank != VP_UNKNOWN)
        fprintf(out, ",rank=\"%" PRId64 "\"", process->rank);
    print_label("uuid", device->uuid, out);
    print_label("host", process->host, out);
    print_label("program", process->program, out);
    print_label("run_id", process->run_id, out);
}

static double integer_in(const void *base, size_t offset)
{
    int64_t value;
    memcpy(&value, (const char *)base + offset, sizeof value);
    return value == VP_UNKNOWN ? NAN : (double)value;
}

static double category_bytes(const struct vp_tensor_moment *moment, enum vp_category category)
{
    double bytes = 0;
    for (size_t at = 0; at < moment->holders.count; at++) {
        if (vp_holder_category(&moment->holders.of[at]) == category)
            bytes += (double)moment->holders.of[at].bytes;
    }
    return moment->known && category != VP_NO_CATEGORY ? bytes : NAN;
}

/* `way` is a direction or a category. */
static double value_of(const struct metric *metric, const struct vp_process *process,
                       const struct vp_model_device *device, int way)
{
    double real;
    switch (metric->source) {
    case WHOLE_RUN:
        return integer_in(&device->figures, metric->offset);
    case CARD:
        return integer_in(device, metric->offset);
    case BY_DIRECTION:
        return integer_in(&device->figures.transfers[way], metric->offset);
    case BY_CATEGORY:
        return category_bytes((const void *)((const char *)device + metric->offset), way);
    case LAST_SAMPLE:
        memcpy(&real, (const char *)&device->latest + metric->offset, sizeof real);
        return real * metric->scale;
    default:
        return process->file ? NAN : (double)(process->ended == VP_ENDED_RUNNING);
    }
}

static void print_series(const struct metric *metric, const struct vp_process *process,
                         const struct vp_model_device *device, FILE *out)
{
    int ways = metric->source == BY_DIRECTION  ? VP_DIRECTIONS
               : metric->source == BY_CATEGORY ? VP_CATEGORIES
                                               : 1;
    for (int way = 0; way < ways; way++) {
        double value = value_of(metric, process, device, way);
        if (isnan(value))
            continue;
        fprintf(out, "vrampool_%s{device=\"%d\"", metric->name, device->ordinal);
        if (process->file)
            print_label("file", process->file, out);
        else
            print_process_labels(process, device, out);
        if (device->simulated)
            print_label("simulated", "true", out);
        if (metric->source == BY_DIRECTION)
            print_label("direction", vp_direction_names[way], out);
        if (metric->source == BY_CATEGORY)
            print_label("category", vp_category_name(way), out);
        fprintf(out, "} %.15g\n", value);
    }
}

/* After an exec two logs have one PID, and a collector refuses a series that comes twice. */
static bool is_superseded(const struct vp_process *const *processes, size_t count, size_t index)
{
    const struct vp_process *process = processes[index];
    while (++index < count) {
        const struct vp_process *later = processes[index];
        if (later->pid == process->pid && !vp_text_compare(later->host, process->host) &&
            !vp_text_compare(later->run_id, process->run_id) &&
            !vp_text_compare(later->file, process->file))
            return true;
    }
    return false;
}

static void print_metric(const struct metric *metric, const struct vp_process *const *processes,
                         size_t count, FILE *out)
{
    fprintf(out, "# HELP vrampool_%s %s.\n# TYPE vrampool_%s %s\n", metric->name, metric->help,
            metric->name, strstr(metric->name, "_total") ? "counter" : "gauge");
    for (size_t at = 0; at < count; at++) {
        const struct vp_model_device *device =
            is_superseded(processes, count, at) ? NULL : processes[at]->devices;
        for (; device; device = device->next)
            print_series(metric, processes[at], device, out);
    }
}

static void print_gauges(const struct vp_gauge_field *gauge,
                         const struct vp_process *const *processes, size_t count, FILE *out)
{
    for (; gauge->name; gauge++)
        print_metric(&(struct metric){gauge->field, gauge->help, WHOLE_RUN, gauge->offset, 1},
                     processes, count, out);
}

void vp_prometheus_print(const struct vp_process *const *processes, size_t count, FILE *out)
{
    print_gauges(vp_gauge_fields, processes, count, out);
    print_gauges(vp_peak_fields, processes, count, out);
    for (size_t at = 0; at < sizeof metrics / sizeof *metrics; at++)
        print_metric(&metrics[at], processes, count, out);
}
