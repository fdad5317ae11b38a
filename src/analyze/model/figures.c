#include "analyze/model/figures.h"

#include "base/text.h"

#include <limits.h>
#include <math.h>
#include <stddef.h>
#include <string.h>

#define GIGA 1e9
#define FIELD_COUNT(fields) (sizeof(fields) / sizeof *(fields)-1)

enum kind {
    INTEGER,
    REAL,
    TEXT
};

/* How a figure of several windows follows from theirs. */
enum rule {
    LAST,
    SUM,
    MOST,
    MEAN,
    DERIVED
};

struct field {
    const char *name;
    size_t offset, size;
    enum kind kind;
    enum rule rule;
};

/* clang-format off */
#define FIELD(type, name, rule)                                                                    \
    {#name, offsetof(type, name), sizeof((type *)0)->name,                                         \
     _Generic(((type *)0)->name, int64_t: INTEGER, double: REAL, char *: TEXT), rule}
/* clang-format on */
#define FIGURE(name, rule) FIELD(struct vp_figures, name, rule)
#define GAUGE(name, ...) FIGURE(name##_bytes, LAST),
#define PEAK(name, source) FIGURE(peak_##name##_bytes, MOST),
#define WINDOW_PEAK(name, source) FIGURE(window_peak_##name##_bytes, MOST),
#define TRANSFER(name, rule) FIELD(struct vp_transfers, name, rule)

static const struct field figure_fields[] = {
    FIGURE(time_s, LAST),
    FIGURE(window_s, SUM),
    /* clang-format off */
    VP_GAUGES(GAUGE)
    /* clang-format on */
    FIGURE(untracked_bytes, LAST),
    FIGURE(untracked_scope, LAST),
    FIGURE(context_bytes, LAST),
    FIGURE(code_bytes, LAST),
    /* clang-format off */
    VP_PEAKS(PEAK)
    VP_PEAKS(WINDOW_PEAK)
    /* clang-format on */
    FIGURE(pool_off_reason, LAST),
    FIGURE(alloc_count, SUM),
    FIGURE(free_count, SUM),
    FIGURE(pool_hits, SUM),
    FIGURE(driver_alloc_count, SUM),
    FIGURE(oom_count, SUM),
    FIGURE(oom_error_count, SUM),
    FIGURE(additional_owned_bytes, SUM),
    FIGURE(newly_mapped_bytes, SUM),
    FIGURE(operation_count, SUM),
    FIGURE(captured_count, SUM),
    FIGURE(untimed_count, SUM),
    FIGURE(total_duration_s, SUM),
    FIGURE(utilization_percent, MEAN),
    FIGURE(utilization_source, LAST),
    FIGURE(avg_memory_bandwidth_gb_s, DERIVED),
    FIGURE(memory_busy_percent, MEAN),
    FIGURE(dram_bandwidth_percent, MEAN),
    FIGURE(pcie_tx_gb_s, MEAN),
    FIGURE(pcie_rx_gb_s, MEAN),
    FIGURE(nvlink_tx_gb_s, MEAN),
    FIGURE(nvlink_rx_gb_s, MEAN),
    FIGURE(device_used_bytes, MOST),
    {0},
};

static const struct field transfer_fields[] = {
    TRANSFER(count, SUM),       TRANSFER(bytes, SUM),   TRANSFER(gb_s, DERIVED),
    TRANSFER(timed_bytes, SUM), TRANSFER(timed_s, SUM), {0},
};

