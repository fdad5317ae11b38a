#include "analyze/files/records.h"

#include "analyze/files/logged_ooms.h"
#include "analyze/model/listener.h"
#include "analyze/model/liveness.h"
#include "base/secrets.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#define ROUNDING_S 0.002 /* of the times in a log; windows otherwise follow without gaps */

/* What is gathered about a device on the way to its figures. */
struct vp_tally {
    struct vp_records *records;
    struct vp_model_device *device;
    bool summarized;
    struct vp_totals samples;
    int64_t highest_owned;
    int64_t unsampled_ooms, unsampled_errors; /* logged after the last sample, so in none */
    struct vp_figures last_oom;
};

static char *copy_field(const json_t *record, const char *name)
{
    return vp_model_copy(json_string_value(json_object_get(record, name)));
}

static int64_t integer_field(const json_t *record, const char *name)
{
    return vp_integer_read(json_object_get(record, name));
}

static json_t *copy_member(const json_t *record, const char *name, json_type type)
{
    json_t *value = json_object_get(record, name);
    return value && json_typeof(value) == type ? json_deep_copy(value) : NULL;
}

static void rebuild(struct vp_tally *tally)
{
    struct vp_figures *figures = &tally->device->figures;
    *figures = tally->samples.figures;
    tally->device->rebuilt = true;
    if (tally->unsampled_ooms || tally->unsampled_errors)
        vp_figures_advance(figures, &tally->last_oom);
    if (tally->unsampled_ooms)
        figures->oom_count = vp_sum(MAX(figures->oom_count, 0), tally->unsampled_ooms);
    if (tally->unsampled_errors)
        figures->oom_error_count =
            vp_sum(MAX(figures->oom_error_count, 0), tally->unsampled_errors);
}

void vp_records_settle(struct vp_records *records)
{
    bool exited = false;
    for (int ordinal = 0; ordinal < VP_MOST_DEVICES; ordinal++) {
        struct vp_tally *tally = records->tallies[ordinal];
        if (!tally)
            continue;
        if (!tally->summarized)
            rebuild(tally);
        if (tally->highest_owned != tally->device->figures.peak_owned_bytes)
            tally->device->peak_time_s = NAN; /* its sample is lost */
        exited |= tally->summarized;
    }
    if (records->process)
        records->process->ended = exited                                    ? VP_ENDED_EXIT
                                  : vp_process_is_running(records->process) ? VP_ENDED_RUNNING
                                                                            : VP_ENDED_KILLED;
}

void vp_records_finish(struct vp_records *records)
{
    vp_records_settle(records);
    vp_figure_reader_clear(&records->figure_reader);
    for (int ordinal = 0; ordinal < VP_MOST_DEVICES; ordinal++) {
        free(records->tallies[ordinal]);
        records->tallies[ordinal] = NULL;
    }
}

static bool has_text(const json_t *record, const char *name, const char *text)
{
    const char *value = json_string_value(json_object_get(record, name));
    return value && text && strcmp(value, text) == 0;
}

bool vp_start_is_of(const json_t *start, const struct vp_process *process)
{
    return integer_field(start, "pid") == process->pid && has_text(start, "host", process->host) &&
           has_text(start, "time", process->time);
}

/* An older library masked nothing. Whatever is not a string is left out, since it could hold one.
 */
static json_t *masked_command(const json_t *command)
{
    json_t *masked = json_is_array(command) ? json_array() : NULL;
    struct vp_masker masker = {0};
    for (size_t at = 0, bytes = 0; at < json_array_size(command); at++) {
        const char *word = json_string_value(json_array_get(command, at));
        if (!word)
            continue;
        bytes += strlen(word) + 1;
        bool is_cut = at + 1 == json_array_size(command) && bytes > VP_MOST_COMMAND_BYTES;
        size_t capacity = VP_MASKED_BYTES(strlen(word));
        struct vp_text text = vp_text_over(vp_model_allocate(capacity), capacity);
        vp_mask_word(&masker, word, is_cut, &text);
        json_array_append_new(masked, json_string(text.data));
        free(text.data);
    }
    return masked;
}

void vp_start_read(const json_t *record, struct vp_process *process)
{
    process->run_id = copy_field(record, "run_id");
    process->host = copy_field(record, "host");
    char masked[VP_MASKED_TEXT_BYTES];
    const char *program = json_string_value(json_object_get(record, "program"));
    process->program = vp_model_copy(program ? vp_mask_text(program, masked) : NULL);
    process->version = copy_field(record, "version");
    process->time = copy_field(record, "time");
    process->pid = integer_field(record, "pid");
    process->rank = integer_field(record, "rank");
    process->start_ticks = integer_field(record, "start_ticks");
    process->driver_version = integer_field(record, "driver_version");
    process->command = masked_command(json_object_get(record, "command"));
    process->settings = copy_member(record, "settings", JSON_OBJECT);
}

