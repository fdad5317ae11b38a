#include "cli/common/input.h"

#include "analyze/files/file_set.h"
#include "analyze/files/follow.h"
#include "analyze/files/sources.h"
#include "analyze/stacks/symbols.h"
#include "base/options.h"
#include "cli/common/command.h"
#include "cli/common/last_run.h"
#include "report/text/page.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <sys/stat.h>
#include <unistd.h>

#define BAR_COLUMNS 30
#define SMALLEST_WITH_BAR (4 << 20)
#define ERASE_LINE "\r\033[K"

static bool shows_bar;

const struct vp_flag vp_input_flags[] = {
    {"run", "ID|latest", "take only this run from a folder", vp_take_text,
     .offset = offsetof(struct vp_input, run)},
    {"symbols", "FOLDER", "look there too for the libraries that ran, or for their debug files",
     vp_take_text, .offset = offsetof(struct vp_input, symbols_folder)},
    {"module", "NAME", "take this module from a JAX profile, and not the largest", vp_take_text,
     .offset = offsetof(struct vp_input, model.module)},
    {0},
};

static void draw_bar(void *self, const char *path, uint64_t done_bytes, uint64_t all_bytes)
{
    static const char bar[] = "##############################";
    char name[256];
    (void)self;
    if (all_bytes < SMALLEST_WITH_BAR)
        return;
    double share = (double)vp_min(done_bytes, all_bytes) / (double)all_bytes;
    struct vp_text safe = vp_text_over(name, sizeof name);
    const char *file = basename(path);
    vp_text_printable(&safe, file + vp_excess(strlen(file), BAR_COLUMNS), BAR_COLUMNS);
    fprintf(stderr, ERASE_LINE "[%-*.*s] %3.0f%% %s", BAR_COLUMNS, (int)(share * BAR_COLUMNS), bar,
            100 * share, name);
    shows_bar = true;
}

static void explain_no_logs(const char *folder)
{
    vp_tell("no logs in %s. A process writes one when it first uses a GPU.", folder);
    struct vp_page page = vp_page_open(stderr);
    vp_page_entry(&page, "Not started?", "Start the program with 'vrampool run -- PROGRAM'.");
    vp_page_entry(&page, "Elsewhere?", "If it ran in another folder or with --dir, give the PATH.");
    vp_page_entry(&page, "No CUDA?",
                  "It never used CUDA, or found no GPU; 'vrampool probe' checks for one.");
    vp_page_entry(&page, "Bypassed?",
                  "A program goes unseen if it is statically linked or set-user-ID, is started "
                  "with a cleared environment, or "
                  "loads CUDA with RTLD_DEEPBIND. VRAMPOOL_DISABLE=1 turns the preload off.");
}

struct vp_unreadable_reason vp_input_why_unreadable(const char *path)
{
    struct vp_unreadable_reason reason = {""};
    DIR *folder = opendir(path);
    if (!folder && (errno != ENOTDIR || access(path, R_OK) != 0) && errno != ENOENT)
        snprintf(reason.text, sizeof reason.text, "cannot read %s: %s", path, strerror(errno));
    for (struct dirent *entry; folder && !*reason.text && (entry = readdir(folder));) {
        struct vp_member member;
        if (vp_member_name(entry->d_name, &member) &&
            faccessat(dirfd(folder), entry->d_name, R_OK, 0) != 0 && errno != ENOENT)
            snprintf(reason.text, sizeof reason.text, "cannot read %s/%s: %s", path, entry->d_name,
                     strerror(errno));
    }
    if (folder)
        closedir(folder);
    return reason;
}

static bool read_path(struct vp_input *input, const char *path, const char *run)
{
    struct vp_model *model = &input->model;
    enum vp_found found = vp_sources_read(path, run, model);
    if (shows_bar)
        fputs(ERASE_LINE, stderr);
    if (found == VP_FOUND_NO_FILES) {
        struct vp_unreadable_reason reason = vp_input_why_unreadable(path);
        if (*reason.text)
            vp_model_add_problem(model, path, VP_UNKNOWN, "%s", reason.text);
        else
            explain_no_logs(path);
    }
    const char *unseen = found == VP_FOUND_LOGS && (!run || strcmp(run, VP_LATEST_RUN) == 0)
                             ? vp_last_run_unseen(path, model, &input->last_run_is_alive)
                             : NULL;
    if (unseen)
        vp_model_add_problem(model, path, VP_UNKNOWN, "%s", input->unseen = unseen);
    return found == VP_FOUND_LOGS;
}

static void ignore(void *self, const char *complaint)
{
    (void)self, (void)complaint;
}

const char *vp_input_default_folder(void)
{
    static struct vp_settings settings;
    vp_settings_read(environ, ignore, NULL, &settings);
    return settings.dir;
}

static void read_running(const char *folder, struct vp_model *model)
{
    struct vp_follower follower = {.path = folder};
    vp_follower_look(&follower);
    for (size_t at = 0; at < follower.count; at++)
        vp_sources_read(follower.running[at]->log, NULL, model);
    vp_follower_free(&follower);
}

static bool read_default(struct vp_input *input)
{
    const char *folder = vp_input_default_folder();
    if (access(folder, F_OK) != 0 && errno == ENOENT) {
        explain_no_logs(folder);
        return false;
    }
    if (input->wants_running && !input->run)
        read_running(folder, &input->model);
    return read_path(input, folder, input->run ? input->run : VP_LATEST_RUN);
}

bool vp_input_read(struct vp_input *input, char **paths, int count)
{
    struct vp_model *model = &input->model;
    if (input->symbols_folder && access(input->symbols_folder, X_OK) != 0)
        vp_model_add_problem(model, input->symbols_folder, VP_UNKNOWN,
                             "cannot look for symbols there: %s", strerror(errno));
    input->listener.progress = isatty(STDERR_FILENO) ? draw_bar : NULL;
    model->listener = &input->listener;
    model->symbols = input->skips_symbols ? NULL : vp_symbols_open(input->symbols_folder);
    bool all_found = count || read_default(input);
    for (int i = 0; i < count; i++)
        all_found &= read_path(input, paths[i], input->run);
    if (model->symbols)
        vp_symbols_close(model->symbols);
    model->symbols = NULL;
    vp_model_sort(model);
    return all_found;
}

bool vp_input_is_at_risk(char **paths, int count, const char *output)
{
    struct stat written, given;
    if (!output || strcmp(output, "-") == 0 || stat(output, &written) != 0 ||
        !S_ISREG(written.st_mode))
        return false;
    for (int i = 0; i < count; i++) {
        if (stat(paths[i], &given) == 0 && given.st_dev == written.st_dev &&
            given.st_ino == written.st_ino) {
            vp_tell("will not overwrite %s, which is an input", output);
            return true;
        }
    }
    return false;
}

static void tell_all(const struct vp_problem *problem)
{
    for (; problem; problem = problem->next) {
        if (problem->line == VP_UNKNOWN)
            vp_tell("%s: %s", problem->path, problem->message);
        else
            vp_tell("%s: line %" PRId64 ": %s", problem->path, problem->line, problem->message);
    }
}

void vp_input_close(struct vp_input *input)
{
    tell_all(input->model.doubts);
    tell_all(input->model.problems);
    vp_model_free(&input->model);
}
