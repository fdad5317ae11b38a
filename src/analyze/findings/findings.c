#include "analyze/findings/findings.h"

#include "analyze/model/labels.h"
#include "analyze/tensors/leaks_site.h"
#include "base/quantity.h"
#include "base/text.h"

#include <math.h>
#include <utlist.h>

#define MOST_OF_A_KIND 5
#define LEAST_SHARE 0.05 /* of the largest of its kind */
#define MESSAGE_BYTES 1024

#define FEWEST_CHURNED 1000
#define SLOWEST_CHURN_A_SECOND 10
#define SHORTEST_STALLS_S 0.1
#define LEAST_STALLED_SHARE 0.05
#define FEWEST_PAGEABLE_BYTES (32 * VP_MIB)
#define FEWEST_PAGEABLE_COPIES 3
#define SHORTEST_UNMAPPED_S 1
#define LONG_UNMAPPED_S 60
#define LOW_UTILIZATION_PERCENT 30
#define SHORTEST_UTILIZED_S 2

#define BYTES(value) vp_label_bytes(vp_sane(value)).text
#define COUNT(value) vp_label_count(vp_sane(value)).text
#define SECONDS(value) vp_label_seconds(value).text

/* A call site's totals, and how much of the run the trace covers. */
struct subject {
    const struct vp_site_totals *totals;
    double span_s;
};

struct evidence {
    struct vp_text text;
    uint64_t bytes;
};

/* Returns how much it matters, or 0; and with that, the evidence. */
typedef double judge_fn(const struct subject *subject, struct evidence *evidence);

static const struct vp_model_device *device_of(const struct subject *subject)
{
    return subject->totals->key.device->device;
}

static double judge_leak(const struct subject *subject, struct evidence *evidence)
{
    const struct vp_site_totals *totals = subject->totals;
    const struct vp_site_growth *growth = &totals->growth;
    if (!totals->verdict.ending)
        return 0;
    const char *memory = totals->key.kind == VP_KIND_PINNED    ? " of pinned host memory"
                         : totals->key.kind == VP_KIND_MANAGED ? " of managed memory"
                                                               : "";
    struct vp_held most =
        vp_sane(totals->now.bytes) > (int64_t)growth->highest.bytes ? totals->now : growth->highest;
    vp_text_add(&evidence->text, "grew to %s%s (%s bytes in %s allocations", BYTES(most.bytes),
                memory, COUNT(most.bytes), COUNT(most.count));
    if (totals->verdict.stacks > 1)
        vp_text_add(&evidence->text, " by %s stacks", COUNT(totals->verdict.stacks));
    vp_text_add(&evidence->text, "), in %s steps over %s, %s", COUNT(growth->steps),
                SECONDS(growth->last.time_s - growth->first.time_s), totals->verdict.ending);
    evidence->bytes = most.bytes;
    return (double)growth->highest.bytes;
}

static double judge_churn(const struct subject *subject, struct evidence *evidence)
{
    const struct vp_site_totals *totals = subject->totals;
    if (totals->key.cache || totals->key.kind == VP_KIND_STREAM_ORDERED ||
        totals->key.kind == VP_KIND_GRAPH || totals->allocs < FEWEST_CHURNED ||
        totals->frees < totals->allocs / 10 * 9 ||
        (double)totals->allocs < SLOWEST_CHURN_A_SECOND * subject->span_s)
        return 0;
    vp_text_add(&evidence->text,
                "allocated %s times in %s, %s in all, and freed nearly all of it; the pool served "
                "%s of them",
                COUNT(totals->allocs), SECONDS(subject->span_s), BYTES(totals->allocated_bytes),
                COUNT(totals->hits));
    evidence->bytes = totals->allocated_bytes;
    return (double)totals->allocs;
}

static double judge_stall(const struct subject *subject, struct evidence *evidence)
{
    const struct vp_site_totals *totals = subject->totals;
    if (device_of(subject)->simulated || totals->key.kind != VP_KIND_BLOCK ||
        totals->call_s < fmax(SHORTEST_STALLS_S, LEAST_STALLED_SHARE * subject->span_s))
        return 0;
    vp_text_add(&evidence->text,
                "made blocks whose frees kept the host waiting for %s of %s, in %s calls",
                SECONDS(totals->call_s), SECONDS(subject->span_s), COUNT(totals->calls));
    evidence->bytes = totals->call_bytes;
    return totals->call_s;
}

/* A model goes to the device once and stays, so its upload moves no more than the device holds, or
 * twice that if its weights are narrowed there. */
static bool is_repeated(const struct vp_site_totals *totals)
{
    size_t call;
    return totals->calls >= FEWEST_PAGEABLE_COPIES &&
           totals->call_bytes / 2 > totals->key.device->books.account.peaks.live &&
           vp_errand_of(totals->stack, &call) != VP_ERRAND_BUILD_MODEL;
}

static double judge_pageable(const struct subject *subject, struct evidence *evidence)
{
    const struct vp_site_totals *totals = subject->totals;
    if (totals->key.kind != VP_KIND_COPY || totals->call_bytes < FEWEST_PAGEABLE_BYTES ||
        !is_repeated(totals))
        return 0;
    vp_text_add(&evidence->text, "copied %s from or to pageable host memory in %s calls",
                BYTES(totals->call_bytes), COUNT(totals->calls));
    if (!device_of(subject)->simulated)
        vp_text_add(&evidence->text, ", which held the host for %s", SECONDS(totals->call_s));
    evidence->bytes = totals->call_bytes;
    return (double)totals->call_bytes;
}

