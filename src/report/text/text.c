#include "base/text.h"
#include "analyze/model/cards.h"
#include "analyze/model/comparison.h"
#include "analyze/model/labels.h"
#include "report/report.h"
#include "report/text/chart.h"
#include "report/text/errors.h"
#include "report/text/holders.h"
#include "report/text/other_file.h"
#include "report/text/tensors.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#define SHOWN_MARKS 6
#define COMMAND_BYTES 240
#define NAME_BYTES 100

#define BYTES(value) vp_label_bytes(value).text
#define COUNT(value) vp_label_count(value).text
#define SECONDS(value) vp_label_seconds(value).text
#define PERCENT(value) vp_label_percent(value).text
#define RATE(value) vp_label_rate(value).text

static const char *or_else(const char *text, const char *fallback)
{
    return text && *text ? text : fallback;
}

static const char *plural(int64_t count)
{
    return count == 1 ? "" : "s";
}

static void print_headline(const struct vp_page *page, const struct vp_model_device *device)
{
    char buffer[256];
    struct vp_text line = vp_text_over(buffer, sizeof buffer);
    int64_t peak = device->figures.peak_owned_bytes;
    vp_text_add(&line, "%s owned", BYTES(peak));
    if (device->limit_bytes > 0 && peak != VP_UNKNOWN)
        vp_text_add(&line, ", %s of the %s limit",
                    PERCENT(100 * (double)peak / (double)device->limit_bytes),
                    BYTES(device->limit_bytes));
    else if (device->total_bytes > 0 && peak != VP_UNKNOWN)
        vp_text_add(&line, ", %s of the card",
                    PERCENT(100 * (double)peak / (double)device->total_bytes));
    if (!isnan(device->peak_time_s) && device->sample_count > 1)
        vp_text_add(&line, ", reached by %s", SECONDS(device->peak_time_s));
    vp_page_entry(page, "Peak", "%s", buffer);
    struct vp_headline headline = vp_headline(device);
    if (*headline.text)
        vp_page_entry(page, "", "%s.", headline.text);
    vp_print_categories(page, &device->tensors_at_peak.holders);
    if (!isnan(device->trace_stop_s))
        vp_page_entry(page, "", "The trace stops at %s, so later holders are unknown.",
                      SECONDS(device->trace_stop_s));
    fputc('\n', page->out);
}

static void print_gauge(const struct vp_page *page, const char *name, const char *peak,
                        int64_t last, const char *meaning)
{
    fprintf(page->out, "    %-11s%12s %12s   %s\n", name, peak, BYTES(last), meaning);
}

static void print_memory(const struct vp_page *page, const struct vp_model_device *device)
{
    const struct vp_figures *run = &device->figures;
    fprintf(page->out, "  %-13s%12s %12s\n", "Memory", "peak",
            device->rebuilt ? "last seen" : "at exit");
    if (run->peak_tensor_bytes != VP_UNKNOWN) {
        print_gauge(page, "tensors", BYTES(run->peak_tensor_bytes), run->tensor_bytes,
                    "PyTorch's memory_allocated()");
        print_gauge(page, "reserved", BYTES(device->peak_reserved_bytes),
                    MIN(run->tensor_bytes, run->framework_cached_bytes) == VP_UNKNOWN
                        ? VP_UNKNOWN
                        : vp_sum(run->tensor_bytes, run->framework_cached_bytes),
                    "PyTorch's cache, tensors included");
    }
    print_gauge(page, "live", BYTES(run->peak_live_bytes), run->live_bytes,
                "asked for and still held");
    print_gauge(page, "owned", BYTES(run->peak_owned_bytes), run->owned_bytes,
                "physical, with rounding and cache");
    print_gauge(page, "mapped", BYTES(run->peak_mapped_bytes), run->mapped_bytes,
                "addressable, with aliases, imports");
    if (run->cached_bytes)
        print_gauge(page, "cached", "", run->cached_bytes, "owned and idle in the pool");
    if (run->imported_bytes)
        print_gauge(page, "imported", "", run->imported_bytes, "mapped here, owned elsewhere");
    if (run->pinned_host_bytes > 0)
        print_gauge(page, "pinned", "", run->pinned_host_bytes, "page-locked on the host");
    if (run->offloaded_bytes > 0)
        print_gauge(page, "offloaded", "", run->offloaded_bytes,
                    "on the host: the process is asleep");
    if (run->managed_bytes > 0)
        print_gauge(page, "managed", "", run->managed_bytes, "wherever the driver has put it");
    fputc('\n', page->out);
}

