#include "report/export/exports.h"
#include "report/json/json.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <sys/param.h>
#include <uthash.h>

#define MICROSECONDS 1e6
#define LATEST_S 9e9
#define COUNTER_STEP_S 1e-4
#define UNTIMED_STEP_S 1e-3
#define FIRST_TRACK 1000000 /* clear of the processes' numbers */
#define MEBIBYTE 1048576.0

/* The events of one step become its highest levels and its last. */
struct counter {
    bool is_open;
    double from_s, to_s;
    struct vp_levels highest, last;
};

struct track {
    struct {
        uint64_t device, stream;
    } key;
    int number;
    int64_t busy_until;
    UT_hash_handle hh;
};

struct vp_perfetto {
    FILE *out;
    bool has_events;
    const struct vp_process *process;
    int number; /* stands for its PID, which another host may have too */
    double start_s;
    uint64_t steps; /* of a file that has no times */
    struct counter counters[VP_TRACE_DEVICES];
    struct track *tracks;
    int track_count;
};

static int64_t stamp(const struct vp_perfetto *perfetto, double time_s)
{
    return llround(fmin(perfetto->start_s + fmax(time_s, 0), LATEST_S) * MICROSECONDS);
}

static json_t *event(const struct vp_perfetto *perfetto, const char *phase, const char *name,
                     double time_s)
{
    json_t *object = json_pack("{sssisisI}", "ph", phase, "pid", perfetto->number, "tid", 0, "ts",
                               (json_int_t)stamp(perfetto, time_s));
    vp_json_put(object, "name", *name ? vp_string_json(name) : json_string(""));
    return object;
}

static void emit(struct vp_perfetto *perfetto, json_t *object, json_t *arguments)
{
    vp_json_put(object, "args", arguments ? arguments : json_object());
    fputs(perfetto->has_events ? ",\n" : "\n", perfetto->out);
    json_dumpf(object, perfetto->out, JSON_COMPACT | JSON_ENSURE_ASCII | JSON_REAL_PRECISION(12));
    json_decref(object);
    perfetto->has_events = true;
}

static void emit_counter(struct vp_perfetto *perfetto, int device, const char *what, double time_s,
                         json_t *values)
{
    char name[64];
    snprintf(name, sizeof name, "GPU %d %s", device, what);
    emit(perfetto, event(perfetto, "C", name, time_s), values);
}

static json_t *levels_json(struct vp_levels levels)
{
    if (levels.owned == VP_UNKNOWN)
        return json_pack("{sf}", "live", (double)levels.live / MEBIBYTE);
    return json_pack("{sfsfsf}", "live", (double)levels.live / MEBIBYTE, "owned",
                     (double)levels.owned / MEBIBYTE, "mapped", (double)levels.mapped / MEBIBYTE);
}

static void close_counter(struct vp_perfetto *perfetto, int device)
{
    struct counter *counter = &perfetto->counters[device];
    if (!counter->is_open)
        return;
    emit_counter(perfetto, device, "MiB", counter->from_s, levels_json(counter->highest));
    if (memcmp(&counter->highest, &counter->last, sizeof counter->last) != 0)
        emit_counter(perfetto, device, "MiB",
                     fmax(counter->to_s, counter->from_s + 1 / MICROSECONDS),
                     levels_json(counter->last));
    counter->is_open = false;
}

static void emit_instant(struct vp_perfetto *perfetto, const char *name, double time_s,
                         json_t *arguments)
{
    json_t *object = event(perfetto, "i", name, time_s);
    vp_json_put(object, "s", json_string("p"));
    emit(perfetto, object, arguments);
}

