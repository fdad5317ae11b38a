#include "cli/common/command.h"

#include "base/clock.h"
#include "base/quantity.h"
#include "cli/common/flags.h"
#include "cli/common/scratch.h"
#include "cli/fit/fit.h"
#include "cli/run/executable.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

#define USUAL_STEPS 3
#define USUAL_TIMEOUT (600 * VP_SECOND)
#define MOST_STEPS 1000000
#define MOST_RANKS 65536
#define MOST_DEVICES 16
#define LARGEST_VALUE 1000000000000

static bool take_card(const struct vp_given_flag *given, void *field)
{
    struct vp_fit_card *card = field;
    if (!vpsim_model_find(given->value, &card->model))
        return vp_flag_refuse(given, "a size from 2M to 1T, or one of %s", vpsim_model_names());
    snprintf(card->name, sizeof card->name, "%s",
             card->model.overhead_bytes ? card->model.key : given->value);
    return true;
}

static const char *card_name(int index)
{
    const struct vpsim_model *card = vpsim_model_at((size_t)index);
    return card ? card->key : NULL;
}

/* Reads digits, and returns what follows them, or NULL. */
static const char *read_number(const char *text, int64_t most, int64_t *number)
{
    char *end;
    *number = strtoll(text, &end, 10);
    return isdigit((unsigned char)*text) && *number <= most ? end : NULL;
}

static bool take_count(const struct vp_given_flag *given, int most, int *count)
{
    int64_t number;
    const char *rest = read_number(given->value, most, &number);
    if (!rest || *rest || number < 1)
        return vp_flag_refuse(given, "a whole number from 1 to %d", most);
    *count = (int)number;
    return true;
}

static bool take_ranks(const struct vp_given_flag *given, void *field)
{
    return take_count(given, MOST_RANKS, field);
}

static bool take_devices(const struct vp_given_flag *given, void *field)
{
    return take_count(given, MOST_DEVICES, field);
}

static bool take_steps(const struct vp_given_flag *given, void *field)
{
    return take_count(given, MOST_STEPS, field);
}

static bool take_timeout(const struct vp_given_flag *given, void *field)
{
    int64_t *ns = field;
    return (vp_parse_time(given->value, ns) && *ns > 0) ||
           vp_flag_refuse(given, "a time above 0, such as 90s or 20m");
}

static bool take_range(const struct vp_given_flag *given, void *field)
{
    struct vp_fit_range *range = field;
    const char *text = given->value;
    int length = 0;
    while (isalnum((unsigned char)text[length]) || text[length] == '_' || text[length] == '-')
        length++;
    const char *rest = length && length < (int)sizeof range->name && text[length] == '='
                           ? read_number(text + length + 1, LARGEST_VALUE, &range->low)
                           : NULL;
    rest = rest && strncmp(rest, "..", 2) == 0 ? read_number(rest + 2, LARGEST_VALUE, &range->high)
                                               : NULL;
    if (!rest || *rest || range->low > range->high)
        return vp_flag_refuse(given, "a name and two whole numbers up to 10^12, the lower one "
                                     "first, as in BATCH=1..256");
    snprintf(range->name, sizeof range->name, "%.*s", length, text);
    snprintf(range->placeholder, sizeof range->placeholder, "{%s}", range->name);
    return true;
}

static bool mentions(char **words, const char *placeholder)
{
    while (*words && !strstr(*words, placeholder))
        words++;
    return *words;
}

/* The word with which Python would skip the start-up shim, or NULL. */
static const char *find_isolating_flag(char **program)
{
    if (strncmp(basename(program[0]), "python", strlen("python")) != 0)
        return NULL;
    for (char **word = program + 1; *word && (*word)[0] == '-' && (*word)[1]; word++) {
        if ((*word)[1] == '-')
            continue;
        /* The rest of the word, or else the next word, is the value of one of these. */
        size_t letters = strcspn(*word, "cmWX");
        if (strcspn(*word, "IES") < letters)
            return *word;
        char taker = (*word)[letters];
        if (taker == 'c' || taker == 'm')
            break;
        word += taker && !(*word)[letters + 1] && word[1];
    }
    return NULL;
}

