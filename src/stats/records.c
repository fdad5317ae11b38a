#include "stats/records.h"

#include "base/clock.h"
#include "stats/log_file.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>

static void add_count(struct vp_text *line, const char *key, uint64_t value)
{
    vp_text_add(line, ",\"%s\":%" PRIu64, key, value);
}

static void add_size(struct vp_text *line, const char *key, uint64_t bytes, uint64_t if_null)
{
    if (bytes == if_null)
        vp_text_add(line, ",\"%s\":null", key);
    else
        add_count(line, key, bytes);
}

static void add_real(struct vp_text *line, const char *key, double value, int places)
{
    vp_text_add(line, ",\"%s\":%s", key, isfinite(value) ? "" : "null");
    if (isfinite(value))
        vp_text_decimal(line, value, places);
}

static void add_seconds(struct vp_text *line, const char *key, int64_t ns)
{
    add_real(line, key, (double)ns / VP_SECOND, 9);
}

static void add_string(struct vp_text *line, const char *key, const char *value)
{
    vp_text_add(line, ",\"%s\":%s", key, value ? "" : "null");
    if (value)
        vp_text_json_string(line, value, 256);
}

static double ratio(double amount, double per)
{
    return per > 0 ? amount / per : NAN;
}

static void add_rate(struct vp_text *line, const char *key, struct vp_rate rate)
{
    add_real(line, key, rate.bytes ? ratio((double)rate.bytes, (double)rate.ns) : NAN, 6);
}

static void finish(struct vp_text *line)
{
    vp_text_add(line, "}\n");
    vp_log_write(line, false);
}

struct vp_text vp_device_line(const struct vp_device_facts *facts,
                              char buffer[static VP_LINE_BYTES])
{
    struct vp_text line = vp_text_over(buffer, VP_LINE_BYTES);
    vp_text_add(&line, "{\"type\":\"device\",\"device\":%d", facts->ordinal);
    add_string(&line, "name", facts->name[0] ? facts->name : NULL);
    add_string(&line, "uuid", facts->uuid[0] ? facts->uuid : NULL);
    if (facts->major)
        vp_text_add(&line, ",\"compute_capability\":\"%d.%d\"", facts->major, facts->minor);
    else
        add_string(&line, "compute_capability", NULL);
    add_size(&line, "total_bytes", facts->total_bytes, 0);
    add_size(&line, "limit_bytes", facts->limit_bytes, VP_NO_LIMIT);
    vp_text_add(&line, ",\"vmm\":%s,\"simulated\":%s}\n", facts->vmm ? "true" : "false",
                facts->simulated ? "true" : "false");
    return line;
}

static void add_gauge(struct vp_text *line, const char *key, uint64_t bytes, bool is_known)
{
    add_size(line, key, is_known ? bytes : VP_UNMEASURED, VP_UNMEASURED);
}

