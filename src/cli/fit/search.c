/* Which trials to run. */
#include "analyze/model/labels.h"
#include "base/clock.h"
#include "cli/common/command.h"
#include "cli/fit/fit.h"

#include <inttypes.h>
#include <math.h>
#include <sys/param.h>

/* A run that has room gets further than the one that failed, but need not take for ever. */
#define LEAST_RETRY_TIMEOUT (120 * VP_SECOND)
#define RETRY_TIMEOUT_FACTOR 10

/* After so many runs, estimates have not helped, and the search only bisects. */
#define MOST_ESTIMATES 7

/* How many communicators the job makes is known only once it has run. If their allowance could
 * change the answer, the job runs again with that much less room. */
static struct vp_trial *try(struct vp_fit_result *fit, struct vp_trial_setup setup)
{
    const struct vpsim_model *card = &fit->request->card.model;
    if (fit->trial_count)
        setup.nccl_bytes = vp_fit_nccl_bytes(card, fit->trials[fit->trial_count - 1]);
    struct vp_trial *trial = vp_trial_run(fit, setup);
    if (!trial || trial->answer != VP_FIT_YES || setup.is_roomy ||
        vp_fit_nccl_bytes(card, trial) == setup.nccl_bytes ||
        vp_fit_headroom_bytes(card, trial) >= 0)
        return trial;
    setup.nccl_bytes = vp_fit_nccl_bytes(card, trial);
    vp_tell("it is close, so running it again with %s set aside for NCCL",
            vp_label_bytes(setup.nccl_bytes).text);
    trial->is_superseded = true;
    return vp_trial_run(fit, setup);
}

static bool tensors_alone_are_too_large(const struct vp_fit_result *fit)
{
    const struct vpsim_model *card = &fit->request->card.model;
    const struct vp_trial *trial = vp_fit_measured(fit);
    return trial->tensor_bytes + vp_fit_overhead_bytes(card, trial) > (int64_t)card->memory_bytes;
}

enum vp_fit_answer vp_fit_with_expandable(const struct vp_fit_result *fit)
{
    if (fit->expandable)
        return fit->expandable->answer;
    return fit->verdict->answer == VP_FIT_NO && fit->verdict->tensor_bytes != VP_UNKNOWN
               ? VP_FIT_NO
               : VP_FIT_UNKNOWN;
}

static bool explore_no(struct vp_fit_result *fit)
{
    const struct vp_trial *failed = fit->verdict;
    struct vp_trial_setup setup = failed->setup;
    setup.timeout_ns = MIN(setup.timeout_ns, MAX(RETRY_TIMEOUT_FACTOR * failed->outcome.duration_ns,
                                                 LEAST_RETRY_TIMEOUT));
    if (fit->request->card.model.memory_bytes < VPSIM_LARGEST_MEMORY) {
        vp_tell("it does not fit; running it with more memory, to see how much it needs");
        setup.is_roomy = true;
        if (!(fit->roomy = try(fit, setup)))
            return false;
        setup.is_roomy = false;
    }
    /* Where the failure looks like fragmentation, the retry's error gives the better advice. */
    if (failed->tensor_bytes == VP_UNKNOWN || vp_fit_is_expandable_already() ||
        (tensors_alone_are_too_large(fit) &&
         failed->error->diagnosis != VP_DIAGNOSIS_FRAGMENTATION))
        return true;
    vp_tell("running it with expandable segments");
    setup.is_expandable = true;
    setup.timeout_ns = failed->setup.timeout_ns;
    return (fit->expandable = try(fit, setup));
}

/* The answer is from `fitting` up to, and not including, `failing`. */
struct bounds {
    int64_t fitting, failing;      /* just outside the range until a run has shown them */
    struct vp_trial *best, *worse; /* the two largest values that fitted, or NULL */
    struct vp_trial *failed;       /* the smallest that did not, or NULL */
    int misses;                    /* runs that have failed since the last that fitted */
    int runs;
};

static int64_t reserved_bytes(const struct vp_trial *trial)
{
    return trial->reserved_bytes;
}

/* The value at which a figure fills the card, by the line through the two largest runs that fitted.
 * With one such run, the line goes through zero. */
static double extrapolate(const struct vp_fit_result *fit, const struct bounds *bounds,
                          int64_t (*figure)(const struct vp_trial *))
{
    const struct vp_trial *best = bounds->best, *worse = bounds->worse;
    int64_t room = vp_fit_headroom_bytes(&fit->request->card.model, best) + best->reserved_bytes;
    double rise = (double)(figure(best) - (worse ? figure(worse) : 0));
    double run = (double)(best->setup.value - (worse ? worse->setup.value : 0));
    return rise > 0 ? floor((double)best->setup.value + (double)(room - figure(best)) * run / rise)
                    : INFINITY;
}