static void emit_tensors(struct vp_perfetto *perfetto, const struct vp_model_device *device)
{
    const struct vp_tensor_timeline *timeline = device->tensor_timeline;
    for (int at = 0; timeline && at < timeline->count; at++) {
        const struct vp_tensor_slot *slot = &timeline->slots[at];
        if (at && at < timeline->count - 1 && memcmp(slot, slot - 1, sizeof *slot) == 0)
            continue;
        json_t *values = json_object();
        int64_t total = slot->bytes[VP_NO_CATEGORY];
        for (int category = VP_PARAMETER; category < VP_CATEGORIES; category++) {
            vp_json_put(values, vp_category_name(category),
                        json_real((double)slot->bytes[category] / MEBIBYTE));
            total = vp_sum(total, slot->bytes[category]);
        }
        vp_json_put(values, "all", json_real((double)total / MEBIBYTE));
        double time_s = timeline->start_s + at * timeline->slot_s;
        emit_counter(perfetto, device->ordinal, "tensors, MiB",
                     device->is_by_step ? time_s * UNTIMED_STEP_S : time_s, values);
    }
}

static void leave_process(struct vp_perfetto *perfetto)
{
    const struct vp_process *process = perfetto->process;
    for (int device = 0; device < VP_TRACE_DEVICES; device++)
        close_counter(perfetto, device);
    for (const struct vp_model_device *device = process ? process->devices : NULL; device;
         device = device->next) {
        emit_tensors(perfetto, device);
        for (int at = 0; at < device->listed_ooms; at++)
            emit_instant(perfetto,
                         device->ooms[at].outcome == VP_OUTCOME_ERROR ? "out of memory" : "refusal",
                         device->ooms[at].time_s,
                         json_pack("{siso}", "device", device->ordinal, "requested_bytes",
                                   vp_integer_json(device->ooms[at].requested_bytes)));
    }
    struct track *track = perfetto->tracks;
    HASH_CLEAR(hh, perfetto->tracks);
    for (struct track *next; track; track = next) {
        next = track->hh.next;
        free(track);
    }
}

static struct vp_perfetto *enter(void *self, const struct vp_process *process)
{
    struct vp_perfetto *perfetto = self;
    if (perfetto->process == process)
        return perfetto;
    leave_process(perfetto);
    perfetto->process = process;
    perfetto->number++;
    perfetto->steps = 0;
    perfetto->start_s = fmax(vp_process_start_s(process), 0);
    char name[768], rank[32] = "";
    if (process->rank != VP_UNKNOWN)
        snprintf(rank, sizeof rank, "rank %" PRId64 ": ", process->rank);
    snprintf(name, sizeof name, "%s%.255s, pid %" PRId64 " on %.255s", rank,
             process->program ? process->program : "unknown program", process->pid,
             process->host ? process->host : "an unknown host");
    if (process->file)
        snprintf(name, sizeof name, "%.255s", process->program);
    emit(perfetto, event(perfetto, "M", "process_name", 0),
         json_pack("{so}", "name", vp_string_json(name)));
    return perfetto;
}

static json_t *gauges_json(const struct vp_figures *figures, const struct vp_gauge_field *gauge)
{
    json_t *values = json_object();
    for (; gauge->name; gauge++) {
        int64_t bytes =
            vp_figure_at(figures, gauge->window_offset ? gauge->window_offset : gauge->offset);
        if (bytes != VP_UNKNOWN)
            vp_json_put(values, gauge->name, json_real((double)bytes / MEBIBYTE));
    }
    return values;
}

static void take_sample(void *self, const struct vp_process *process,
                        const struct vp_model_device *device)
{
    struct vp_perfetto *perfetto = enter(self, process);
    const struct vp_figures *window = &device->latest;
    double from_s = fmax(window->time_s - fmax(window->window_s, 0), 0);
    emit_counter(perfetto, device->ordinal, "MiB, each sample's highest", from_s,
                 gauges_json(window, vp_peak_fields));
    emit_counter(perfetto, device->ordinal, "MiB, at each sample", window->time_s,
                 gauges_json(window, vp_gauge_fields));
    if (!isnan(window->utilization_percent))
        emit_counter(perfetto, device->ordinal, "utilization", from_s,
                     json_pack("{sf}", "percent", window->utilization_percent));
    emit_counter(perfetto, device->ordinal, "copies", from_s,
                 json_pack("{sf}", "GB/s", fmax(window->avg_memory_bandwidth_gb_s, 0)));
}

