#include "analyze/sources.h"

#include "analyze/log.h"

#include <dirent.h>
#include <errno.h>
#include <fnmatch.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

struct entry {
    char *path;
    time_t modified;
    char *run_id, *time; /* NULL without a start record */
};

static bool same_file(const struct stat *status, const char *path)
{
    struct stat other;
    return stat(path, &other) == 0 && other.st_dev == status->st_dev &&
           other.st_ino == status->st_ino;
}

static bool already_read(const struct vp_model *model, const char *path)
{
    struct stat status;
    if (stat(path, &status) != 0)
        return false;
    for (const struct vp_process *process = model->processes; process; process = process->next) {
        if (strcmp(basename(process->log), basename(path)) == 0 && same_file(&status, process->log))
            return true;
    }
    return false;
}

static bool read_file(const char *path, struct vp_model *model)
{
    if (already_read(model, path))
        return true;
    FILE *stream = fopen(path, "re");
    if (!stream) {
        vp_model_add_problem(model, path, VP_UNKNOWN, "cannot open: %s", strerror(errno));
        return false;
    }
    bool found = vp_log_read(stream, path, model);
    fclose(stream);
    return found;
}

static int is_log_name(const struct dirent *entry)
{
    return fnmatch("*.jsonl", entry->d_name, 0) == 0;
}

/* Leaves out what is not a plain file: opening a pipe would wait for ever. */
static bool describe_entry(const char *folder, const char *name, struct entry *entry)
{
    size_t size = strlen(folder) + strlen(name) + 2;
    char *path = vp_model_allocate(size);
    snprintf(path, size, "%s%s%s", folder, folder[strlen(folder) - 1] == '/' ? "" : "/", name);
    struct stat status;
    if (stat(path, &status) != 0 || !S_ISREG(status.st_mode)) {
        free(path);
        return false;
    }
    *entry = (struct entry){.path = path, .modified = status.st_mtime};
    FILE *stream = fopen(path, "re");
    if (stream) {
        json_t *start = vp_log_read_start(stream);
        entry->run_id = vp_model_copy(json_string_value(json_object_get(start, "run_id")));
        entry->time = vp_model_copy(json_string_value(json_object_get(start, "time")));
        json_decref(start);
        fclose(stream);
    }
    return true;
}

static const struct entry *latest_of(const struct entry *entries, int count)
{
    const struct entry *latest = NULL;
    for (const struct entry *entry = entries; entry < entries + count; entry++) {
        if (entry->run_id && entry->time && (!latest || strcmp(entry->time, latest->time) >= 0))
            latest = entry;
    }
    return latest;
}

static bool is_chosen(const struct entry *entry, const char *run, const struct entry *latest)
{
    if (!run)
        return true;
    if (strcmp(run, VP_LATEST_RUN) != 0)
        return entry->run_id && strcmp(entry->run_id, run) == 0;
    if (!latest)
        return true;
    /* A file that names no run may be the latest run's, damaged: if it is recent, say so. */
    return entry->run_id ? strcmp(entry->run_id, latest->run_id) == 0
                         : entry->modified >= latest->modified;
}

static enum vp_found read_entries(const char *folder, const struct entry *entries, int count,
                                  const char *run, struct vp_model *model)
{
    const struct entry *latest = latest_of(entries, count);
    bool chose = false, found = false;
    for (const struct entry *entry = entries; entry < entries + count; entry++) {
        if (is_chosen(entry, run, latest)) {
            chose = true;
            found |= read_file(entry->path, model);
        }
    }
    if (!chose)
        vp_model_add_problem(model, folder, VP_UNKNOWN, "no log belongs to run \"%s\"%s%s", run,
                             latest ? ". The latest run is " : "", latest ? latest->run_id : "");
    return found ? VP_FOUND_LOGS : VP_FOUND_NOTHING;
}

static enum vp_found read_folder(const char *folder, const char *run, struct vp_model *model)
{
    struct dirent **names;
    int name_count = scandir(folder, &names, is_log_name, versionsort);
    if (name_count < 0) {
        vp_model_add_problem(model, folder, VP_UNKNOWN, "cannot list: %s", strerror(errno));
        return VP_FOUND_NOTHING;
    }
    struct entry *entries = vp_model_allocate(((size_t)name_count + 1) * sizeof *entries);
    int count = 0;
    for (int i = 0; i < name_count; i++) {
        count += describe_entry(folder, names[i]->d_name, &entries[count]);
        free(names[i]);
    }
    free(names);

    enum vp_found found =
        count ? read_entries(folder, entries, count, run, model) : VP_FOUND_NO_FILES;
    for (int i = 0; i < count; i++) {
        free(entries[i].path);
        free(entries[i].run_id);
        free(entries[i].time);
    }
    free(entries);
    return found;
}

enum vp_found vp_sources_read(const char *path, const char *run, struct vp_model *model)
{
    struct stat status;
    if (strcmp(path, "-") == 0)
        return vp_log_read(stdin, "standard input", model) ? VP_FOUND_LOGS : VP_FOUND_NOTHING;
    if (stat(path, &status) == 0 && S_ISDIR(status.st_mode))
        return read_folder(path, run, model);
    return read_file(path, model) ? VP_FOUND_LOGS : VP_FOUND_NOTHING;
}