static void print_part(const struct vp_page *page, bool is_first, int64_t bytes,
                       const char *meaning)
{
    if (is_first || bytes > 0)
        fprintf(page->out, "    %c %11s   %s\n", is_first ? ' ' : '+', BYTES(bytes), meaning);
}

static void print_reconciliation(const struct vp_page *page, const struct vp_reconciliation *sum)
{
    static const char *const live_meanings[VP_LIVE_PARTS] = {"tensors", "unused in PyTorch's cache",
                                                             "other libraries' allocations"};
    const char *const meanings[VP_PARTS] = {
        "live: asked for and still held",
        "rounding",
        "idle in our pool",
        "idle in the driver's stream-ordered pools and graphs",
        "contexts",
        "loaded code",
        sum->of_process ? "other memory of the driver's, such as kernels' stacks"
                        : "other processes, and other memory of the driver's"};
    if (!sum->known)
        return;
    vp_page_text(page, 2, "What the driver counted at %s, in the fullest sample",
                 SECONDS(sum->time_s));
    for (int part = 0; sum->has_tensors && part < VP_LIVE_PARTS; part++)
        print_part(page, part == VP_LIVE_TENSORS, sum->live_parts[part], live_meanings[part]);
    for (int part = sum->has_tensors ? VP_PART_LIVE + 1 : 0; part < VP_PARTS; part++)
        print_part(page, part == VP_PART_LIVE, sum->parts[part], meanings[part]);
    fprintf(page->out, "    = %11s   in use %s\n\n", BYTES(sum->driver_bytes),
            sum->of_process ? "by this process" : "on the whole device");
}

static void print_pool(const struct vp_page *page, const struct vp_figures *run)
{
    if (run->alloc_count == 0) {
        vp_page_entry(page, "Pool", "no allocations");
    } else {
        vp_page_entry(page, "Pool", "%s hit rate: %s of %s allocation%s",
                      PERCENT(vp_figures_hit_percent(run)), COUNT(run->pool_hits),
                      COUNT(run->alloc_count), plural(run->alloc_count));
        vp_page_entry(page, "", "%s driver allocation%s, for %s in all; %s free%s",
                      COUNT(run->driver_alloc_count), plural(run->driver_alloc_count),
                      BYTES(run->additional_owned_bytes), COUNT(run->free_count),
                      plural(run->free_count));
    }
    if (*run->pool_off_reason)
        vp_page_entry(page, "", "reuse was off: %s", run->pool_off_reason);
}

static void print_work(const struct vp_page *page, const struct vp_figures *run)
{
    vp_page_entry(page, "Operations", "%s submitted (launches, copies and memsets)",
                  COUNT(run->operation_count));
    if (run->total_duration_s > 0)
        vp_page_entry(page, "", "the timed ones covered %s of %s", SECONDS(run->total_duration_s),
                      SECONDS(run->window_s));
    if (run->captured_count > 0)
        vp_page_entry(page, "", "%s more went into stream captures", COUNT(run->captured_count));
    if (run->untimed_count > 0)
        vp_page_entry(page, "", "%s could not be timed", COUNT(run->untimed_count));

    const char *source = or_else(run->utilization_source, "source unknown");
    if (strcmp(source, "events") == 0)
        source = "this process, from device events";
    else if (strcmp(source, "nvml") == 0)
        source = "the whole device, from NVML";
    if (isnan(run->utilization_percent))
        vp_page_entry(page, "Utilization", "not measured: that takes NVML or --timing all");
    else
        vp_page_entry(page, "Utilization", "%s (%s)", PERCENT(run->utilization_percent), source);
}

