/* One device's figures over one window: a sample, or a whole run. docs/log-format.md has their
 * meanings. An unknown integer is VP_UNKNOWN, and an unknown real is NaN. */
#ifndef VP_ANALYZE_MODEL_FIGURES_H
#define VP_ANALYZE_MODEL_FIGURES_H

#include "base/figures.h"

#include <jansson.h>
#include <stdbool.h>
#include <stdint.h>

#define VP_UNKNOWN INT64_C(-1)

extern const char *const vp_direction_names[VP_DIRECTIONS];

struct vp_transfers {
    int64_t count, bytes, timed_bytes;
    double timed_s, gb_s;
};

#define VP_GAUGE_FIGURE(name, ...) int64_t name##_bytes;
#define VP_PEAK_FIGURES(name, source) int64_t peak_##name##_bytes, window_peak_##name##_bytes;

struct vp_figures {
    double time_s, window_s;

    VP_GAUGES(VP_GAUGE_FIGURE)
    VP_PEAKS(VP_PEAK_FIGURES)
    int64_t untracked_bytes, context_bytes, code_bytes;
    char untracked_scope[16]; /* text is empty when unknown */
    char pool_off_reason[256];

    int64_t alloc_count, free_count, pool_hits, driver_alloc_count, oom_count, oom_error_count;
    int64_t additional_owned_bytes, newly_mapped_bytes;
    int64_t operation_count, captured_count, untimed_count;
    double total_duration_s, utilization_percent;
    char utilization_source[16];
    double avg_memory_bandwidth_gb_s;

    double memory_busy_percent, dram_bandwidth_percent;
    double pcie_tx_gb_s, pcie_rx_gb_s, nvlink_tx_gb_s, nvlink_rx_gb_s;
    int64_t device_used_bytes;

    struct vp_transfers transfers[VP_DIRECTIONS];
};

/* VP_GAUGES and VP_PEAKS, for those who show them all. Each list ends with a NULL name. */
struct vp_gauge_field {
    const char *name;  /* "live" */
    const char *field; /* "live_bytes", or "peak_live_bytes" */
    const char *help;
    size_t offset, window_offset; /* in struct vp_figures; the second is a peak's */
};
extern const struct vp_gauge_field vp_gauge_fields[], vp_peak_fields[];

static inline int64_t vp_figure_at(const struct vp_figures *figures, size_t offset)
{
    return *(const int64_t *)(const void *)((const char *)figures + offset);
}

/* Adds windows up to the figures of the time that they span. */
struct vp_totals {
    struct vp_figures figures;
    struct vp_figures weights; /* of each mean: the seconds for which it was known */
};

void vp_figures_clear(struct vp_figures *figures);

#define VP_MOST_FIGURES 128

/* Where each field lies in the last record that was read. A log's samples come in one tree with new
 * values each time, so the names are looked up once. A record that is read again must have the same
 * keys and the same objects within it. Starts zeroed. */
struct vp_figure_reader {
    json_t *record;                 /* a reference, so that no other gets its address */
    void *members[VP_MOST_FIGURES]; /* Jansson's iterators; NULL for a field that is absent */
};

void vp_figure_reader_clear(struct vp_figure_reader *reader);

/* A field that is absent, null or unusable is unknown. Returns the name of an unusable one, or
 * NULL. */
const char *vp_figures_read(struct vp_figure_reader *reader, const json_t *record,
                            struct vp_figures *figures);

void vp_figures_write(const struct vp_figures *figures, json_t *object);

void vp_totals_clear(struct vp_totals *totals);
void vp_totals_add(struct vp_totals *totals, const struct vp_figures *window);

/* Takes in gauges that were read after the last window. */
void vp_figures_advance(struct vp_figures *figures, const struct vp_figures *later);

/* The share of allocations that the pool served, in percent; NaN when there were none. */
double vp_figures_hit_percent(const struct vp_figures *figures);

/* Between JSON values and figures. Only numbers from 0 up are figures. */
int64_t vp_integer_read(const json_t *value);
double vp_real_read(const json_t *value);
json_t *vp_integer_json(int64_t value);
json_t *vp_real_json(double value);
json_t *vp_string_json(const char *text); /* null for NULL or ""; bad UTF-8 is escaped */

#endif