/* clang-format off */
#define OFFSET(field) offsetof(struct vp_figures, field)
#define GAUGE_FIELD(name, source, help) {#name, #name "_bytes", help, OFFSET(name##_bytes), 0},
#define PEAK_FIELD(name, source)                                                                   \
    {#name, "peak_" #name "_bytes", "The most " #name " bytes so far",                             \
     OFFSET(peak_##name##_bytes), OFFSET(window_peak_##name##_bytes)},
const struct vp_gauge_field vp_gauge_fields[] = {VP_GAUGES(GAUGE_FIELD) {0}};
const struct vp_gauge_field vp_peak_fields[] = {VP_PEAKS(PEAK_FIELD) {0}};
/* clang-format on */

const char *const vp_direction_names[VP_DIRECTIONS] = {"h2d", "d2h", "d2d", "p2p", "memset"};

double vp_real_read(const json_t *value)
{
    double real = json_is_number(value) ? json_number_value(value) : NAN;
    return real >= 0 && real < (double)INT64_MAX ? real : NAN;
}

int64_t vp_integer_read(const json_t *value)
{
    if (json_is_integer(value))
        return json_integer_value(value) >= 0 ? json_integer_value(value) : VP_UNKNOWN;
    double real = vp_real_read(value); /* tools such as jq write large integers as 1e+17 */
    return real == floor(real) ? (int64_t)real : VP_UNKNOWN;
}

json_t *vp_integer_json(int64_t value)
{
    return value == VP_UNKNOWN ? json_null() : json_integer(value);
}

json_t *vp_real_json(double value)
{
    return isfinite(value) ? json_real(value) : json_null();
}

json_t *vp_string_json(const char *text)
{
    if (!text || !*text)
        return json_null();
    json_t *string = json_string(text);
    if (string)
        return string;
    char buffer[4 * PATH_MAX];
    struct vp_text escaped = vp_text_over(buffer, sizeof buffer);
    vp_text_printable(&escaped, text, PATH_MAX);
    return json_string(buffer);
}

static inline bool read_field(const struct field *field, const json_t *value, void *place)
{
    if (field->kind == INTEGER)
        return (*(int64_t *)place = vp_integer_read(value)) != VP_UNKNOWN;
    if (field->kind == REAL)
        return !isnan(*(double *)place = vp_real_read(value));
    struct vp_text text = vp_text_over(place, field->size);
    if (json_is_string(value))
        vp_text_printable(&text, json_string_value(value), field->size);
    return json_is_string(value);
}

/* Each of these two moves `member` past the fields' places. */
static void find_fields(const struct field *field, json_t *object, void ***member)
{
    for (; field->name; field++)
        *(*member)++ = json_object_iter_at(object, field->name);
}

static const char *read_fields(const struct field *field, void ***member, void *base)
{
    const char *unusable = NULL;
    for (; field->name; field++) {
        const json_t *value = json_object_iter_value(*(*member)++);
        bool known = read_field(field, value, (char *)base + field->offset);
        if (!known && value && !json_is_null(value) && !unusable)
            unusable = field->name;
    }
    return unusable;
}

static void find_members(struct vp_figure_reader *reader, json_t *record)
{
    _Static_assert(FIELD_COUNT(figure_fields) + VP_DIRECTIONS * FIELD_COUNT(transfer_fields) <=
                       VP_MOST_FIGURES,
                   "each field needs a place");
    void **member = reader->members;
    json_t *transfers = json_object_get(record, "transfers");
    find_fields(figure_fields, record, &member);
    for (int way = 0; way < VP_DIRECTIONS; way++)
        find_fields(transfer_fields, json_object_get(transfers, vp_direction_names[way]), &member);
    json_decref(reader->record);
    reader->record = json_incref(record);
}

const char *vp_figures_read(struct vp_figure_reader *reader, const json_t *record,
                            struct vp_figures *figures)
{
    if (record != reader->record)
        find_members(reader, (json_t *)record); /* Jansson has no iterator for a constant object */
    void **member = reader->members;
    const char *unusable = read_fields(figure_fields, &member, figures);
    for (int way = 0; way < VP_DIRECTIONS; way++) {
        if (read_fields(transfer_fields, &member, &figures->transfers[way]) && !unusable)
            unusable = vp_direction_names[way];
    }
    return unusable;
}

void vp_figure_reader_clear(struct vp_figure_reader *reader)
{
    json_decref(reader->record);
    *reader = (struct vp_figure_reader){0};
}

void vp_figures_clear(struct vp_figures *figures)
{
    vp_figures_read(&(struct vp_figure_reader){0}, NULL, figures);
}

static json_t *write_fields(const struct field *field, const void *base, json_t *object)
{
    for (; field->name; field++) {
        const void *place = (const char *)base + field->offset;
        json_t *value = field->kind == INTEGER ? vp_integer_json(*(const int64_t *)place)
                        : field->kind == REAL  ? vp_real_json(*(const double *)place)
                                               : vp_string_json(place);
        json_object_set_new(object, field->name, value);
    }
    return object;
}

void vp_figures_write(const struct vp_figures *figures, json_t *object)
{
    json_t *transfers = json_object();
    for (int way = 0; way < VP_DIRECTIONS; way++) {
        json_object_set_new(transfers, vp_direction_names[way],
                            write_fields(transfer_fields, &figures->transfers[way], json_object()));
    }
    json_object_set_new(write_fields(figure_fields, figures, object), "transfers", transfers);
}

static void merge_integer(enum rule rule, int64_t part, int64_t *whole)
{
    if (part == VP_UNKNOWN || (rule == MOST && part < *whole))
        return;
    if (rule != SUM || *whole == VP_UNKNOWN)
        *whole = part;
    else if (__builtin_add_overflow(*whole, part, whole))
        *whole = INT64_MAX;
}

static inline void merge_field(const struct field *field, const void *window, void *total)
{
    const void *part = (const char *)window + field->offset;
    void *whole = (char *)total + field->offset;
    if (field->kind == INTEGER) {
        merge_integer(field->rule, *(const int64_t *)part, whole);
    } else if (field->kind == TEXT) {
        if (*(const char *)part)
            memcpy(whole, part, field->size);
    } else if (!isnan(*(const double *)part)) {
        double *real = whole;
        *real = *(const double *)part + (field->rule == SUM && !isnan(*real) ? *real : 0);
    }
}

static void merge_mean(double part, double seconds, double *weight, double *mean)
{
    if (isnan(part) || !isfinite(seconds) || seconds <= 0)
        return;
    *weight += seconds;
    *mean = isnan(*mean) ? part : *mean + (part - *mean) * seconds / *weight;
}

static double *real_in(struct vp_figures *figures, const struct field *field)
{
    return (void *)((char *)figures + field->offset);
}

void vp_totals_clear(struct vp_totals *totals)
{
    *totals = (struct vp_totals){0};
    vp_figures_clear(&totals->figures);
}

void vp_totals_add(struct vp_totals *totals, const struct vp_figures *window)
{
    struct vp_figures *total = &totals->figures;
    for (const struct field *field = figure_fields; field->name; field++) {
        const void *part = (const char *)window + field->offset;
        if (field->rule == MEAN)
            merge_mean(*(const double *)part, window->window_s, real_in(&totals->weights, field),
                       real_in(total, field));
        else if (field->rule != DERIVED)
            merge_field(field, window, total);
    }

    double timed_bytes = 0;
    for (int way = 0; way < VP_DIRECTIONS; way++) {
        struct vp_transfers *sum = &total->transfers[way];
        for (const struct field *field = transfer_fields; field->name; field++) {
            if (field->rule != DERIVED)
                merge_field(field, &window->transfers[way], sum);
        }
        if (sum->timed_bytes > 0 && sum->timed_s > 0)
            sum->gb_s = (double)sum->timed_bytes / sum->timed_s / GIGA;
        timed_bytes += fmax((double)window->transfers[way].timed_bytes, 0);
    }
    /* Directions overlap, so the time that they covered together comes from the window's rate. */
    double rate = window->avg_memory_bandwidth_gb_s;
    if (rate > 0)
        merge_mean(rate, timed_bytes / GIGA / rate, &totals->weights.avg_memory_bandwidth_gb_s,
                   &total->avg_memory_bandwidth_gb_s);
}

void vp_figures_advance(struct vp_figures *figures, const struct vp_figures *later)
{
    for (const struct field *field = figure_fields; field->name; field++) {
        if (field->rule == LAST || field->rule == MOST)
            merge_field(field, later, figures);
    }
#define RAISE(name, source) merge_integer(MOST, later->name##_bytes, &figures->peak_##name##_bytes);
    VP_PEAKS(RAISE)
}

double vp_figures_hit_percent(const struct vp_figures *figures)
{
    if (figures->alloc_count <= 0 || figures->pool_hits == VP_UNKNOWN)
        return NAN;
    return 100 * (double)figures->pool_hits / (double)figures->alloc_count;
}