static void print_link(const struct vp_page *page, const char *name, double tx, double rx)
{
    if (!isnan(tx) || !isnan(rx))
        vp_page_entry(page, "", "%s: %s out, %s in", name, RATE(tx), RATE(rx));
}

static void print_nvml(const struct vp_page *page, const struct vp_figures *run)
{
    double any = fmax(fmax(run->memory_busy_percent, run->dram_bandwidth_percent),
                      fmax(fmax(run->pcie_tx_gb_s, run->pcie_rx_gb_s),
                           fmax(run->nvlink_tx_gb_s, run->nvlink_rx_gb_s)));
    if (isnan(any) && run->device_used_bytes == VP_UNKNOWN) {
        vp_page_entry(page, "NVML", "no figures");
        return;
    }
    vp_page_entry(page, "NVML", "for the whole device, other processes included:");
    if (run->device_used_bytes != VP_UNKNOWN)
        vp_page_entry(page, "", "memory in use: %s in the highest sample",
                      BYTES(run->device_used_bytes));
    if (!isnan(run->memory_busy_percent))
        vp_page_entry(page, "", "memory busy: %s of the time", PERCENT(run->memory_busy_percent));
    if (!isnan(run->dram_bandwidth_percent))
        vp_page_entry(page, "", "DRAM bandwidth: %s of its most",
                      PERCENT(run->dram_bandwidth_percent));
    print_link(page, "PCIe", run->pcie_tx_gb_s, run->pcie_rx_gb_s);
    print_link(page, "NVLink", run->nvlink_tx_gb_s, run->nvlink_rx_gb_s);
}

static void print_transfers(const struct vp_page *page, const struct vp_figures *run)
{
    static const char *const names[VP_DIRECTIONS] = {"host to device", "device to host",
                                                     "within device", "peer to peer", "memset"};
    int shown = 0;
    for (int way = 0; way < VP_DIRECTIONS; way++) {
        const struct vp_transfers *moved = &run->transfers[way];
        if (moved->count <= 0 && moved->timed_bytes <= 0)
            continue;
        if (!shown++)
            fprintf(page->out, "\n  %-16s %13s %13s %13s\n", "Transfers", "count", "bytes",
                    "while timed");
        vp_page_text(page, 4, "%-14s %13s %13s %13s", names[way], COUNT(moved->count),
                     BYTES(moved->bytes), RATE(moved->gb_s));
    }
    if (!shown)
        vp_page_entry(page, "Transfers", "%s", run->transfers[VP_H2D].count ? "-" : "none");
    else if (shown > 1 && !isnan(run->avg_memory_bandwidth_gb_s))
        vp_page_text(page, 4, "%-42s %13s", "together", RATE(run->avg_memory_bandwidth_gb_s));
}

/* `explained` is the error that the report opened with. */
static void print_device(const struct vp_page *page, const struct vp_model *model,
                         const struct vp_process *process, const struct vp_model_device *device,
                         const struct vp_oom *explained)
{
    bool sized = device->total_bytes != VP_UNKNOWN;
    vp_page_heading(page, false, "GPU %d: %.*s%s%s", device->ordinal, NAME_BYTES,
                    or_else(device->name, "unknown card"), sized ? ", " : "",
                    sized ? BYTES(device->total_bytes) : "");
    if (isnan(device->figures.time_s)) {
        vp_page_text(page, 2, "No figures: the log ends before this device's first sample.");
        return;
    }
    const struct vp_oom *error = vp_last_error(device);
    if (error && error != explained) {
        vp_print_error(page, error);
        fputc('\n', page->out);
    }
    print_headline(page, device);
    vp_chart_draw(page, device);
    vp_print_findings(page, model, process, device->ordinal);
    vp_print_holders(page, device);
    print_memory(page, device);
    print_reconciliation(page, &device->reconciliation);
    print_pool(page, &device->figures);
    vp_print_refusals(page, device);
    print_work(page, &device->figures);
    if (page->in_full || !device->simulated || !device->tensors_at_peak.known)
        print_nvml(page, &device->figures);
    print_transfers(page, &device->figures);
}