static void take_start(struct vp_records *records, const json_t *record, struct vp_text *complaint)
{
    int64_t segment = integer_field(record, "segment"), last_segment = records->segment;
    records->segment = segment;
    if (records->process && segment > last_segment && vp_start_is_of(record, records->process)) {
        free(records->process->log);
        records->process->log = vp_model_copy(records->path);
        return;
    }
    vp_records_finish(records); /* logs may have been joined with cat */
    records->process = vp_model_add_process(records->model, records->path);
    vp_start_read(record, records->process);

    int64_t format = integer_field(record, "format");
    if (format > VP_LOG_FORMAT)
        vp_text_add(complaint,
                    "the log has format %" PRId64 ", and this vrampool knows format %d, so "
                    "figures may be missing or wrong. Use a newer vrampool",
                    format, VP_LOG_FORMAT);
    else if (format != VP_LOG_FORMAT)
        vp_text_add(complaint, "\"format\" is not a format's number; reading on as format %d",
                    VP_LOG_FORMAT);
}

bool vp_device_read(const json_t *record, struct vp_model_device *device)
{
    if (device->name || device->uuid || device->compute_capability)
        return false;
    device->name = copy_field(record, "name");
    device->uuid = copy_field(record, "uuid");
    device->compute_capability = copy_field(record, "compute_capability");
    device->total_bytes = integer_field(record, "total_bytes");
    device->limit_bytes = integer_field(record, "limit_bytes");
    device->simulated = json_is_true(json_object_get(record, "simulated"));
    return true;
}

static void take_device(struct vp_tally *tally, const json_t *record, struct vp_text *complaint)
{
    const json_t *simulated = json_object_get(record, "simulated");
    if (!vp_device_read(record, tally->device) && tally->records->segment <= 1)
        vp_text_add(complaint, "skipped a second description of device %d", tally->device->ordinal);
    else if (simulated && !json_is_boolean(simulated))
        vp_text_add(complaint, "\"simulated\" is neither true nor false");
}

static bool read_figures(struct vp_tally *tally, const json_t *record, struct vp_figures *figures,
                         struct vp_text *complaint)
{
    const char *unusable = vp_figures_read(&tally->records->figure_reader, record, figures);
    if (isnan(figures->time_s))
        vp_text_add(complaint, "skipped a record without a usable \"time_s\"");
    else if (unusable)
        vp_text_add(complaint, "\"%s\" has a value of the wrong kind, and counts as unknown",
                    unusable);
    return !isnan(figures->time_s);
}

static void chart(struct vp_tally *tally, const struct vp_figures *figures)
{
    struct vp_levels levels = {MAX(figures->window_peak_live_bytes, figures->live_bytes),
                               MAX(figures->window_peak_owned_bytes, figures->owned_bytes),
                               MAX(figures->window_peak_mapped_bytes, figures->mapped_bytes)};
    double from_s = fmax(figures->time_s - fmax(figures->window_s, 0), 0);
    const double rates[] = {figures->utilization_percent, figures->avg_memory_bandwidth_gb_s,
                            figures->window_s > 0
                                ? fmax((double)figures->operation_count, 0) / figures->window_s
                                : NAN};
    vp_timeline_add(&tally->device->sampled, from_s, figures->time_s, levels, rates);
    vp_timeline_raise_tensors(&tally->device->sampled, from_s, figures->time_s,
                              figures->window_peak_tensor_bytes);
    if (figures->operation_count > 0)
        tally->device->last_operation_s = from_s;
    if (levels.owned > tally->highest_owned) {
        tally->highest_owned = levels.owned;
        tally->device->peak_time_s = figures->time_s;
    }
}

static void take_sample(struct vp_tally *tally, const json_t *record, struct vp_text *complaint)
{
    struct vp_figures window;
    if (!read_figures(tally, record, &window, complaint))
        return;
    double last_s = tally->samples.figures.time_s;
    if (window.time_s < last_s || (window.time_s == last_s && window.window_s > 0)) {
        if (!complaint->length)
            vp_text_add(complaint, "skipped a sample that is repeated or out of order");
        return;
    }
    if (window.time_s - window.window_s > last_s + ROUNDING_S && !complaint->length)
        vp_text_add(complaint, "samples are missing before this line");
    vp_totals_add(&tally->samples, &window);
    chart(tally, &window);
    vp_reconciliation_offer(&tally->device->reconciliation, &window);
    tally->device->sample_count++;
    if (!(tally->last_oom.time_s > window.time_s))
        tally->unsampled_ooms = tally->unsampled_errors = 0;
    tally->device->latest = window;
    VP_TELL(tally->records->model, sample, tally->records->process, tally->device);
}

