#include "report/report.h"

#define REPORT_FORMAT 1

static void put(json_t *object, const char *key, json_t *value)
{
    json_object_set_new(object, key, value ? value : json_null());
}

static json_t *oom_json(const struct vp_oom *oom)
{
    json_t *object = json_object();
    put(object, "time_s", vp_real_json(oom->time_s));
    put(object, "requested_bytes", vp_integer_json(oom->requested_bytes));
    put(object, "cause", vp_string_json(oom->cause));
    put(object, "live_bytes", vp_integer_json(oom->live_bytes));
    put(object, "owned_bytes", vp_integer_json(oom->owned_bytes));
    put(object, "cached_bytes", vp_integer_json(oom->cached_bytes));
    put(object, "holders", json_array());
    return object;
}

static json_t *reconciliation_json(const struct vp_reconciliation *reconciliation)
{
    static const char *const names[VP_PARTS] = {
        "live_bytes",    "rounding_bytes", "cached_bytes", "driver_idle_bytes",
        "context_bytes", "code_bytes",     "other_bytes"};
    if (!reconciliation->known)
        return NULL;
    json_t *object = json_object(), *parts = json_object();
    put(object, "time_s", vp_real_json(reconciliation->time_s));
    put(object, "scope", json_string(reconciliation->of_process ? "process" : "device"));
    put(object, "driver_bytes", json_integer(reconciliation->driver_bytes));
    for (int part = 0; part < VP_PARTS; part++)
        put(parts, names[part], vp_integer_json(reconciliation->parts[part]));
    put(object, "parts", parts);
    return object;
}

static json_t *device_json(const struct vp_device *device)
{
    json_t *object = json_object();
    put(object, "device", json_integer(device->ordinal));
    put(object, "name", vp_string_json(device->name));
    put(object, "uuid", vp_string_json(device->uuid));
    put(object, "compute_capability", vp_string_json(device->compute_capability));
    put(object, "total_bytes", vp_integer_json(device->total_bytes));
    put(object, "limit_bytes", vp_integer_json(device->limit_bytes));
    put(object, "simulated", device->name ? json_boolean(device->simulated) : NULL);
    put(object, "rebuilt", json_boolean(device->rebuilt));
    put(object, "sample_count", json_integer(device->sample_count));
    put(object, "peak_time_s", vp_real_json(device->peak_time_s));
    put(object, "hit_percent", vp_real_json(vp_figures_hit_percent(&device->figures)));
    vp_figures_write(&device->figures, object);
    put(object, "reconciliation", reconciliation_json(&device->reconciliation));
    put(object, "at_peak", json_array());
    put(object, "at_end", json_array());

    json_t *ooms = json_array();
    for (int i = 0; i < device->listed_ooms; i++)
        json_array_append_new(ooms, oom_json(&device->ooms[i]));
    put(object, "ooms", ooms);
    return object;
}

static json_t *process_json(const struct vp_process *process)
{
    json_t *object = json_object();
    put(object, "pid", vp_integer_json(process->pid));
    put(object, "host", vp_string_json(process->host));
    put(object, "rank", vp_integer_json(process->rank));
    put(object, "program", vp_string_json(process->program));
    put(object, "ended", json_string(vp_ending_name(process->ended)));
    put(object, "run_id", vp_string_json(process->run_id));
    put(object, "time", vp_string_json(process->time));
    put(object, "duration_s", vp_real_json(process->duration_s));
    put(object, "command", json_incref(process->command));
    put(object, "settings", json_incref(process->settings));
    put(object, "version", vp_string_json(process->version));
    put(object, "driver_version", vp_integer_json(process->driver_version));
    put(object, "log", vp_string_json(process->log));

    json_t *marks = json_array();
    for (const struct vp_mark *mark = process->marks; mark; mark = mark->next)
        json_array_append_new(marks,
                              json_pack("{sfss}", "time_s", mark->time_s, "name", mark->name));
    put(object, "mark_count", json_integer(process->mark_count));
    put(object, "marks", marks);

    json_t *devices = json_array();
    for (const struct vp_device *device = process->devices; device; device = device->next)
        json_array_append_new(devices, device_json(device));
    put(object, "devices", devices);
    return object;
}

static json_t *problem_json(const struct vp_problem *problem)
{
    json_t *object = json_object();
    put(object, "path", vp_string_json(problem->path));
    put(object, "line", vp_integer_json(problem->line));
    put(object, "message", vp_string_json(problem->message));
    return object;
}

void vp_report_json(const struct vp_model *model, FILE *out)
{
    json_t *processes = json_array();
    for (const struct vp_process *process = model->processes; process; process = process->next)
        json_array_append_new(processes, process_json(process));
    json_t *problems = json_array();
    for (const struct vp_problem *problem = model->problems; problem; problem = problem->next)
        json_array_append_new(problems, problem_json(problem));

    json_t *document = json_object();
    put(document, "format", json_integer(REPORT_FORMAT));
    put(document, "processes", processes);
    put(document, "findings", json_array());
    put(document, "problems", problems);
    vp_json_print(document, out);
}

void vp_json_print(json_t *document, FILE *out)
{
    json_dumpf(document, out, JSON_INDENT(2) | JSON_ENSURE_ASCII | JSON_REAL_PRECISION(15));
    fputc('\n', out);
    json_decref(document);
}