static void print_command(const struct vp_page *page, const json_t *command)
{
    char buffer[3 * COMMAND_BYTES];
    struct vp_text line = vp_text_over(buffer, sizeof buffer);
    for (size_t i = 0; i < json_array_size(command) && line.length <= COMMAND_BYTES; i++) {
        const char *word = or_else(json_string_value(json_array_get(command, i)), "");
        const char *quote = !*word || strpbrk(word, " \t\n") ? "'" : "";
        vp_text_add(&line, "%s%s%.*s%s", i ? " " : "", quote, COMMAND_BYTES, word, quote);
    }
    if (line.length)
        vp_page_entry(page, "Command", "%.*s%s", COMMAND_BYTES, buffer,
                      line.length > COMMAND_BYTES ? "..." : "");
}

static void print_ending(const struct vp_page *page, const struct vp_process *process)
{
    if (process->ended == VP_ENDED_EXIT && process->exit_status > 0)
        vp_page_entry(page, "Ended", "exited after %s, with status %" PRId64,
                      SECONDS(process->duration_s), process->exit_status);
    else if (process->ended == VP_ENDED_EXIT)
        vp_page_entry(page, "Ended", "exited after %s", SECONDS(process->duration_s));
    else if (process->ended == VP_ENDED_RUNNING)
        vp_page_entry(page, "Ended", "not yet: still running; figures cover %s so far",
                      SECONDS(process->duration_s));
    else if (process->trace)
        vp_page_entry(page, "Ended", "killed, or left by _exit or exec; last heard of at %s",
                      SECONDS(process->duration_s));
    else
        vp_page_entry(page, "Ended",
                      "killed, or left by _exit or exec. Totals are rebuilt from samples, and "
                      "miss what came after %s.",
                      SECONDS(process->duration_s));
    if (process->has_missed_calls)
        vp_page_entry(page, "Incomplete",
                      "The process " VP_MISSED_CALLS ". What it allocated is "
                      "missing below, and what it freed may show as live.");
}

static void print_marks(const struct vp_page *page, const struct vp_process *process)
{
    int shown = 0;
    for (const struct vp_mark *mark = process->marks; mark; mark = mark->next) {
        if (shown == SHOWN_MARKS - 1 && mark->next)
            continue;
        if (!mark->next && process->mark_count > SHOWN_MARKS)
            vp_page_entry(page, "", "(%s more)", COUNT(process->mark_count - SHOWN_MARKS));
        vp_page_entry(page, shown++ ? "" : "Marks", "%s: %s", SECONDS(mark->time_s), mark->name);
    }
}

struct vp_title vp_process_title(const struct vp_process *process)
{
    struct vp_title title;
    struct vp_text text = vp_text_over(title.text, sizeof title.text);
    vp_text_add(&text, "%.*s", NAME_BYTES, or_else(process->program, "unknown program"));
    if (process->rank != VP_UNKNOWN)
        vp_text_add(&text, ", rank %" PRId64, process->rank);
    if (process->pid != VP_UNKNOWN)
        vp_text_add(&text, ", pid %" PRId64, process->pid);
    if (process->host)
        vp_text_add(&text, " on %.*s", NAME_BYTES, process->host);
    return title;
}

static void print_process(const struct vp_page *page, const struct vp_model *model,
                          const struct vp_process *process, const struct vp_oom *explained)
{
    vp_page_heading(page, true, "%s", vp_process_title(process).text);
    print_command(page, process->command);
    if (process->time)
        vp_page_entry(page, "Started", "%s, on CUDA %s", process->time,
                      vp_label_cuda(process->driver_version).text);
    print_ending(page, process);
    if (process->log)
        vp_page_entry(page, "Log", "%s", process->log);
    if (process->trace)
        vp_page_entry(page, "Trace", "%s", process->trace);
    print_marks(page, process);
    if (!process->devices)
        vp_page_entry(page, "Devices", "none in the log");
    for (const struct vp_model_device *device = process->devices; device; device = device->next)
        print_device(page, model, process, device, explained);
}