static double judge_unmapped(const struct subject *subject, struct evidence *evidence)
{
    const struct vp_unmapped_time *stretch = &subject->totals->longest_unmapped;
    if (subject->totals->key.cache ||
        stretch->length_s < fmin(fmax(SHORTEST_UNMAPPED_S, subject->span_s / 2), LONG_UNMAPPED_S))
        return 0;
    vp_text_add(&evidence->text,
                "owned at least %s in handles that were mapped nowhere, for %s from %s on",
                BYTES(stretch->least_bytes), SECONDS(stretch->length_s), SECONDS(stretch->start_s));
    evidence->bytes = stretch->least_bytes;
    return (double)stretch->least_bytes;
}

static const struct {
    const char *kind;
    judge_fn *judge;
    const char *advice, *advice_for_a_cache;
} rules[] = {
    {"leak", judge_leak, "Look for a missing free, or a container that keeps what each step makes.",
     NULL},
    {"churn", judge_churn, "Allocate once and reuse the buffer, or use cudaMallocAsync.", NULL},
    {"free_stall", judge_stall,
     "A free waits for the device. Reuse the buffer, use cudaFreeAsync, or try --free deferred.",
     "A free waits for the device. Leave the framework's cache on, and do not empty it in a loop."},
    {"pageable_copy", judge_pageable,
     "Pin the host buffer: cudaMallocHost, or pin_memory=True in PyTorch.", NULL},
    {"unmapped", judge_unmapped,
     "Release handles that are not about to be mapped, with cuMemRelease.", NULL},
};

static void add(struct vp_model *model, struct vp_finding finding, const char *message)
{
    struct vp_finding *copy = vp_model_allocate(sizeof *copy);
    *copy = finding;
    copy->message = vp_model_copy(message);
    DL_APPEND(model->findings, copy);
}

struct candidate {
    double weight;
    const struct vp_site_totals *totals;
};

static void rank(struct candidate best[static MOST_OF_A_KIND], struct candidate candidate)
{
    for (int at = 0; at < MOST_OF_A_KIND; at++) {
        if (candidate.weight > best[at].weight) {
            struct candidate lesser = best[at];
            best[at] = candidate;
            candidate = lesser;
        }
    }
}

/* The error that ended a leak's growth is the first after it, or else the last of all. */
static double error_after(const struct vp_site_totals *totals)
{
    const struct vp_past_device *past = totals->key.device;
    double time_s = 0;
    for (int at = 0; totals->verdict.ran_out && at < past->listed_ooms; at++) {
        time_s = past->ooms[at].time_s;
        if (time_s >= totals->growth.last.time_s)
            break;
    }
    return time_s;
}

static void add_totals(const struct vp_history *history, const struct subject *subject, size_t rule)
{
    const struct vp_site_totals *totals = subject->totals;
    const struct vp_stack *stack = totals->verdict.example->stack;
    char message[MESSAGE_BYTES];
    struct evidence evidence = {vp_text_over(message, sizeof message), 0};
    vp_text_add(&evidence.text, "%.400s ", stack->where ? stack->where : "Code without a stack");
    rules[rule].judge(subject, &evidence);
    const char *advice = stack->cache ? rules[rule].advice_for_a_cache : NULL;
    add(history->model,
        (struct vp_finding){.kind = rules[rule].kind,
                            .advice = advice ? advice : rules[rule].advice,
                            .process = history->process,
                            .device = device_of(subject)->ordinal,
                            .stack = stack,
                            .where = stack->where,
                            .bytes = vp_sane(evidence.bytes),
                            .error_s = rules[rule].judge == judge_leak ? error_after(totals) : 0},
        message);
}

void vp_findings_in_trace(const struct vp_history *history, const struct vp_past_device *past)
{
    struct subject subject = {NULL, history->end_s - history->first_s};
    char message[MESSAGE_BYTES];
    for (size_t rule = 0; rule < sizeof rules / sizeof *rules; rule++) {
        struct candidate best[MOST_OF_A_KIND] = {0};
        for (const struct vp_site_totals *totals = history->all_totals; totals;
             totals = totals->hh.next) {
            struct evidence unused = {vp_text_over(message, sizeof message), 0};
            subject.totals = totals;
            if (totals->key.device == past)
                rank(best, (struct candidate){rules[rule].judge(&subject, &unused), totals});
        }
        for (int at = 0; at < MOST_OF_A_KIND && best[at].totals &&
                         best[at].weight > best[0].weight * LEAST_SHARE;
             at++) {
            subject.totals = best[at].totals;
            add_totals(history, &subject, rule);
        }
    }
}

void vp_findings_in_log(struct vp_model *model, const struct vp_process *process)
{
    static const char advice[] = "The device waits for the host. Look at data loading, small "
                                 "batches, and calls that synchronize, such as .item().";
    for (const struct vp_model_device *device = process->devices; device; device = device->next) {
        const struct vp_figures *run = &device->figures;
        if (device->simulated ||
            !(run->utilization_percent < LOW_UTILIZATION_PERCENT &&
              run->window_s >= SHORTEST_UTILIZED_S && run->operation_count > 0))
            continue;
        const char *message = vp_model_text(
            model, "The device was busy for %s of %s, %s",
            vp_label_percent(run->utilization_percent).text, SECONDS(run->window_s),
            strcmp(run->utilization_source, "events") == 0 ? "with this process's work"
                                                           : "by NVML's figure for all processes");
        add(model,
            (struct vp_finding){"low_utilization", NULL, advice, process, device->ordinal,
                                .stack = &vp_no_stack},
            message);
    }
}