static void take_memory(void *self, const struct vp_process *process,
                        const struct vp_memory_event *change)
{
    struct vp_perfetto *perfetto = enter(self, process);
    struct counter *counter = &perfetto->counters[change->device];
    double time_s =
        isnan(change->time_s) ? (double)perfetto->steps++ * UNTIMED_STEP_S : change->time_s;
    if (time_s - counter->from_s > COUNTER_STEP_S)
        close_counter(perfetto, change->device);
    if (!counter->is_open)
        *counter = (struct counter){.is_open = true, .from_s = time_s, .highest = change->after};
    counter->to_s = time_s;
    counter->last = change->after;
    counter->highest = (struct vp_levels){MAX(counter->highest.live, change->after.live),
                                          MAX(counter->highest.owned, change->after.owned),
                                          MAX(counter->highest.mapped, change->after.mapped)};
}

static struct track *track_of(struct vp_perfetto *perfetto, const struct vp_timed_work *work)
{
    struct track wanted, *track;
    memset(&wanted, 0, sizeof wanted);
    wanted.key.device = (uint64_t)work->device;
    wanted.key.stream = work->stream;
    HASH_FIND(hh, perfetto->tracks, &wanted.key, sizeof wanted.key, track);
    if (track)
        return track;
    track = vp_model_allocate(sizeof *track);
    track->key = wanted.key;
    track->number = FIRST_TRACK + perfetto->track_count++;
    HASH_ADD(hh, perfetto->tracks, key, sizeof track->key, track);
    char name[64];
    snprintf(name, sizeof name, "GPU %d, stream 0x%" PRIx64, work->device, work->stream);
    json_t *object = event(perfetto, "M", "thread_name", 0);
    vp_json_put(object, "tid", json_integer(track->number));
    emit(perfetto, object, json_pack("{ss}", "name", name));
    return track;
}

static void take_work(void *self, const struct vp_process *process,
                      const struct vp_timed_work *work)
{
    struct vp_perfetto *perfetto = enter(self, process);
    struct track *track = track_of(perfetto, work);
    /* A viewer drops slices that overlap, as rounding could make these. */
    int64_t start = MAX(stamp(perfetto, work->start_s), track->busy_until);
    track->busy_until = MAX(stamp(perfetto, work->start_s + work->duration_s), start);
    json_t *object =
        event(perfetto, "X", strcmp(work->what, "work") ? work->what : "kernel or graph", 0);
    vp_json_put(object, "tid", json_integer(track->number));
    vp_json_put(object, "ts", json_integer(start));
    vp_json_put(object, "dur", json_integer(track->busy_until - start));
    emit(perfetto, object,
         work->bytes ? json_pack("{sI}", "bytes", (json_int_t)vp_min(work->bytes, INT64_MAX))
                     : NULL);
}

static void take_mark(void *self, const struct vp_process *process, double time_s, const char *name)
{
    emit_instant(enter(self, process), name, time_s, NULL);
}

struct vp_perfetto *vp_perfetto_begin(FILE *out, struct vp_listener *listener)
{
    struct vp_perfetto *perfetto = vp_model_allocate(sizeof *perfetto);
    perfetto->out = out;
    *listener = (struct vp_listener){.self = perfetto,
                                     .sample = take_sample,
                                     .memory = take_memory,
                                     .work = take_work,
                                     .mark = take_mark,
                                     .progress = listener->progress};
    fputs("{\"traceEvents\":[", out);
    return perfetto;
}

void vp_perfetto_end(struct vp_perfetto *perfetto)
{
    leave_process(perfetto);
    fputs("\n]}\n", perfetto->out);
    free(perfetto);
}
