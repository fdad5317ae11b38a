#include "runtime/service/log.h"

#include "base/disk_room.h"
#include "runtime/alloc/device_pool.h"
#include "runtime/sync/capture.h"
#include "runtime/track/untracked.h"
#include "stats/log_file.h"
#include "stats/start_record.h"
#include "trace/tensors.h"

#include <inttypes.h>

#define MOST_CLOSINGS 4

int64_t vp_log_origin;

static atomic_bool has_missed_calls;

static struct vp_lock lock = VP_LOCK_INIT(VP_RANK_SAMPLES);
static bool finished;
static int exit_status = -1;

static void open_files(void)
{
    vp_log_origin = vp_clock_now();
    bool traces = vp_settings.trace != VP_TRACE_OFF;
    vp_disk_start(vp_settings.disk_bytes, traces);
    vp_start_log(&vp_settings, vp_driver_version);
    struct vp_text line = vp_start_line(1);
    vp_log_write(&line, true);
    const char *path = vp_log_path();
    if (path && traces)
        vp_trace_open(path, strlen(path) - strlen(VP_LOG_SUFFIX), vp_log_origin, &line);
}

void vp_log_add_device(struct vp_device *device)
{
    bool is_first = !vp_used_devices;
    if (is_first)
        open_files();
    vp_meter_start(&device->meter, is_first ? vp_log_origin : vp_clock_now());
    device->account.observes_all = vp_tracing;

    char buffer[VP_LINE_BYTES];
    struct vp_text line = vp_device_line(&device->facts, buffer);
    vp_lock(&lock);
    vp_log_write(&line, true);
    if (vp_tracing)
        vp_trace_add_device(device->facts.ordinal, &line);
    /* Under the lock, or a new segment could open without the device's line. */
    vp_used_devices |= device->bit;
    vp_unlock(&lock);
}

void vp_log_note_missed_calls(void)
{
    has_missed_calls = true;
}

/* Under the device's lock. */
static struct vp_sample state_of(const struct vp_device *device)
{
    return (struct vp_sample){
        .device = device->facts.ordinal,
        .origin = vp_log_origin,
        .timing = vp_settings.timing,
        .gauges = device->account.gauges,
        .untracked = vp_untracked_of(device),
        .peaks = device->account.peaks,
        .has_tensors = device->account.has_tensors,
        .exit_status = exit_status,
        .pool_off_reason = vp_pool_off_reason(device),
        .has_missed_calls = has_missed_calls,
    };
}

/* Under the device's lock. */
static struct vp_sample totals_of(const struct vp_device *device)
{
    struct vp_sample totals = state_of(device);
    totals.window = device->meter.run;
    if (!totals.pool_off_reason)
        totals.pool_off_reason = vp_context_census(device)->past_disable_reason;
    return totals;
}

static void log_opening(uint64_t segment)
{
    struct vp_text line = vp_start_line(segment);
    vp_log_write(&line, true);
    VP_EACH_DEVICE (device, VP_ALL_DEVICES) {
        char buffer[VP_LINE_BYTES];
        line = vp_device_line(&device->facts, buffer);
        vp_log_write(&line, true);
    }
}

/* Before any line. Each segment can be read alone, and totals stand for the samples it lacks. */
static void make_room(void)
{
    uint64_t segment;
    enum vp_log_need need = vp_log_prepare(&segment);
    if (need == VP_LOG_NEEDS_OPENING)
        log_opening(segment);
    VP_EACH_DEVICE (device, need == VP_LOG_NEEDS_NOTHING ? 0 : VP_ALL_DEVICES) {
        vp_lock(&device->lock);
        struct vp_sample totals = totals_of(device);
        vp_unlock(&device->lock);
        if (totals.window.end)
            vp_record_sample("totals", &totals);
    }
}

