/* What one run shows. It is a yes only if the run did all that was asked of it. */
#include "analyze/model/comparison.h"
#include "analyze/model/labels.h"
#include "base/caches.h"
#include "base/clock.h"
#include "base/quantity.h"
#include "cli/fit/fit.h"
#include "report/text/errors.h"

#include <errno.h>
#include <inttypes.h>
#include <signal.h>
#include <string.h>
#include <sys/param.h>

/* Tensors that grow by less in a step are taken for a list of losses. */
#define LEAST_GROWTH ((int64_t)VP_MIB)

#define BYTES(value) vp_label_bytes(value).text
#define SAY(trial, ...) vp_model_text(&(trial)->model, __VA_ARGS__)

void vp_trial_add_caveat(struct vp_trial *trial, const char *sentence)
{
    json_object_set_new_nocheck(trial->notes.caveats, sentence, vp_string_json(sentence));
}

static int64_t peak_of(const struct vp_model_device *device)
{
    return MAX(MAX(device->figures.peak_owned_bytes, device->peak_reserved_bytes), 0);
}

static bool overlap(const struct vp_process *a, const struct vp_process *b)
{
    double apart_s = vp_process_start_s(b) - vp_process_start_s(a);
    return a == b || (apart_s < a->duration_s && -apart_s < b->duration_s);
}

/* The peaks of processes that used one GPU at once are taken to coincide. */
static int64_t shared_peak(const struct vp_model *model, const struct vp_process *process,
                           const struct vp_model_device *device, int *count)
{
    int64_t bytes = 0;
    *count = 0;
    for (const struct vp_process *other = model->processes; other; other = other->next) {
        for (const struct vp_model_device *its = other->devices; its; its = its->next) {
            if (overlap(process, other) && vp_text_compare(its->uuid, device->uuid) == 0) {
                bytes += peak_of(its);
                ++*count;
            }
        }
    }
    return bytes;
}

static void consider(struct vp_trial *trial, const struct vp_process *process,
                     const struct vp_model_device *device)
{
    int count;
    int64_t bytes = shared_peak(&trial->model, process, device, &count);
    const struct vp_oom *error = vp_last_error(device);
    bool is_fuller = bytes != trial->owned_bytes ? bytes > trial->owned_bytes
                                                 : peak_of(device) > peak_of(trial->device);
    if (!error != !trial->error ? !error : !is_fuller)
        return;
    bool has_tensors = device->tensors_at_peak.known && device->peak_reserved_bytes != VP_UNKNOWN;
    trial->device = device;
    trial->error = error;
    trial->tensor_bytes =
        device->tensors_at_peak.known ? device->tensors_at_peak.tensor_bytes : VP_UNKNOWN;
    trial->reserved_bytes = has_tensors ? device->peak_reserved_bytes : peak_of(device);
    if (error && error->facts.cache == vp_pytorch && !device->tensors_at_peak.known)
        trial->tensor_bytes = 0; /* its very first tensor was refused */
    trial->owned_bytes = bytes;
    trial->process_count = count;
}

static void find_fullest(struct vp_trial *trial)
{
    trial->tensor_bytes = trial->reserved_bytes = trial->owned_bytes = VP_UNKNOWN;
    for (const struct vp_process *process = trial->model.processes; process;
         process = process->next) {
        for (const struct vp_model_device *device = process->devices; device; device = device->next)
            consider(trial, process, device);
    }
}

static const char *count_steps(struct vp_trial *trial)
{
    int64_t steps = trial->notes.steps;
    return steps ? SAY(trial, "%" PRId64 " optimizer step%s", steps, steps == 1 ? "" : "s")
                 : "no optimizer step";
}

/* A launcher may end with status 0 whatever became of the process that did the work. */
static const char *find_hidden_failure(struct vp_trial *trial)
{
    const struct vp_job_outcome *outcome = &trial->outcome;
    for (const struct vp_process *process = trial->model.processes; process;
         process = process->next) {
        const char *program = process->program ? process->program : "a process";
        if (process->exit_status > 0)
            return SAY(trial, "The job's %s failed with status %" PRId64 ".", program,
                       process->exit_status);
        if (process->ended == VP_ENDED_EXIT || outcome->ending != VP_JOB_EXITED)
            continue;
        for (int at = 0; at < outcome->straggler_count; at++) {
            if (outcome->stragglers[at] == process->pid)
                return SAY(trial, "The program ended while its %s was still using the GPU.",
                           program);
        }
        vp_trial_add_caveat(trial, SAY(trial,
                                       "The job's %s ended without its exit handlers. If it "
                                       "crashed, the figures lack the rest of its work.",
                                       program));
    }
    return NULL;
}

