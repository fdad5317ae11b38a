#include "analyze/findings.h"

#include "analyze/labels.h"
#include "base/quantity.h"
#include "base/text.h"

#include <math.h>
#include <utlist.h>

#define MOST_OF_A_KIND 5
#define LEAST_SHARE 0.05 /* of the largest of its kind */
#define MESSAGE_BYTES 1024

#define FEWEST_LEAK_STEPS 8
#define SHORTEST_LOOP_S 1
#define OPERATIONS_A_STEP 20
#define LONG_GROWTH_S 600
#define FEWEST_CHURNED 1000
#define SLOWEST_CHURN_A_SECOND 10
#define SHORTEST_STALLS_S 0.1
#define LEAST_STALLED_SHARE 0.05
#define FEWEST_PAGEABLE_BYTES (32 * VP_MIB)
#define SHORTEST_UNMAPPED_S 1
#define LONG_UNMAPPED_S 60
#define LOW_UTILIZATION_PERCENT 30
#define SHORTEST_UTILIZED_S 2

#define BYTES(value) vp_label_bytes(vp_sane(value)).text
#define COUNT(value) vp_label_count(vp_sane(value)).text
#define SECONDS(value) vp_label_seconds(value).text

/* A site, and the part of the run that the trace covers. */
struct subject {
    const struct vp_past_site *site;
    double start_s, end_s, span_s;
    struct vp_held held; /* by all sites that read as the same stack */
};

/* Returns how much it matters, or 0; and with that, the evidence. */
typedef double judge_fn(const struct subject *subject, struct vp_text *evidence);

/* Steady: the middle step lies somewhere in the middle of the time. */
static bool grew_with_the_run(const struct subject *subject)
{
    const struct vp_growth *growth = &subject->site->growth;
    double first_s = growth->times_s[0], span_s = growth->last_s - first_s;
    double middle_s = growth->times_s[growth->steps / growth->stride / 2] - first_s;
    return middle_s >= span_s / 10 && middle_s <= span_s * 9 / 10 &&
           growth->last_s >= subject->end_s - span_s / 3 &&
           span_s >= fmin(subject->span_s / 2, LONG_GROWTH_S);
}

static bool is_among_the_last(const struct vp_growth *growth, uint64_t events)
{
    return growth->last_event >= events - events / 4;
}

/* Loading a model also grows step by step, but with little else between the steps. */
static bool is_in_a_loop(const struct vp_past_site *site)
{
    const struct vp_growth *growth = &site->growth;
    const struct vp_timeline *samples = &site->device->device->sampled;
    bool spans_samples = growth->last_s - growth->times_s[0] >= SHORTEST_LOOP_S;
    return growth->interleaved_steps >= growth->steps / 2 ||
           (spans_samples &&
            vp_timeline_total(samples, VP_RATE_OPERATIONS, growth->times_s[0], growth->last_s) >=
                (double)growth->steps * OPERATIONS_A_STEP);
}

static bool grew_until_a_refusal(const struct vp_past_site *site)
{
    const struct vp_past_device *past = site->device;
    const struct vp_growth *growth = &site->growth;
    if (site->ooms || !past->listed_ooms)
        return site->ooms;
    double refused_s = past->ooms[past->listed_ooms - 1].time_s;
    return is_in_a_loop(site) &&
           growth->last_s >= refused_s - (growth->last_s - growth->times_s[0]) / 3;
}

static bool leaks(const struct subject *subject, bool *ran_out)
{
    const struct vp_past_site *site = subject->site;
    const struct vp_growth *growth = &site->growth;
    if (growth->steps < FEWEST_LEAK_STEPS)
        return false;
    if (vp_sane(site->stake.now.bytes) < (int64_t)(growth->highest.bytes / 4 * 3))
        return growth->last_s - growth->times_s[0] >= LONG_GROWTH_S && grew_with_the_run(subject);
    *ran_out = grew_until_a_refusal(site);
    bool outlasted_the_work =
        is_in_a_loop(site) && site->device->device->last_operation_s <= growth->last_s;
    return *ran_out || (is_among_the_last(growth, site->device->events) &&
                        (outlasted_the_work || grew_with_the_run(subject)));
}

static double judge_leak(const struct subject *subject, struct vp_text *evidence)
{
    const struct vp_past_site *site = subject->site;
    const struct vp_growth *growth = &site->growth;
    bool ran_out = false;
    if (site->kind == VP_KIND_GRAPH || !leaks(subject, &ran_out))
        return 0;
    const char *memory = site->kind == VP_KIND_PINNED    ? " of pinned host memory"
                         : site->kind == VP_KIND_MANAGED ? " of managed memory"
                                                         : "";
    struct vp_held most =
        subject->held.bytes > growth->highest.bytes ? subject->held : growth->highest;
    vp_text_add(evidence, "grew to %s%s (%s bytes in %s allocations), in %s steps over %s%s",
                BYTES(most.bytes), memory, COUNT(most.bytes), COUNT(most.count),
                COUNT(growth->steps), SECONDS(growth->last_s - growth->times_s[0]),
                ran_out ? ", until memory ran out" : ", and was still growing near the end");
    return (double)growth->highest.bytes;
}

static double judge_churn(const struct subject *subject, struct vp_text *evidence)
{
    const struct vp_past_site *site = subject->site;
    if (site->kind == VP_KIND_STREAM_ORDERED || site->kind == VP_KIND_GRAPH ||
        site->allocs < FEWEST_CHURNED || site->frees < site->allocs / 10 * 9 ||
        (double)site->allocs < SLOWEST_CHURN_A_SECOND * subject->span_s)
        return 0;
    vp_text_add(evidence,
                "allocated %s times in %s, %s in all, and freed nearly all of it; the pool served "
                "%s of them",
                COUNT(site->allocs), SECONDS(subject->span_s), BYTES(site->allocated_bytes),
                COUNT(site->hits));
    return (double)site->allocs;
}