/* They stand for the samples in segments that are gone. */
static void take_totals(struct vp_tally *tally, const json_t *record, struct vp_text *complaint)
{
    struct vp_figures totals;
    if (!read_figures(tally, record, &totals, complaint) ||
        totals.time_s <= tally->samples.figures.time_s)
        return;
    vp_totals_clear(&tally->samples);
    vp_totals_add(&tally->samples, &totals);
    if (totals.peak_owned_bytes > tally->highest_owned) {
        tally->highest_owned = totals.peak_owned_bytes;
        tally->device->peak_time_s = NAN;
    }
    if (!(tally->last_oom.time_s > totals.time_s))
        tally->unsampled_ooms = tally->unsampled_errors = 0;
}

static void take_oom(struct vp_tally *tally, const json_t *record, struct vp_text *complaint)
{
    struct vp_figures gauges;
    if (!read_figures(tally, record, &gauges, complaint))
        return;
    struct vp_model_device *device = tally->device;
    vp_reconciliation_offer(&device->reconciliation, &gauges);
    int error_change = vp_logged_ooms_take(tally->records->model, device, record, &gauges);
    if (!(gauges.time_s <= tally->samples.figures.time_s)) {
        tally->unsampled_ooms += has_text(record, "type", "oom");
        tally->unsampled_errors += error_change;
        tally->last_oom = gauges;
    }
}

static void take_others(struct vp_tally *tally, const json_t *record, struct vp_text *complaint)
{
    (void)complaint;
    vp_logged_ooms_take_others(tally->device, record);
}

static void take_summary(struct vp_tally *tally, const json_t *record, struct vp_text *complaint)
{
    struct vp_figures figures;
    if (read_figures(tally, record, &figures, complaint)) {
        tally->device->figures = figures;
        tally->summarized = true;
        tally->records->process->exit_status = integer_field(record, "exit_status");
    }
}

static struct vp_tally *tally_of(struct vp_records *records, int ordinal)
{
    struct vp_tally *tally = records->tallies[ordinal];
    if (tally)
        return tally;
    tally = records->tallies[ordinal] = vp_model_allocate(sizeof *tally);
    tally->records = records;
    tally->device = vp_process_device(records->process, ordinal);
    vp_totals_clear(&tally->samples);
    return tally;
}

static const struct {
    const char *type;
    void (*take)(struct vp_tally *tally, const json_t *record, struct vp_text *complaint);
} device_records[] = {
    {"sample", take_sample},     {"device", take_device},          {"oom", take_oom},
    {"summary", take_summary},   {"totals", take_totals},          {"oom_error", take_oom},
    {"oom_recovered", take_oom}, {"other_processes", take_others},
};

static void take_of_device(struct vp_records *records, size_t kind, const json_t *record,
                           struct vp_text *complaint)
{
    int64_t ordinal = integer_field(record, "device");
    if (ordinal == VP_UNKNOWN || ordinal >= VP_MOST_DEVICES) {
        vp_text_add(complaint, "skipped a record whose \"device\" is not a number from 0 to %d",
                    VP_MOST_DEVICES - 1);
        return;
    }
    bool headless = !records->process;
    if (headless)
        records->process = vp_model_add_process(records->model, records->path);
    device_records[kind].take(tally_of(records, (int)ordinal), record, complaint);
    records->process->duration_s =
        fmax(records->process->duration_s, vp_real_read(json_object_get(record, "time_s")));
    if (!records->process->has_missed_calls &&
        json_is_true(json_object_get(record, "missed_calls"))) {
        records->process->has_missed_calls = true;
        vp_model_add_doubt(records->model, records->path, VP_UNKNOWN,
                           "the figures are incomplete: the process " VP_MISSED_CALLS);
    }
    if (headless)
        vp_text_add(complaint, "%sthe log's beginning is missing, so the process is unknown",
                    complaint->length ? "; " : "");
}

static void take_mark(struct vp_records *records, const json_t *record, struct vp_text *complaint)
{
    double time_s = vp_real_read(json_object_get(record, "time_s"));
    const char *name = json_string_value(json_object_get(record, "name"));
    if (!name || isnan(time_s)) {
        vp_text_add(complaint, "skipped a mark without a usable \"name\" and \"time_s\"");
        return;
    }
    char masked[VP_MASKED_TEXT_BYTES];
    name = vp_mask_text(name, masked);
    vp_process_add_mark(records->process, time_s, name);
    VP_TELL(records->model, mark, records->process, time_s, name);
}

void vp_records_take(struct vp_records *records, const json_t *record, struct vp_text *complaint)
{
    const char *type = json_string_value(json_object_get(record, "type"));
    if (!type) {
        vp_text_add(complaint, "skipped a line that is not an object with a \"type\"");
        return;
    }
    for (size_t kind = 0; kind < sizeof device_records / sizeof *device_records; kind++) {
        if (strcmp(type, device_records[kind].type) == 0) {
            take_of_device(records, kind, record, complaint);
            return;
        }
    }
    if (strcmp(type, "start") == 0) {
        if (json_object_get(record, "format"))
            take_start(records, record, complaint);
        else
            vp_text_add(complaint, "skipped a start record without a \"format\"");
    }
    if (strcmp(type, "mark") == 0 && records->process)
        take_mark(records, record, complaint);
}
