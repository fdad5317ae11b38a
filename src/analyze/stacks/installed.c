#include "analyze/stacks/installed.h"

#include "analyze/model/model.h"

#include <dirent.h>
#include <fnmatch.h>
#include <limits.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <uthash.h>

/* Whether a file or folder is listed in the metadata beside it. */
struct listing {
    bool is_listed;
    UT_hash_handle hh;
    char path[];
};

static struct listing *listings;

static void use_slashes(const char *path, char plain[static PATH_MAX])
{
    snprintf(plain, PATH_MAX, "%s", path);
    for (char *at = plain; (at = strchr(at, '\\'));)
        *at = '/';
}

static bool matches(const char *text, const char *pattern)
{
    return fnmatch(pattern, text, FNM_EXTMATCH | FNM_CASEFOLD) == 0;
}

/* A folder of the user's may be called torch too, so the next name must be PyTorch's. */
size_t vp_script_torch_root(const char *path)
{
    char plain[PATH_MAX];
    use_slashes(path, plain);
    for (const char *at = plain; (at = strstr(at, "/torch/")); at++) {
        if (matches(at + strlen("/torch/"),
                    "@(@(nn|optim|autograd|cuda|amp|utils|distributed|distributions|fx|jit|_*)/*|"
                    "_*.py|functional.py|serialization.py|storage.py|overrides.py)"))
            return (size_t)(at - plain) + 1;
    }
    return 0;
}

const char *vp_script_name(const char *path)
{
    const char *name = basename(path), *backslash = strrchr(name, '\\');
    return backslash ? backslash + 1 : name;
}

/* Each line of a distribution's RECORD begins with the path of one of its files. */
static bool record_lists(const char *path, const char *name)
{
    struct stat status;
    FILE *record = stat(path, &status) == 0 && S_ISREG(status.st_mode) ? fopen(path, "re") : NULL;
    if (!record)
        return false;
    char line[PATH_MAX];
    size_t length = strlen(name);
    bool is_listed = false;
    while (!is_listed && fgets(line, sizeof line, record))
        is_listed =
            strncmp(line, name, length) == 0 && (line[length] == '/' || line[length] == ',');
    fclose(record);
    return is_listed;
}

static bool folder_lists(const char *folder, const char *name)
{
    DIR *entries = opendir(folder);
    if (!entries)
        return false;
    bool is_listed = false;
    for (const struct dirent *entry; !is_listed && (entry = readdir(entries));) {
        char record[2 * PATH_MAX];
        snprintf(record, sizeof record, "%s/%s/RECORD", folder, entry->d_name);
        is_listed = matches(entry->d_name, "*.dist-info") && record_lists(record, name);
    }
    closedir(entries);
    return is_listed;
}

/* `pip install --target` leaves no trace in a path, but it leaves metadata beside each package. */
static bool is_listed_by_pip(const char *path)
{
    for (size_t end = 0; path[end] == '/';) {
        size_t start = end + 1;
        end = start + strcspn(path + start, "/");
        struct listing *listing;
        HASH_FIND(hh, listings, path, end, listing);
        if (!listing) {
            char folder[PATH_MAX];
            snprintf(folder, sizeof folder, "%.*s", (int)start, path);
            listing = vp_model_allocate(sizeof *listing + end + 1);
            memcpy(listing->path, path, end);
            listing->is_listed = end > start && folder_lists(folder, listing->path + start);
            HASH_ADD_KEYPTR(hh, listings, listing->path, end, listing);
        }
        if (listing->is_listed)
            return true;
    }
    return false;
}

bool vp_script_is_installed(const char *path)
{
    static const char *const patterns[] = {
        "?(*/)@(site|dist)-packages/*",
        "*/lib?(32|64)/python3*",
        "[a-z]:*/@(python+([0-9.])|@(ana|mini)conda?(3)|envs/+([!/]))/lib/*",
        "*/huggingface/modules/*",
        "*/torchinductor_*/*",
        "<@(frozen|eval_with_key)*",
    };
    char plain[PATH_MAX];
    use_slashes(path, plain);
    for (size_t at = 0; at < sizeof patterns / sizeof *patterns; at++) {
        if (matches(plain, patterns[at]))
            return true;
    }
    return vp_script_torch_root(path) || is_listed_by_pip(plain);
}