/* The answer is usually near where the cache fills the card. A job can go on from there while the
 * cache gives way, but not past where the tensors alone fill it. */
static double estimate(const struct vp_fit_result *fit, const struct bounds *bounds)
{
    double value = (double)bounds->best->setup.value;
    double by_tensors = extrapolate(fit, bounds, vp_trial_least_bytes);
    double by_cache = extrapolate(fit, bounds, reserved_bytes);
    if (bounds->best->device->figures.oom_count > 0)
        return ceil((value + by_tensors) / 2);
    return fmin(by_tensors, by_cache);
}

/* A batch size is more likely to be 16 than 128, so a wide range is halved by ratio. */
static double middle(const struct bounds *bounds)
{
    double low = fmax((double)bounds->fitting, 1), high = (double)bounds->failing;
    return high > 4 * low ? floor(sqrt(low * high)) : floor(((double)bounds->fitting + high) / 2);
}

static int64_t next_value(const struct vp_fit_result *fit, const struct bounds *bounds)
{
    double value = middle(bounds), failing = (double)bounds->failing;
    if (bounds->best && bounds->runs < MOST_ESTIMATES) {
        double estimated = estimate(fit, bounds);
        if (estimated < failing || !bounds->failed)
            value = estimated;
        else if (estimated < 1.25 * failing)
            /* The estimate was near, so step down from it, further with each miss. */
            value = fmax(value, failing - ceil(ldexp(failing / 100, bounds->misses)));
    }
    return (int64_t)fmin(fmax(value, (double)bounds->fitting + 1), failing - 1);
}

static void tell_progress(const struct vp_fit_result *fit, const struct vp_trial *trial)
{
    const char *name = fit->request->range.name;
    struct vp_label took = vp_label_seconds((double)trial->outcome.duration_ns / VP_SECOND);
    if (trial->answer == VP_FIT_YES)
        vp_tell("%s=%" PRId64 " fits, with %s reserved (%s)", name, trial->setup.value,
                vp_label_bytes(trial->reserved_bytes).text, took.text);
    else
        vp_tell("%s=%" PRId64 " %s (%s)", name, trial->setup.value,
                trial->answer == VP_FIT_NO ? "does not fit" : "gave no answer", took.text);
}

static bool find_largest(struct vp_fit_result *fit, struct vp_trial_setup setup)
{
    const struct vp_fit_range *range = &fit->request->range;
    struct bounds bounds = {.fitting = range->low - 1, .failing = range->high + 1};
    for (; bounds.fitting + 1 < bounds.failing; bounds.runs++) {
        setup.value = next_value(fit, &bounds);
        vp_tell("run %d: trying %s=%" PRId64 ", with %" PRId64 " to %" PRId64 " still open",
                bounds.runs + 1, range->name, setup.value, bounds.fitting + 1, bounds.failing - 1);
        struct vp_trial *trial = try(fit, setup);
        if (!trial)
            return false;
        tell_progress(fit, trial);
        if (trial->answer == VP_FIT_UNKNOWN) {
            fit->verdict = trial;
            return true;
        }
        if (trial->answer == VP_FIT_YES) {
            bounds.fitting = setup.value;
            bounds.worse = bounds.best;
            bounds.best = trial;
            bounds.misses = 0;
        } else {
            bounds.failing = setup.value;
            bounds.failed = trial;
            bounds.misses++;
        }
    }
    fit->verdict = bounds.best ? bounds.best : bounds.failed;
    fit->next = bounds.best ? bounds.failed : NULL;
    return true;
}

bool vp_fit_search(struct vp_fit_result *fit)
{
    struct vp_trial_setup setup = {VP_NO_VALUE, .timeout_ns = fit->request->timeout_ns};
    if (*fit->request->range.name ? !find_largest(fit, setup) : !(fit->verdict = try(fit, setup)))
        return false;
    if (!fit->verdict || (fit->verdict->answer == VP_FIT_NO && !explore_no(fit)))
        return false;
    /* What was guessed in the run that gives the figures bears on them too. */
    json_object_update_missing(fit->verdict->notes.caveats, vp_fit_measured(fit)->notes.caveats);
    vp_fit_doubt_allowance(fit);
    return true;
}

json_t *vp_fit_files(const struct vp_fit_result *fit, enum vp_file_fate fate)
{
    json_t *all = json_object(), *paths = json_array(), *unused;
    for (int at = 0; at < fit->trial_count; at++)
        json_object_update(all, fit->trials[at]->notes.files[fate]);
    const char *path;
    json_object_foreach (all, path, unused)
        json_array_append_new(paths, json_string(path));
    json_decref(all);
    return paths;
}