static const char *find_failure(const struct vp_fit_request *request, struct vp_trial *trial)
{
    int number = trial->outcome.number;
    if (trial->notes.refusal)
        return trial->notes.refusal;
    if (trial->notes.has_failed ||
        (trial->outcome.ending == VP_JOB_EXITED && number && trial->notes.exception))
        return SAY(trial, "The program failed with %s",
                   trial->notes.exception ? trial->notes.exception : "an exception.");
    switch (trial->outcome.ending) {
    case VP_JOB_NOT_STARTED:
        return SAY(trial, "Cannot run %s: %s.", request->program[0],
                   number == ENOENT ? "command not found" : strerror(number));
    case VP_JOB_TIMED_OUT:
        return SAY(
            trial,
            "It had not finished after %s, with %s taken. Raise --timeout if it needs longer.",
            vp_label_seconds((double)trial->setup.timeout_ns / VP_SECOND).text, count_steps(trial));
    case VP_JOB_SIGNALED:
        return SAY(trial, "The program was ended by signal %d (%s).%s", number, strsignal(number),
                   number == SIGKILL ? " The host may have run out of memory." : "");
    case VP_JOB_EXITED:
        if (number)
            return SAY(trial,
                       "The program failed with status %d, and not for lack of GPU memory. Its "
                       "own output may say why.",
                       number);
        return find_hidden_failure(trial);
    default:
        return trial->notes.took_steps ? NULL : find_hidden_failure(trial);
    }
}

static const char *find_blindness(struct vp_trial *trial)
{
    const struct vp_problem *problem = trial->model.problems;
    if (problem)
        return SAY(trial, "The run's record cannot be read in full: %s.", problem->message);
    for (const struct vp_process *at = trial->model.processes; at; at = at->next) {
        if (at->has_missed_calls)
            return "The program " VP_MISSED_CALLS ".";
    }
    if (!trial->device)
        return trial->notes.save
                   ? SAY(trial, "It tried to %s, before it had used a GPU, and was ended there.",
                         trial->notes.save)
                   : "The program never used the simulated GPU. It may have chosen the CPU, have "
                     "no CUDA in its build, or be linked with the static CUDA runtime.";
    if (trial->tensor_bytes != VP_UNKNOWN && trial->device->peak_reserved_bytes != VP_UNKNOWN &&
        !trial->notes.has_shim)
        return "Python ran without the simulator's start-up shim, so sizes that depend on values "
               "are wrong. It needs Python 3.9 or later, and none of the flags -I, -E and -S.";
    return NULL;
}

static bool has_run_model(const struct vp_trial *trial)
{
    return trial->tensor_bytes == VP_UNKNOWN ||
           trial->device->tensors_at_peak.phase > VP_PHASE_SETUP ||
           trial->device->tensors_at_end.phase > VP_PHASE_SETUP;
}

/* The second step is the first to hold the optimizer's state beside the activations. It can add no
 * more to the peak than what the first step left behind. */
static bool has_room_for_second_step(const struct vp_fit_request *request,
                                     const struct vp_trial *trial)
{
    return trial->setup.is_roomy ||
           vp_fit_headroom_bytes(&request->card.model, trial) >= trial->notes.step_bytes[2];
}

static void judge_save(const struct vp_fit_request *request, struct vp_trial *trial)
{
    const struct vp_fit_notes *notes = &trial->notes;
    bool saw_enough = notes->steps > 1   ? true
                      : notes->steps > 0 ? has_room_for_second_step(request, trial)
                                         : !notes->has_optimizer && has_run_model(trial);
    trial->answer = saw_enough ? VP_FIT_YES : VP_FIT_UNKNOWN;
    trial->how =
        SAY(trial, "It was ended after %s, when it tried to %s.%s", count_steps(trial), notes->save,
            saw_enough ? "" : " That is too early to tell. Have it save later, or not at all.");
    if (saw_enough && notes->steps < 2)
        vp_trial_add_caveat(trial, SAY(trial,
                                       "The job was ended when it tried to %s. What it does after "
                                       "that was not measured, and may need more.",
                                       notes->save));
}