static void print_overview(const struct vp_page *page, const struct vp_process *first,
                           const struct vp_process *end)
{
#define OVERVIEW_ROW "%4s %7s %3s %11s %11s %7s %7s %6s  %s"
    fputc('\n', page->out);
    vp_page_text(page, 2, OVERVIEW_ROW, "rank", "pid", "GPU", "peak live", "peak owned", "hits",
                 "busy", "OOMs", "ended");
    for (const struct vp_process *process = first; process != end; process = process->next) {
        char pid[24] = "-";
        if (process->pid != VP_UNKNOWN)
            snprintf(pid, sizeof pid, "%" PRId64, process->pid);
        for (const struct vp_model_device *device = process->devices; device;
             device = device->next) {
            const struct vp_figures *run = &device->figures;
            vp_page_text(page, 2, OVERVIEW_ROW, COUNT(process->rank), pid, COUNT(device->ordinal),
                         BYTES(run->peak_live_bytes), BYTES(run->peak_owned_bytes),
                         PERCENT(vp_figures_hit_percent(run)), PERCENT(run->utilization_percent),
                         COUNT(vp_device_error_count(device)), vp_ending_name(process->ended));
        }
    }
}

static void print_shared_cards(const struct vp_page *page, const struct vp_process *first,
                               const struct vp_process *end)
{
    struct vp_uses uses = vp_uses_by_card(first, end);
    for (size_t at = 0, count; at < uses.count; at += count) {
        const struct vp_use *use = &uses.of[at];
        count = vp_card_use_count(&uses, at);
        if (count == 1)
            continue;
        fputc('\n', page->out);
        vp_page_text(page, 2, "%zu processes used %s (%s)", count, use->device->uuid,
                     BYTES(use->device->total_bytes));
        for (; use < &uses.of[at + count]; use++)
            vp_page_text(page, 4, "%11s at the peak of rank %s on %.*s, as its GPU %d",
                         BYTES(use->device->figures.peak_owned_bytes), COUNT(use->process->rank),
                         NAME_BYTES, or_else(use->process->host, "-"), use->device->ordinal);
    }
    free(uses.of);
}

/* Returns the first process of the next run. */
static const struct vp_process *print_run(const struct vp_page *page, const struct vp_model *model,
                                          const struct vp_process *first)
{
    const char *run_id = or_else(first->run_id, "");
    const struct vp_process *end = first;
    int processes = 0, devices = 0;
    bool simulated = false;
    for (; end && !end->file && strcmp(or_else(end->run_id, ""), run_id) == 0; end = end->next) {
        processes++;
        simulated |= vp_process_is_simulated(end);
        for (const struct vp_model_device *device = end->devices; device; device = device->next)
            devices++;
    }
    vp_page_text(page, 0, "Run %s: %d process%s", or_else(run_id, "without an id"), processes,
                 processes == 1 ? "" : "es");
    if (simulated)
        vp_page_text(page, 0,
                     "This run was simulated. Its bytes and counts hold; its times, rates and "
                     "utilization say nothing about a real GPU.");
    const struct vp_oom *explained = vp_print_first_error(page, first, end);
    if (devices > 1)
        print_overview(page, first, end);
    print_shared_cards(page, first, end);
    for (const struct vp_process *process = first; process != end; process = process->next)
        print_process(page, model, process, explained);
    return end;
}

void vp_report_text(const struct vp_model *model, bool in_full, FILE *out)
{
    struct vp_page page = vp_page_open(out);
    page.in_full = in_full;
    for (const struct vp_process *next = model->processes; next;) {
        if (next->file && vp_print_first_error(&page, next, next->next))
            fputc('\n', out);
        if (next->file)
            vp_print_other_file(&page, model, next);
        next = next->file ? next->next : print_run(&page, model, next);
        if (next)
            fputs("\n\n", out);
    }
}
