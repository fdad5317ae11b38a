#include "cli/common/last_run.h"

#include "analyze/files/file_set.h"

#include <fcntl.h>
#include <limits.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

#define NOTE_NAME ".last-run"
#define MOST_NOTE_BYTES 65536
#define ROUNDING_S 0.002 /* of a log's start */

static bool has_logs(const char *folder)
{
    struct vp_members members;
    bool found = vp_members_list(folder, NULL, &members) && members.count;
    vp_members_free(&members);
    return found;
}

static json_t *host_json(void)
{
    char host[HOST_NAME_MAX + 1] = "";
    gethostname(host, sizeof host - 1);
    return vp_string_json(host);
}

/* Only the program's name is noted, since its arguments may hold secrets. */
void vp_last_run_note(const char *folder, const char *program, const char *run_id)
{
    char path[PATH_MAX + 32], draft[PATH_MAX + 64];
    snprintf(path, sizeof path, "%s/" NOTE_NAME, folder);
    snprintf(draft, sizeof draft, "%s.XXXXXX", path);
    int file = has_logs(folder) ? mkostemp(draft, O_CLOEXEC) : -1;
    if (file < 0)
        return;
    struct timespec now;
    clock_gettime(CLOCK_REALTIME, &now);
    json_t *note = json_pack("{sfsisososo}", "time", (double)now.tv_sec + (double)now.tv_nsec / 1e9,
                             "pid", getpid(), "host", host_json(), "program",
                             vp_string_json(basename(program)), "run_id", vp_string_json(run_id));
    /* Under a limit on file sizes, a write must fail and not end the run. */
    sighandler_t usual = signal(SIGXFSZ, SIG_IGN);
    bool written = json_dumpfd(note, file, 0) == 0;
    signal(SIGXFSZ, usual);
    json_decref(note);
    if (close(file) != 0 || !written || rename(draft, path) != 0)
        unlink(draft);
}

static json_t *read_note(const char *folder)
{
    char path[PATH_MAX + 32];
    struct stat status;
    snprintf(path, sizeof path, "%s/" NOTE_NAME, folder);
    bool is_plain =
        stat(path, &status) == 0 && S_ISREG(status.st_mode) && status.st_size <= MOST_NOTE_BYTES;
    return is_plain ? json_load_file(path, 0, NULL) : NULL;
}

static bool was_seen(const json_t *note, const struct vp_model *model)
{
    const char *run_id = json_string_value(json_object_get(note, "run_id"));
    double noted_s = vp_real_read(json_object_get(note, "time"));
    for (const struct vp_process *process = model->processes; process; process = process->next) {
        if (!process->file && (!(vp_process_start_s(process) < noted_s - ROUNDING_S) ||
                               (run_id && !vp_text_compare(run_id, process->run_id))))
            return true;
    }
    return false;
}

static bool runs_here(const json_t *note)
{
    int64_t pid = vp_integer_read(json_object_get(note, "pid"));
    json_t *host = host_json();
    bool is_here = json_equal(host, json_object_get(note, "host"));
    json_decref(host);
    return is_here && pid > 0 && pid <= INT_MAX && kill((pid_t)pid, 0) == 0;
}

const char *vp_last_run_unseen(const char *folder, struct vp_model *model, bool *is_alive)
{
    json_t *note = read_note(folder);
    const char *program = json_string_value(json_object_get(note, "program")), *text = NULL;
    if (program && !was_seen(note, model)) {
        char stamp[32] = "";
        struct tm utc;
        time_t time = (time_t)vp_real_read(json_object_get(note, "time"));
        if (gmtime_r(&time, &utc))
            strftime(stamp, sizeof stamp, "%Y-%m-%dT%H:%M:%SZ", &utc);
        *is_alive = runs_here(note);
        text = vp_model_text(
            model, "the last run (%.100s, started %s) %s. What is shown is from earlier runs",
            program, stamp,
            *is_alive ? "is unseen so far: it has no log, and may not have used a GPU yet"
                      : "went unseen: it has no log. It used no GPU, or the library did not reach "
                        "it, as when its environment is cleared; then no limit held either");
    }
    json_decref(note);
    return text;
}
