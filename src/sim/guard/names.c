/* What a file's name says about it. */
#include "sim/guard/guard.h"

#include <string.h>

static bool has_part(const char *text, const char *const *parts)
{
    while (*parts && !strcasestr(text, *parts))
        parts++;
    return *parts;
}

static bool ends_with(const char *text, const char *const *endings)
{
    size_t length = strlen(text);
    for (; *endings; endings++) {
        if (length >= strlen(*endings) && strcmp(text + length - strlen(*endings), *endings) == 0)
            return true;
    }
    return false;
}

/* Any of its extensions counts, as in model.pth.tar or last.ckpt.tmp. */
static bool has_extension(const char *file, const char *const *extensions)
{
    for (; *extensions; extensions++) {
        for (const char *dot = file; (dot = strchr(dot, '.')); dot++) {
            size_t length = strcspn(dot + 1, ".");
            if (length == strlen(*extensions) && strncmp(dot + 1, *extensions, length) == 0)
                return true;
        }
    }
    return false;
}

bool guard_is_checkpoint(const char *path)
{
    static const char *const of_weights[] = {"pt",     "pth",  "pt2",  "ckpt",  "safetensors",
                                             "distcp", "gguf", "onnx", "keras", NULL};
    static const char *const of_any_data[] = {"bin",  "pkl",     "pickle", "npy", "npz", "h5",
                                              "hdf5", "msgpack", "joblib", "tar", NULL};
    static const char *const of_text[] = {".json", ".txt", ".log", ".csv", ".yaml", ".py", NULL};
    static const char *const checkpoint[] = {"checkpoint", "ckpt", NULL};
    static const char *const weights[] = {"model", "weights", "state_dict", "optimizer", NULL};
    const char *file = strrchr(path, '/') + 1;
    if (ends_with(file, of_text))
        return false;
    /* safetensors writes such a file, and then renames it by a system call that no hook sees. */
    bool is_rusts_temporary = strlen(file) == strlen(".tmpXXXXXX") && strncmp(file, ".tmp", 4) == 0;
    if (has_extension(file, of_weights) || is_rusts_temporary)
        return true;
    if (!has_extension(file, of_any_data))
        return !strchr(file, '.') && has_part(file, checkpoint);
    const char *folder = memrchr(path, '/', (size_t)(file - 1 - path));
    return has_part(folder ? folder : file, checkpoint) || has_part(file, weights);
}

/* A job that resumes takes the folder with the highest number, such as checkpoint-500. */
static bool is_in_numbered_checkpoint(const char *path)
{
    static const char *const starts[] = {"/checkpoint", "/ckpt", "/global_step", NULL};
    const char *folder = memrchr(path, '/', (size_t)(strrchr(path, '/') - path));
    for (const char *const *start = starts; folder && *start; start++) {
        if (strncmp(folder, *start, strlen(*start)) != 0)
            continue;
        const char *number = folder + strlen(*start);
        number += strspn(number, "-_");
        return *number >= '0' && *number <= '9';
    }
    return false;
}

bool guard_holds_results(const char *path)
{
    static const char *const arrays[] = {".npy", ".npz",  ".pkl",     ".pickle", ".joblib", ".bin",
                                         ".h5",  ".hdf5", ".parquet", ".faiss",  NULL};
    static const char *const arrow[] = {".arrow", NULL};
    const char *file = strrchr(path, '/') + 1;
    /* Hugging Face's datasets keeps the result of each map() under such a name. */
    bool is_mapped = strncmp(file, "cache-", strlen("cache-")) == 0 && ends_with(file, arrow);
    return is_mapped || ((ends_with(file, arrays) || is_in_numbered_checkpoint(path)) &&
                         !guard_is_download(path));
}

bool guard_is_download(const char *path)
{
    static const char *const parts[] = {"/.cache/", "/.no_exist/", ".incomplete", ".partial", NULL};
    return has_part(path, parts);
}

/* To hold back some changes to a database or an installed package, and not others, would break it.
 * Locks must be the same for all who share them. */
bool guard_is_exempt(const char *path)
{
    static const char *const parts[] = {"/site-packages/", "/__pycache__/",
                                        "/dev/shm/vrampool-journal-", NULL};
    static const char *const endings[] = {".lock",    ".incomplete", ".db",  ".sqlite", ".sqlite3",
                                          "-journal", "-wal",        "-shm", NULL};
    bool is_descriptor = strncmp(path, "/proc/", 6) == 0 || strncmp(path, "/dev/fd/", 8) == 0 ||
                         strncmp(path, "/dev/std", 8) == 0;
    return is_descriptor || ends_with(path, endings) ||
           (has_part(path, parts) && !guard_is_checkpoint(path));
}