/* Returns the summary as it would stand now. */
static struct vp_sample log_window(struct vp_device *device, int64_t now)
{
    struct vp_window *window = &device->meter.window;
    make_room();
    vp_lock(&device->lock);
    struct vp_sample sample = state_of(device);
    window->memory = device->account.window_counts;
    window->peaks = device->account.window_peaks;
    window->operations = atomic_exchange(&device->operations, 0);
    window->captured = atomic_exchange(&device->captured, 0);
    window->untimed = atomic_exchange(&device->untimed, 0);
    vp_account_start_window(&device->account);
    vp_meter_close_window(&device->meter, now, &sample.window);
    struct vp_sample summary = totals_of(device);
    vp_unlock(&device->lock);

    if (!sample.pool_off_reason && vp_captures)
        sample.pool_off_reason = "a stream capture is under way";
    vp_record_sample("sample", &sample);
    return summary;
}

void vp_log_tick(void)
{
    if (vp_tracing)
        vp_trace_tick();
    vp_lock(&lock);
    if (!finished)
        make_room();
    vp_unlock(&lock);
}

void vp_log_sample(int64_t now)
{
    vp_lock(&lock);
    VP_EACH_DEVICE (device, finished ? 0 : VP_ALL_DEVICES)
        log_window(device, now);
    vp_unlock(&lock);
}

void vp_log_oom(const struct vp_oom_record *refusal)
{
    vp_lock(&lock);
    if (!finished) {
        make_room();
        vp_record_oom(refusal->time - vp_log_origin, refusal);
    }
    vp_unlock(&lock);
}

void vp_log_others(int device, uint64_t number, const struct vp_others *others)
{
    vp_lock(&lock);
    if (!finished) {
        make_room();
        vp_record_others(vp_clock_now() - vp_log_origin, device, number, others);
    }
    vp_unlock(&lock);
}

void vp_log_mark(const char *name)
{
    vp_lock(&lock);
    if (!finished) {
        make_room();
        vp_record_mark(vp_clock_now() - vp_log_origin, name);
        if (vp_tracing) {
            vp_trace_mark(name);
            vp_trace_glimpse_tensors();
        }
    }
    vp_unlock(&lock);
}

static void say_summary(const struct vp_device_facts *facts, const struct vp_sample *summary)
{
    const struct vp_memory_counts *counts = &summary->window.memory;
    const char *reason = summary->pool_off_reason;
    vp_say("%sdevice %d (%s): peak %s live, %s owned, %s mapped",
           facts->simulated ? "simulated " : "", facts->ordinal, facts->name,
           vp_size_label(summary->peaks.live).text, vp_size_label(summary->peaks.owned).text,
           vp_size_label(summary->peaks.mapped).text);
    vp_say("device %d: %" PRIu64 " of %" PRIu64 " allocations came from the pool%s%s",
           facts->ordinal, counts->pool_hits, counts->allocs, reason ? "; reuse was off: " : "",
           reason ? reason : "");
}

static void write_summaries(int64_t now)
{
    static struct vp_sample summaries[VP_MOST_DEVICES];
    uint64_t devices = vp_used_devices;
    vp_log_begin_closing();
    VP_EACH_DEVICE (device, devices)
        summaries[device->facts.ordinal] = log_window(device, now);
    int attempts = 0;
    do {
        make_room();
        VP_EACH_DEVICE (device, devices)
            vp_record_sample("summary", &summaries[device->facts.ordinal]);
    } while (!vp_log_close() && ++attempts < MOST_CLOSINGS);
    VP_EACH_DEVICE (device, vp_settings.verbosity == VP_QUIET ? 0 : devices)
        say_summary(&device->facts, &summaries[device->facts.ordinal]);
    const char *path = vp_log_path();
    if (path && vp_settings.verbosity != VP_QUIET)
        vp_say("log: %s", path);
}

void vp_log_finish(int64_t end, int status)
{
    if (vp_tracing && status >= 0)
        vp_trace_exit(status);
    vp_lock(&lock);
    exit_status = status;
    write_summaries(end);
    if (vp_tracing)
        vp_trace_close();
    finished = true;
    vp_unlock(&lock);
}