static void add_gauges(struct vp_text *line, struct vp_gauges gauges, bool has_tensors,
                       const struct vp_untracked *untracked)
{
    const char *scope = untracked->of_process ? "process" : "device";
    gauges.driver_idle = vp_driver_idle(&gauges);
#define ADD_GAUGE(name, source, help)                                                              \
    add_gauge(line, #name "_bytes", gauges.name, (source) == VP_FROM_DRIVER || has_tensors);
    VP_GAUGES(ADD_GAUGE)
    add_size(line, "untracked_bytes", untracked->bytes, VP_UNMEASURED);
    add_string(line, "untracked_scope", untracked->bytes == VP_UNMEASURED ? NULL : scope);
    add_size(line, "context_bytes", untracked->contexts, VP_UNMEASURED);
    add_size(line, "code_bytes", untracked->code, VP_UNMEASURED);
}

static void add_peaks(struct vp_text *line, const struct vp_sample *sample)
{
#define ADD_PEAK(key, bytes, source)                                                               \
    add_gauge(line, key, bytes, (source) == VP_FROM_DRIVER || sample->has_tensors);
#define ADD_RUN_PEAK(name, source) ADD_PEAK("peak_" #name "_bytes", sample->peaks.name, source)
#define ADD_WINDOW_PEAK(name, source)                                                              \
    ADD_PEAK("window_peak_" #name "_bytes", sample->window.peaks.name, source)
    VP_PEAKS(ADD_RUN_PEAK)
    VP_PEAKS(ADD_WINDOW_PEAK)
}

static void add_counts(struct vp_text *line, const struct vp_window *window)
{
    add_count(line, "alloc_count", window->memory.allocs);
    add_count(line, "free_count", window->memory.frees);
    add_count(line, "pool_hits", window->memory.pool_hits);
    add_count(line, "driver_alloc_count", window->memory.driver_allocs);
    add_count(line, "oom_count", window->memory.ooms);
    add_count(line, "oom_error_count", window->memory.oom_errors);
    add_count(line, "additional_owned_bytes", window->memory.additional_owned_bytes);
    add_count(line, "newly_mapped_bytes", window->memory.newly_mapped_bytes);
    add_count(line, "operation_count", window->operations);
    add_count(line, "captured_count", window->captured);
    add_count(line, "untimed_count", window->untimed);
}

static double card_figure(const struct vp_window *window, enum vp_card_figure figure)
{
    return ratio(window->card[figure].sum, window->card[figure].weight);
}

static void add_utilization(struct vp_text *line, const struct vp_window *window,
                            enum vp_timing timing)
{
    double busy = (double)window->busy_ns;
    add_real(line, "total_duration_s", timing == VP_TIMING_OFF ? NAN : busy / VP_SECOND, 9);
    bool from_events = timing == VP_TIMING_ALL;
    double percent = from_events ? ratio(100 * busy, (double)(window->end - window->start))
                                 : card_figure(window, VP_CARD_UTILIZATION);
    const char *source = from_events ? "events" : "nvml";
    add_real(line, "utilization_percent", percent, 4);
    add_string(line, "utilization_source", isnan(percent) ? NULL : source);
}

static void add_card(struct vp_text *line, const struct vp_window *window)
{
    add_real(line, "memory_busy_percent", card_figure(window, VP_CARD_MEMORY_BUSY), 4);
    add_real(line, "dram_bandwidth_percent", card_figure(window, VP_CARD_DRAM_BANDWIDTH), 4);
    add_real(line, "pcie_tx_gb_s", card_figure(window, VP_CARD_PCIE_TX), 6);
    add_real(line, "pcie_rx_gb_s", card_figure(window, VP_CARD_PCIE_RX), 6);
    add_real(line, "nvlink_tx_gb_s", card_figure(window, VP_CARD_NVLINK_TX), 6);
    add_real(line, "nvlink_rx_gb_s", card_figure(window, VP_CARD_NVLINK_RX), 6);
    add_real(line, "device_used_bytes", card_figure(window, VP_CARD_USED_BYTES), 0);
}

static void add_transfers(struct vp_text *line, const struct vp_window *window)
{
    static const char *const names[VP_DIRECTIONS] = {"h2d", "d2h", "d2d", "p2p", "memset"};
    vp_text_add(line, ",\"transfers\":{");
    for (int direction = 0; direction < VP_DIRECTIONS; direction++) {
        vp_text_add(line, "%s\"%s\":{\"count\":%" PRIu64, direction ? "," : "", names[direction],
                    window->traffic.count[direction]);
        add_count(line, "bytes", window->traffic.bytes[direction]);
        add_rate(line, "gb_s", window->rates[direction]);
        add_count(line, "timed_bytes", window->rates[direction].bytes);
        add_seconds(line, "timed_s", window->rates[direction].ns);
        vp_text_add(line, "}");
    }
    vp_text_add(line, "}");
}

void vp_record_sample(const char *type, const struct vp_sample *sample)
{
    const struct vp_window *window = &sample->window;
    char buffer[VP_LINE_BYTES];
    struct vp_text line = vp_text_over(buffer, sizeof buffer);
    vp_text_add(&line, "{\"type\":\"%s\"", type);
    add_seconds(&line, "time_s", window->end - sample->origin);
    add_seconds(&line, "window_s", window->end - window->start);
    add_count(&line, "device", (uint64_t)sample->device);
    add_gauges(&line, sample->gauges, sample->has_tensors, &sample->untracked);
    add_peaks(&line, sample);
    add_string(&line, "pool_off_reason", sample->pool_off_reason);
    if (sample->has_missed_calls)
        vp_text_add(&line, ",\"missed_calls\":true");
    add_counts(&line, window);
    add_utilization(&line, window, sample->timing);
    add_rate(&line, "avg_memory_bandwidth_gb_s", window->rates[VP_DIRECTIONS]);
    add_card(&line, window);
    add_transfers(&line, window);
    if (strcmp(type, "summary") == 0)
        add_gauge(&line, "exit_status", (uint64_t)sample->exit_status, sample->exit_status >= 0);
    finish(&line);
}

static void add_others(struct vp_text *line, const struct vp_others *others)
{
    add_size(line, "other_bytes", others->bytes, VP_UNMEASURED);
    add_size(line, "other_count", others->count, VP_UNMEASURED);
    add_size(line, "other_pid", others->largest_pid, VP_UNMEASURED);
    add_size(line, "other_pid_bytes", others->largest_bytes, VP_UNMEASURED);
}

void vp_record_oom(int64_t since_origin, const struct vp_oom_record *refusal)
{
    char buffer[VP_LINE_BYTES];
    struct vp_text line = vp_text_over(buffer, sizeof buffer);
    const char *type = refusal->event == VP_OOM_REFUSED       ? "oom"
                       : refusal->outcome == VP_OUTCOME_ERROR ? "oom_error"
                                                              : "oom_recovered";
    vp_text_add(&line, "{\"type\":\"%s\"", type);
    add_seconds(&line, "time_s", since_origin);
    add_count(&line, "device", (uint64_t)refusal->device);
    /* Readers hold integers in 64 signed bits, and a size of -1 is a common slip. */
    add_size(&line, "requested_bytes", vp_min(refusal->requested_bytes, INT64_MAX), 0);
    add_string(&line, "cause", vp_oom_cause_name(refusal->cause));
    add_count(&line, "number", refusal->number);
    add_string(&line, "outcome", vp_oom_outcome_name(refusal->outcome));
    add_string(&line, "call", refusal->call);
    add_string(&line, "cache", refusal->cache);
    add_size(&line, "refused_bytes", vp_min(refusal->refused_bytes, INT64_MAX), 0);
    add_size(&line, "free_bytes", refusal->free_bytes, VP_UNMEASURED);
    add_others(&line, &refusal->others);
    add_gauges(&line, refusal->gauges, refusal->has_tensors, &refusal->untracked);
    finish(&line);
}

void vp_record_others(int64_t since_origin, int device, uint64_t number,
                      const struct vp_others *others)
{
    char buffer[VP_LINE_BYTES];
    struct vp_text line = vp_text_over(buffer, sizeof buffer);
    vp_text_add(&line, "{\"type\":\"other_processes\"");
    add_seconds(&line, "time_s", since_origin);
    add_count(&line, "device", (uint64_t)device);
    add_count(&line, "number", number);
    add_others(&line, others);
    finish(&line);
}

void vp_record_mark(int64_t since_origin, const char *name)
{
    char buffer[VP_LINE_BYTES];
    struct vp_text line = vp_text_over(buffer, sizeof buffer);
    vp_text_add(&line, "{\"type\":\"mark\"");
    add_seconds(&line, "time_s", since_origin);
    add_string(&line, "name", name);
    finish(&line);
}