/* A job that we could not end in time must not start. */
static bool check_program(const struct vp_command *command, const struct vp_fit_request *request)
{
    const char *placeholder = request->range.placeholder;
    const char *flag = find_isolating_flag(request->program);
    const char *why_unseen = vp_executable_why_no_preload(request->program[0]);
    if (*placeholder && !mentions(request->program, placeholder))
        vp_usage_error(command, "--largest needs %s in the program's arguments", placeholder);
    else if (flag)
        vp_usage_error(command,
                       "with %s, Python skips the start-up shim that keeps the job from saving "
                       "garbage. Leave that flag out",
                       flag);
    else if (why_unseen)
        vp_usage_error(command, "%s %s, so it cannot be simulated", request->program[0],
                       why_unseen);
    else
        return true;
    return false;
}

static int answer(struct vp_fit_request *request)
{
    struct vp_fit_result fit = {.request = request};
    vp_job_hold_signals();
    if (!vp_scratch_make(request->folder))
        return VP_EXIT_FAILURE;
    bool has_verdict = vp_fit_prepare(request) && vp_fit_search(&fit);
    vp_scratch_remove(request->folder);
    vp_job_release_signals();
    if (has_verdict)
        (request->json ? vp_fit_print_json : vp_fit_print_text)(&fit, stdout);
    int status = has_verdict && fit.verdict->answer == VP_FIT_YES ? VP_EXIT_OK : VP_EXIT_FAILURE;
    for (int at = 0; at < fit.trial_count; at++)
        vp_trial_free(fit.trials[at]);
    return status;
}

static int fit(const struct vp_command *command, int argc, char **argv)
{
    const struct vpsim_model *usual = vpsim_model_at(0);
    struct vp_fit_request request = {
        .card.model = *usual, .steps = USUAL_STEPS, .timeout_ns = USUAL_TIMEOUT};
    snprintf(request.card.name, sizeof request.card.name, "%s", usual->key);
    struct vp_operands program;
    int status = vp_flags_read(command, argc, argv, &request, &program);
    if (status != VP_GO_ON)
        return status;
    if (!program.count)
        return vp_usage_error(command, "name a program to run");
    request.program = program.words;
    return check_program(command, &request) ? answer(&request) : VP_EXIT_USAGE;
}

#define FIELD(name) offsetof(struct vp_fit_request, name)

static const struct vp_flag flags[] = {
    {"card", "NAME|SIZE",
     "a memory size such as 24G, or one of " VP_CHOICES "; the first is the default", take_card,
     .offset = FIELD(card), .choice = card_name},
    {"ranks", "N",
     "run as rank 0 of N, each with a card; by default as many as the launcher starts", take_ranks,
     .offset = FIELD(ranks)},
    {"devices", "N", "how many cards one process sees, for a model that is split over them",
     take_devices, .offset = FIELD(devices)},
    {"steps", "N", "end the job after N optimizer steps; the default is 3", take_steps,
     .offset = FIELD(steps)},
    {"largest", "NAME=LOW..HIGH",
     "find the largest value that fits. Each value tried replaces {NAME} in the arguments",
     take_range, .offset = FIELD(range)},
    {"timeout", "TIME", "give up on a run after this long; the default is 10m", take_timeout,
     .offset = FIELD(timeout_ns)},
    {"quiet", NULL, "hide the program's own output", vp_take_switch, .offset = FIELD(quiet),
     .letter = 'q'},
    {"json", NULL, "print JSON; the program's own output then goes to standard error",
     vp_take_switch, .offset = FIELD(json)},
    {0},
};

const struct vp_command vp_fit_command = {
    .name = "fit",
    .summary = "see whether a job would fit a GPU, without having one",
    .usage = "[FLAG...] [--] PROGRAM [ARGUMENT...]",
    .operands = VP_OPERANDS_PROGRAM,
    .about = "Runs PROGRAM on a simulated GPU for a few optimizer steps, or to its end if it\n"
             "has none, and says whether it would fit: yes, no or unknown.\n\n"
             "The job computes garbage, so it is ended before it saves a checkpoint. Your\n"
             "files are not replaced or deleted, and experiment trackers are turned off.",
    .notes = "The exit status is 0 if it fits, and 1 if it does not or the answer is unknown.",
    .flags = flags,
    .main = fit,
};
