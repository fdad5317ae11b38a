#include "analyze/files/sources.h"
#include "analyze/model/listener.h"
#include "analyze/stacks/symbols.h"
#include "base/fit_protocol.h"
#include "cli/common/command.h"
#include "cli/fit/fit.h"
#include "trace/journal_format.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* A copy of the word in which the value stands for each placeholder. */
static char *fill_in(const char *word, const char *placeholder, int64_t value)
{
    char *filled;
    size_t length;
    FILE *out = open_memstream(&filled, &length);
    if (!out)
        vp_model_out_of_memory();
    for (const char *found; *placeholder && (found = strstr(word, placeholder));) {
        fprintf(out, "%.*s%" PRId64, (int)(found - word), word, value);
        word = found + strlen(placeholder);
    }
    fputs(word, out);
    if (fclose(out) != 0)
        vp_model_out_of_memory();
    return filled;
}

static bool run_job(const struct vp_fit_request *request, struct vp_trial *trial)
{
    size_t count = 0;
    while (request->program[count])
        count++;
    char **argv = vp_model_allocate((count + 1) * sizeof *argv);
    for (size_t at = 0; at < count; at++)
        argv[at] = fill_in(request->program[at], request->range.placeholder, trial->setup.value);

    int errors = request->quiet ? open("/dev/null", O_WRONLY | O_CLOEXEC) : STDERR_FILENO;
    struct vp_job job = {request->folder, argv, trial->setup.timeout_ns,
                         request->quiet || request->json ? errors : STDOUT_FILENO, errors};
    /* If the input is a file, each trial is to read all of it. */
    off_t input_start = lseek(STDIN_FILENO, 0, SEEK_CUR);
    bool has_run = vp_job_run(&job, &trial->outcome);
    if (input_start >= 0)
        lseek(STDIN_FILENO, input_start, SEEK_SET);
    if (request->quiet && errors >= 0)
        close(errors);
    for (size_t at = 0; at < count; at++)
        free(argv[at]);
    free(argv);
    return has_run;
}

/* On some file systems, a killed process leaves its journals in shared memory. */
static void remove_journals(void *self, uint64_t key)
{
    (void)self;
    char path[PATH_MAX];
    for (enum vp_journal_kind kind = 0; kind < VP_JOURNAL_KINDS; kind++) {
        if (vp_journal_path(NULL, 0, key, kind, path, sizeof path))
            unlink(path);
    }
}

static void read_logs(struct vp_model *model)
{
    static const struct vp_listener listener = {.journals = remove_journals};
    const char *logs = getenv("VRAMPOOL_DIR");
    if (!logs || access(logs, F_OK) != 0)
        return;
    model->listener = &listener;
    model->symbols = vp_symbols_open(NULL);
    vp_sources_read(logs, NULL, model);
    if (model->symbols)
        vp_symbols_close(model->symbols);
    model->symbols = NULL;
    vp_model_sort(model);
}

struct vp_trial *vp_trial_run(struct vp_fit_result *fit, struct vp_trial_setup setup)
{
    const struct vp_fit_request *request = fit->request;
    if (fit->trial_count == VP_MOST_TRIALS || !vp_fit_prepare_trial(request, &setup))
        return NULL;
    struct vp_trial *trial = fit->trials[fit->trial_count++] = vp_model_allocate(sizeof *trial);
    trial->setup = setup;
    bool has_run = run_job(request, trial);
    read_logs(&trial->model);
    vp_fit_notes_read(getenv(VPSIM_FIT_NOTES), &trial->model, &trial->notes);
    if (!has_run)
        return NULL;
    vp_trial_judge(request, trial);
    return trial;
}

void vp_trial_free(struct vp_trial *trial)
{
    vp_fit_notes_free(&trial->notes);
    vp_model_free(&trial->model);
    free(trial);
}