static void doubt_growth(const struct vp_fit_request *request, struct vp_trial *trial)
{
    const int64_t *held = trial->notes.step_bytes;
    int64_t growth = MIN(held[2] - held[1], held[1] - held[0]);
    if (trial->notes.steps < 3 || growth < LEAST_GROWTH || trial->setup.is_roomy)
        return;
    int64_t room = vp_fit_headroom_bytes(&request->card.model, trial) + trial->reserved_bytes -
                   vp_trial_least_bytes(trial);
    vp_trial_add_caveat(
        trial,
        SAY(trial,
            "Its tensors grew by %s or more in each of the last two steps. If that goes on, "
            "the card is full by step %s.",
            BYTES(growth), vp_label_count(trial->notes.steps + MAX(room, 0) / growth + 1).text));
}

static void add_caveats(const struct vp_fit_request *request, struct vp_trial *trial)
{
    if (trial->notes.took_steps && trial->notes.steps == 1)
        vp_trial_add_caveat(trial, "Only one step was run. The second usually needs more, since "
                                   "it is the first to begin with the optimizer's state.");
    if (request->ranks > 1 && !trial->notes.ranks)
        vp_trial_add_caveat(trial, "The program made no process group, so --ranks had no effect, "
                                   "and the figures are those of one GPU.");
    doubt_growth(request, trial);
}

/* A cache that we cannot see into may have got over a refusal, or not. */
static bool had_doubtful_refusal(const struct vp_model_device *device)
{
    for (int at = 0; at < device->listed_ooms; at++) {
        if (device->ooms[at].outcome == VP_OUTCOME_UNKNOWN)
            return true;
    }
    return false;
}

static void judge_error(struct vp_trial *trial)
{
    const struct vp_job_outcome *outcome = &trial->outcome;
    if (strcmp(trial->error->cause, vp_oom_cause_name(VP_BY_HOST)) == 0) {
        trial->how = "The host, and not the GPU, ran out of memory.";
        return;
    }
    trial->answer = VP_FIT_NO;
    trial->how = trial->error->what ? trial->error->what : "It ran out of memory.";
    if (trial->notes.took_steps || (outcome->ending == VP_JOB_EXITED && !outcome->number))
        vp_trial_add_caveat(trial, "The program went on after the error. If it is meant to find "
                                   "its own batch size that way, it fits.");
}

void vp_trial_judge(const struct vp_fit_request *request, struct vp_trial *trial)
{
    find_fullest(trial);
    /* Many scripts ask only to print the answer, so asking alone shows nothing. */
    trial->takes_what_is_free = trial->notes.asked_for_room && trial->device &&
                                trial->owned_bytes > trial->device->total_bytes / 4 * 3;
    if (trial->error && !trial->notes.refusal && !find_blindness(trial)) {
        judge_error(trial);
        add_caveats(request, trial);
        return;
    }
    if ((trial->how = find_failure(request, trial)) || (trial->how = find_blindness(trial)))
        return;
    if (had_doubtful_refusal(trial->device)) {
        trial->how = "The GPU refused it memory, and whether it got over that is unknown.";
    } else if (trial->notes.save && !trial->notes.took_steps) {
        judge_save(request, trial);
    } else if (trial->outcome.ending == VP_JOB_ASKED_TO_END && !trial->notes.took_steps) {
        trial->how = "The job was ended, and its notes do not say why. The disk may be full.";
    } else if (trial->notes.has_optimizer && !trial->notes.steps) {
        trial->how = "It built an optimizer and ended without taking a step, so training was not "
                     "measured. It may have resumed from a finished run, found no data or caught "
                     "an error. If it is only meant to evaluate, the figures are complete.";
    } else {
        trial->answer = VP_FIT_YES;
        trial->how = trial->notes.took_steps
                         ? SAY(trial,
                               "It was ended after %s. Whatever comes later, such as evaluation or "
                               "a longer batch, was not measured.",
                               count_steps(trial))
                         : SAY(trial, "It ran to its end, with %s.", count_steps(trial));
    }
    add_caveats(request, trial);
}