static double judge_stall(const struct subject *subject, struct vp_text *evidence)
{
    const struct vp_past_site *site = subject->site;
    if (site->kind != VP_KIND_BLOCK ||
        site->call_s < fmax(SHORTEST_STALLS_S, LEAST_STALLED_SHARE * subject->span_s))
        return 0;
    vp_text_add(evidence, "made blocks whose frees kept the host waiting for %s of %s, in %s calls",
                SECONDS(site->call_s), SECONDS(subject->span_s), COUNT(site->calls));
    return site->call_s;
}

static double judge_pageable(const struct subject *subject, struct vp_text *evidence)
{
    const struct vp_past_site *site = subject->site;
    if (site->kind != VP_KIND_COPY || site->call_bytes < FEWEST_PAGEABLE_BYTES)
        return 0;
    vp_text_add(
        evidence,
        "copied %s from or to pageable host memory, which held the host for %s in %s call%s",
        BYTES(site->call_bytes), SECONDS(site->call_s), COUNT(site->calls),
        site->calls == 1 ? "" : "s");
    return (double)site->call_bytes;
}

static double judge_unmapped(const struct subject *subject, struct vp_text *evidence)
{
    const struct vp_stretch *stretch = &subject->site->longest_unmapped;
    if (stretch->length_s < fmin(fmax(SHORTEST_UNMAPPED_S, subject->span_s / 2), LONG_UNMAPPED_S))
        return 0;
    vp_text_add(evidence,
                "owned at least %s in handles that were mapped nowhere, for %s from %s on",
                BYTES(stretch->least_bytes), SECONDS(stretch->length_s), SECONDS(stretch->start_s));
    return (double)stretch->least_bytes;
}

static const struct {
    const char *kind;
    judge_fn *judge;
    const char *advice;
} rules[] = {
    {"leak", judge_leak,
     "Look for a missing free, or a container that keeps what each step makes. For PyTorch this is "
     "where its cache grew; PYTORCH_NO_CUDA_MEMORY_CACHING=1 shows each tensor."},
    {"churn", judge_churn, "Allocate once and reuse the buffer, or use cudaMallocAsync."},
    {"free_stall", judge_stall,
     "A free waits for the device. Reuse the buffer, use cudaFreeAsync, or try --free deferred."},
    {"pageable_copy", judge_pageable,
     "If the copy is repeated, pin the host buffer: cudaMallocHost, or pin_memory=True in "
     "PyTorch."},
    {"unmapped", judge_unmapped,
     "Release handles that are not about to be mapped, with cuMemRelease."},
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
    struct vp_past_site *site;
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

/* An interpreter reaches one line by several native ways. */
static struct vp_held held_by_the_like(struct vp_history *history, struct vp_past_site *model)
{
    struct vp_held held = {0};
    for (struct vp_past_site *site = history->sites; site; site = site->hh.next) {
        if (site->device == model->device && site->kind == model->kind && site->stake.now.bytes &&
            vp_history_stack(history, site) == vp_history_stack(history, model)) {
            held.bytes += site->stake.now.bytes;
            held.count += site->stake.now.count;
        }
    }
    return held;
}

void vp_findings_in_trace(struct vp_history *history, const struct vp_past_device *past)
{
    double end_s = history->process->duration_s;
    struct subject subject = {NULL, history->first_s, end_s, end_s - history->first_s, {0}};
    char message[MESSAGE_BYTES];
    for (size_t rule = 0; rule < sizeof rules / sizeof *rules; rule++) {
        struct candidate best[MOST_OF_A_KIND] = {0};
        for (struct vp_past_site *site = history->sites; site; site = site->hh.next) {
            struct vp_text unused = vp_text_over(message, sizeof message);
            subject.site = site;
            if (site->device == past)
                rank(best, (struct candidate){rules[rule].judge(&subject, &unused), site});
        }
        for (int at = 0;
             at < MOST_OF_A_KIND && best[at].site && best[at].weight > best[0].weight * LEAST_SHARE;
             at++) {
            const struct vp_stack *stack = vp_history_stack(history, best[at].site);
            struct vp_text text = vp_text_over(message, sizeof message);
            vp_text_add(&text, "%.400s ", stack->where ? stack->where : "Code without a stack");
            subject.site = best[at].site;
            subject.held = held_by_the_like(history, best[at].site);
            rules[rule].judge(&subject, &text);
            add(history->model,
                (struct vp_finding){rules[rule].kind, NULL, rules[rule].advice, history->process,
                                    past->device->ordinal, .stack = stack},
                message);
        }
    }
}

void vp_findings_in_log(struct vp_model *model, const struct vp_process *process)
{
    static const char advice[] = "The device waits for the host. Look at data loading, small "
                                 "batches, and calls that synchronize, such as .item().";
    for (const struct vp_device *device = process->devices; device; device = device->next) {
        const struct vp_figures *run = &device->figures;
        if (!(run->utilization_percent < LOW_UTILIZATION_PERCENT &&
              run->window_s >= SHORTEST_UTILIZED_S && run->operation_count > 0))
            continue;
        const char *message = vp_model_text(
            model, "The %sdevice was busy for %s of %s, %s", device->simulated ? "simulated " : "",
            vp_label_percent(run->utilization_percent).text, SECONDS(run->window_s),
            strcmp(run->utilization_source, "events") == 0 ? "with this process's work"
                                                           : "by NVML's figure for all processes");
        add(model,
            (struct vp_finding){"low_utilization", NULL, advice, process, device->ordinal,
                                .stack = &vp_no_stack},
            message);
    }
}
