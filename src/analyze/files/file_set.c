#include "analyze/files/file_set.h"

#include "analyze/model/model.h"

#include <dirent.h>
#include <limits.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#define SUFFIX_LENGTH 6 /* of either */
#define MOST_DIGITS 18

static size_t length_without_gz(const char *path)
{
    const char *dot = strrchr(path, '.');
    return dot && strcmp(dot, ".gz") == 0 ? (size_t)(dot - path) : strlen(path);
}

/* gzip --keep leaves both, and they must not count twice. */
static bool has_unpacked_copy(const char *path)
{
    char unpacked[PATH_MAX];
    snprintf(unpacked, sizeof unpacked, "%.*s", (int)length_without_gz(path), path);
    return strcmp(unpacked, path) != 0 && access(unpacked, F_OK) == 0;
}

bool vp_member_name(char *path, struct vp_member *member)
{
    size_t end = length_without_gz(path);
    const char *dot = memrchr(path, '.', end);
    size_t digits = dot ? strspn(dot + 1, "0123456789") : 0;
    *member = (struct vp_member){.path = path, .segment = UINT64_MAX};
    if (digits && digits <= MOST_DIGITS && dot + 1 + digits == path + end) {
        member->segment = strtoull(dot + 1, NULL, 10);
        end = (size_t)(dot - path);
    }
    member->is_live = member->segment == UINT64_MAX;
    if (end < SUFFIX_LENGTH)
        return false;
    member->stem_length = end - SUFFIX_LENGTH;
    member->is_trace = strncmp(path + member->stem_length, ".trace", SUFFIX_LENGTH) == 0;
    return member->is_trace || strncmp(path + member->stem_length, ".jsonl", SUFFIX_LENGTH) == 0;
}

static int compare_stems(const struct vp_member *a, const struct vp_member *b)
{
    const char *x = basename(a->path), *y = basename(b->path);
    size_t x_length = a->stem_length - (size_t)(x - a->path);
    size_t y_length = b->stem_length - (size_t)(y - b->path);
    int order = (x_length > y_length) - (x_length < y_length);
    return order ? order : strncmp(x, y, x_length);
}

static int in_reading_order(const void *first, const void *second)
{
    const struct vp_member *a = first, *b = second;
    int order = compare_stems(a, b);
    if (!order)
        order = a->is_trace - b->is_trace;
    return order ? order : (a->segment > b->segment) - (a->segment < b->segment);
}

/* Leaves out what is not a plain file: opening a pipe would wait for ever. */
static bool describe(const char *folder, const char *name, const struct vp_member *like,
                     struct vp_member *member)
{
    size_t length = strlen(folder), size = length + strlen(name) + 2;
    char *path = vp_model_allocate(size);
    snprintf(path, size, "%s%s%s", folder, !length || folder[length - 1] == '/' ? "" : "/", name);
    struct stat status;
    if (!vp_member_name(path, member) || (like && compare_stems(like, member)) ||
        stat(path, &status) != 0 || !S_ISREG(status.st_mode) || has_unpacked_copy(path)) {
        free(path);
        return false;
    }
    member->modified = status.st_mtime;
    return true;
}

bool vp_members_list(const char *folder, const struct vp_member *like, struct vp_members *members)
{
    struct dirent **names;
    int count = scandir(*folder ? folder : ".", &names, NULL, NULL);
    *members = (struct vp_members){0};
    if (count < 0)
        return false;
    members->of = vp_model_allocate(((size_t)count + 1) * sizeof *members->of);
    for (int i = 0; i < count; i++) {
        members->count += describe(folder, names[i]->d_name, like, &members->of[members->count]);
        free(names[i]);
    }
    free(names);
    qsort(members->of, members->count, sizeof *members->of, in_reading_order);
    for (size_t i = 1; i < members->count; i++) {
        const struct vp_member *before = &members->of[i - 1];
        members->of[i].file_set = compare_stems(before, &members->of[i]) ? i : before->file_set;
    }
    return true;
}

void vp_member_free(struct vp_member *member)
{
    free(member->path);
    free(member->run_id);
    free(member->time);
    free(member->host);
}

void vp_members_free(struct vp_members *members)
{
    for (size_t i = 0; i < members->count; i++)
        vp_member_free(&members->of[i]);
    free(members->of);
}

size_t vp_file_set_size(const struct vp_members *members, size_t first)
{
    size_t end = first + 1;
    while (end < members->count && members->of[end].file_set == members->of[first].file_set)
        end++;
    return end - first;
}
