/* Reads what the Python shim and the guard had to say: see vrampool_sim/notes.py. */
#include "analyze/model/labels.h"
#include "cli/fit/fit.h"

#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <sys/stat.h>
#include <unistd.h>

static const char *text_of(const json_t *note, const char *key)
{
    return json_string_value(json_object_get(note, key));
}

static int64_t number_of(const json_t *note, const char *key)
{
    return json_integer_value(json_object_get(note, key));
}

/* A path in the note, from the current folder if it lies there. */
static const char *path_of(const json_t *note, const char *key)
{
    const char *path = text_of(note, key);
    char here[PATH_MAX];
    size_t length = path && getcwd(here, sizeof here) ? strlen(here) : 0;
    if (length && strncmp(path, here, length) == 0 && path[length] == '/')
        path += length + 1;
    return path && strncmp(path, "./", 2) == 0 ? path + 2 : path;
}

/* "train.py:9: A sentence." */
static const char *placed_message(const json_t *note, struct vp_model *model)
{
    const char *where = path_of(note, "where"), *message = text_of(note, "message");
    return vp_model_text(model, "%s%s%s", where ? where : "", where ? ": " : "",
                         message ? message : "");
}

static void take_caveat(const json_t *note, struct vp_model *model, struct vp_fit_notes *notes)
{
    const char *sentence = placed_message(note, model);
    int64_t count = number_of(note, "count");
    const char *counted = count > 1 ? vp_model_text(model, "%s This happened %s times.", sentence,
                                                    vp_label_count(count).text)
                                    : sentence;
    json_object_set_new_nocheck(notes->caveats, sentence, vp_string_json(counted));
}

static const char *describe_save(const json_t *note, struct vp_model *model)
{
    const char *file = path_of(note, "file"), *call = text_of(note, "call");
    const char *where = path_of(note, "where");
    const char *what = call ? call : file ? file : "a checkpoint";
    return vp_model_text(model, "save %s%s%s%s", call ? "with " : "", what, where ? ", at " : "",
                         where ? where : "");
}

static void take_step(const json_t *note, struct vp_fit_notes *notes)
{
    if (number_of(note, "count") <= notes->steps)
        return;
    notes->steps = number_of(note, "count");
    notes->step_bytes[0] = notes->step_bytes[1];
    notes->step_bytes[1] = notes->step_bytes[2];
    notes->step_bytes[2] = number_of(note, "tensor_bytes");
}

static void take_ranks(const json_t *note, struct vp_fit_notes *notes)
{
    notes->ranks = MAX(notes->ranks, number_of(note, "world_size"));
    notes->communicators = MAX(notes->communicators, number_of(note, "communicators"));
    notes->has_all_to_all |= json_is_true(json_object_get(note, "all_to_all"));
}

/* A script that caches what it has computed would take the garbage up in its next, real run. One
 * that resumes would take an empty folder for its latest checkpoint. Other folders stay. */
static bool remove_garbage(const json_t *note)
{
    const char *file = text_of(note, "file"), *inode = text_of(note, "inode");
    struct stat status;
    return file && inode && lstat(file, &status) == 0 &&
           status.st_ino == strtoull(inode, NULL, 10) && remove(file) == 0;
}

static void take_file(const json_t *note, struct vp_model *model, struct vp_fit_notes *notes)
{
    const char *type = text_of(note, "type"), *file = path_of(note, "file");
    if (strcmp(type, "kept") == 0)
        json_object_set_new(notes->files[VP_FILES_KEPT], file, json_true());
    else if (strcmp(type, "wrote") == 0 && access(file, F_OK) == 0)
        json_object_set_new(notes->files[VP_FILES_WRITTEN], file, json_true());
    else if (strcmp(type, "garbage") == 0 && remove_garbage(note))
        json_object_set_new(notes->files[VP_FILES_REMOVED], file, json_true());
    else if (strcmp(type, "change") == 0 && !notes->refusal)
        notes->refusal = vp_model_text(
            model,
            "It opened %s for writing, and that file could not be copied to keep it safe, so the "
            "job was ended. Open it read-only if it is only read.",
            file);
}

static void take(const json_t *note, struct vp_model *model, struct vp_fit_notes *notes)
{
    const char *type = text_of(note, "type");
    if (!type)
        return;
    notes->has_shim |= strcmp(type, "fit_shim") == 0;
    notes->has_optimizer |= strcmp(type, "optimizer") == 0;
    notes->took_steps |= strcmp(type, "steps") == 0;
    notes->has_failed |= strcmp(type, "failed") == 0;
    notes->asked_for_room |= strcmp(type, "asked_for_room") == 0;
    if (strcmp(type, "ranks") == 0)
        take_ranks(note, notes);
    else if (strcmp(type, "step") == 0)
        take_step(note, notes);
    else if (strcmp(type, "caveat") == 0)
        take_caveat(note, model, notes);
    else if (strcmp(type, "refusal") == 0 && !notes->refusal)
        notes->refusal = placed_message(note, model);
    else if (strcmp(type, "exception") == 0)
        notes->exception = placed_message(note, model);
    else if (strcmp(type, "save") == 0 && !notes->save)
        notes->save = describe_save(note, model);
    else if (path_of(note, "file"))
        take_file(note, model, notes);
}

void vp_fit_notes_read(const char *path, struct vp_model *model, struct vp_fit_notes *notes)
{
    *notes = (struct vp_fit_notes){.caveats = json_object()};
    for (int fate = 0; fate < VP_FILE_FATES; fate++)
        notes->files[fate] = json_object();
    FILE *file = fopen(path, "re");
    if (!file)
        return;
    char *line = NULL;
    size_t capacity = 0;
    json_t *folders = json_array();
    while (getline(&line, &capacity, file) > 0) {
        json_t *note = json_loads(line, 0, NULL);
        take(note, model, notes);
        if (vp_text_compare(text_of(note, "type"), "folder") == 0)
            json_array_append(folders, note);
        json_decref(note);
    }
    for (size_t left = json_array_size(folders); left > 0; left--)
        remove_garbage(json_array_get(folders, left - 1));
    json_decref(folders);
    free(line);
    fclose(file);
}

void vp_fit_notes_free(struct vp_fit_notes *notes)
{
    json_decref(notes->caveats);
    for (int fate = 0; fate < VP_FILE_FATES; fate++)
        json_decref(notes->files[fate]);
}
