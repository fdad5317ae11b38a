#include "base/own_file.h"

#include "base/clock.h"
#include "base/figures.h"
#include "base/message.h"
#include "base/quiet_io.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define FEWEST_SEGMENTS 4
#define MOST_NAMESAKES 1000
#define FLAGS (O_RDWR | O_APPEND)
#define SHORTEST_WAIT (40 * VP_MS)
#define LONGEST_WAIT (60 * VP_SECOND)

/* How many of the folders above a file we may make, innermost first. 0 before the first file. */
static atomic_int own_folders;

void vp_own_file_warn(const struct vp_own_file *file, const char *verb, int error)
{
    char buffer[128];
    VP_WARN_ONCE("cannot %s the %s %.700s: %s; the program runs on", verb, file->noun, file->path,
                 strerror_r(error, buffer, sizeof buffer));
}

uint64_t vp_own_file_room(const struct vp_own_file *file)
{
    return vp_min(vp_disk_share(file->user) / FEWEST_SEGMENTS, VP_LARGEST_SEGMENT) & ~UINT64_C(3);
}

static void note_taken(const struct vp_own_file *file)
{
    vp_disk_note(file->user, file->old_bytes + vp_max(file->size, file->allocated));
}

/* The slash that ends the next folder's name, or NULL. */
static char *end_of_folder(char *from)
{
    return strchr(from + strspn(from, "/"), '/');
}

/* Returns the first real error, if any. It matters only if the file then cannot be made. */
static int make_folders(char *path, int *made)
{
    int folder_error = 0, left = 0;
    for (char *slash = path; (slash = end_of_folder(slash));)
        left++;
    for (char *slash = path; (slash = end_of_folder(slash)); left--) {
        if (own_folders && left > own_folders)
            continue;
        *slash = '\0';
        if (mkdir(path, 0700) == 0)
            *made = *made > left ? *made : left;
        else if (errno != EEXIST && !folder_error)
            folder_error = errno;
        *slash = '/';
    }
    return folder_error;
}

static bool stat_folder_of(char *path, struct stat *out)
{
    char *name = basename(path), saved[2];
    memcpy(saved, name, sizeof saved);
    memcpy(name, ".", sizeof saved);
    bool exists = vp_quiet_stat_path(path, out);
    memcpy(name, saved, sizeof saved);
    return exists;
}

int vp_own_file_create(struct vp_own_file *file)
{
    int fd = vp_quiet_open(file->path, FLAGS | O_CREAT | O_EXCL), folder_error = 0, made = 1;
    if (fd == -ENOENT) {
        folder_error = make_folders(file->path, &made);
        fd = vp_quiet_open(file->path, FLAGS | O_CREAT | O_EXCL);
    }
    if (fd < 0)
        return fd == -ENOENT && folder_error ? folder_error : -fd;
    if (!own_folders)
        own_folders = made;
    file->fd = vp_quiet_move_aside(fd);
    file->segment++;
    file->displaced_at = 0;
    vp_quiet_stat(file->fd, &file->identity);
    stat_folder_of(file->path, &file->folder);
    vp_disk_measure(file->fd);
    return 0;
}

static bool is_ours(const struct vp_own_file *file, struct stat *now)
{
    return vp_quiet_stat(file->fd, now) && vp_same_file(now, &file->identity);
}

void vp_own_file_close(struct vp_own_file *file)
{
    struct stat now;
    if (is_ours(file, &now)) {
        if (file->allocated > file->size && (uint64_t)now.st_size == file->size)
            vp_own_file_shorten(file, file->size);
        vp_quiet_close(file->fd);
    }
    file->fd = -1;
}

/* The program may have closed our descriptor, and the number may now be one of its files. */
static bool secure(struct vp_own_file *file, struct stat *now)
{
    if (file->fd < 0 || is_ours(file, now))
        return file->fd >= 0;
    int fd = vp_quiet_open(file->path, FLAGS | O_NOFOLLOW | O_NONBLOCK);
    file->fd = fd < 0 ? -1 : vp_quiet_move_aside(fd);
    if (fd >= 0 && !is_ours(file, now)) {
        vp_quiet_close(file->fd);
        file->fd = -1;
    }
    return file->fd >= 0;
}

bool vp_own_file_is_intact(struct vp_own_file *file)
{
    struct stat now;
    return secure(file, &now) && (uint64_t)now.st_size == file->size;
}

static bool is_named(const struct vp_own_file *file, const char *path, struct stat *now)
{
    return file->segment && vp_quiet_stat_path(path, now) && vp_same_file(now, &file->identity);
}

static bool follow_folder(struct vp_own_file *file)
{
    char link[32], *moved = file->other_path;
    struct stat now;
    snprintf(link, sizeof link, "/proc/self/fd/%d", file->fd);
    ssize_t length = readlink(link, moved, sizeof file->path - 1);
    moved[length > 0 ? length : 0] = '\0';
    if (strcmp(basename(moved), basename(file->path)) != 0 || !is_named(file, moved, &now) ||
        !stat_folder_of(moved, &now) || !vp_same_file(&now, &file->folder))
        return false;
    memcpy(file->path, moved, (size_t)length + 1);
    return true;
}

/* The innermost folder above the file that exists. */
static bool stat_nearest_folder(struct vp_own_file *file, struct stat *out)
{
    char *path = memcpy(file->other_path, file->path, strlen(file->path) + 1);
    for (char *slash; (slash = strrchr(path, '/')); *slash = '\0') {
        slash[1] = '\0';
        if (vp_quiet_stat_path(path, out))
            return true;
    }
    return false;
}

static bool is_open_in_program(const struct stat *folder)
{
    DIR *descriptors = opendir("/proc/self/fd");
    if (!descriptors)
        return false;
    bool is_open = false;
    struct stat found;
    for (const struct dirent *entry; !is_open && (entry = readdir(descriptors));)
        is_open = vp_quiet_stat((int)strtol(entry->d_name, NULL, 10), &found) &&
                  vp_same_file(&found, folder);
    closedir(descriptors);
    return is_open;
}

/* shutil.rmtree and its like keep a folder open until it is empty, however long that takes, and
 * then fail if it is not. */
bool vp_own_file_must_wait(struct vp_own_file *file, int64_t missed_at)
{
    struct stat folder;
    int64_t waited = vp_clock_now() - missed_at;
    return waited < SHORTEST_WAIT || (waited < LONGEST_WAIT && stat_nearest_folder(file, &folder) &&
                                      is_open_in_program(&folder));
}

bool vp_own_file_is_displaced(struct vp_own_file *file, bool with_delay)
{
    struct stat now;
    if (is_named(file, file->path, &now) || follow_folder(file)) {
        file->displaced_at = 0;
        return false;
    }
    if (!file->displaced_at)
        file->displaced_at = vp_clock_now();
    return !with_delay || !vp_own_file_must_wait(file, file->displaced_at);
}

static const char *old_path(struct vp_own_file *file, uint64_t number)
{
    snprintf(file->other_path, sizeof file->other_path, "%s.%" PRIu64, file->path, number);
    return file->other_path;
}

static uint64_t old_size(struct vp_own_file *file, uint64_t number)
{
    struct stat old;
    return number && vp_quiet_stat_path(old_path(file, number), &old) ? (uint64_t)old.st_size : 0;
}

/* Others may have removed some. */
static void count_old_segments(struct vp_own_file *file)
{
    while (file->oldest < file->newest && !old_size(file, file->oldest))
        file->oldest++;
    file->old_bytes = file->kept < file->oldest ? old_size(file, file->kept) : 0;
    for (uint64_t number = file->oldest; number && number <= file->newest; number++)
        file->old_bytes += old_size(file, number);
    note_taken(file);
}

static bool delete_oldest(struct vp_own_file *file)
{
    if (file->kept && file->oldest == file->kept)
        file->oldest++;
    bool has_others = file->oldest && file->oldest <= file->newest;
    uint64_t number = has_others ? file->oldest++ : file->kept;
    if (!has_others)
        file->kept = 0;
    if (number) {
        unlink(old_path(file, number));
        count_old_segments(file);
    }
    return number;
}

bool vp_own_file_make_room(struct vp_own_file *file, uint64_t bytes)
{
    vp_disk_measure(file->fd);
    uint64_t needed = vp_max(file->size + bytes, file->allocated);
    while (file->old_bytes + needed > vp_disk_share(file->user)) {
        if (needed > vp_disk_share(file->user) || !delete_oldest(file))
            return false;
    }
    return true;
}

/* Where the file system cannot allocate ahead, we go without a spare. */
static int reserve(struct vp_own_file *file, uint64_t length)
{
    if (file->size + length + file->spare <= file->allocated)
        return 0;
    uint64_t ahead = length + file->spare + file->spare / 2;
    if (!vp_own_file_make_room(file, ahead))
        return ENOSPC;
    int error =
        file->spare ? vp_quiet_allocate(file->fd, FALLOC_FL_KEEP_SIZE, file->size, ahead) : 0;
    if (file->spare && !error)
        file->allocated = file->size + ahead;
    return error == ENOSPC || error == EDQUOT ? error : 0;
}

int vp_own_file_append(struct vp_own_file *file, const void *bytes, size_t length, bool have_room)
{
    size_t written = 0;
    if (!vp_own_file_is_intact(file))
        return ESTALE;
    int error = have_room ? 0 : reserve(file, length);
    if (!error)
        error = vp_quiet_write(file->fd, bytes, length, &written);
    file->size += written;
    note_taken(file);
    if (error)
        vp_own_file_warn(file, "write", error);
    return error;
}

bool vp_own_file_shorten(struct vp_own_file *file, uint64_t size)
{
    if (vp_quiet_truncate(file->fd, size) != 0)
        return false;
    file->size = size;
    file->allocated = 0;
    note_taken(file);
    return true;
}

/* A number may be taken by a copy that logrotate made. */
static int set_aside(struct vp_own_file *file)
{
    struct stat taken;
    uint64_t number = vp_max(file->segment, file->newest + 1);
    while (vp_quiet_stat_path(old_path(file, number), &taken))
        number++;
    if (rename(file->path, file->other_path) != 0)
        return errno == ENOENT ? 0 : errno;
    file->newest = number;
    file->oldest = file->oldest ? file->oldest : number;
    if (file->keeps_first && file->segment == 1)
        file->kept = number;
    return 0;
}

/* An empty file under our name is what logrotate leaves for us. Anything else stays, and we take
 * another name. */
static int create_again(struct vp_own_file *file)
{
    struct stat taken;
    if (vp_quiet_stat_path(file->path, &taken) && S_ISREG(taken.st_mode) && !taken.st_size)
        unlink(file->path);
    int error = vp_own_file_create(file);
    size_t stem = strlen(file->path) - VP_SUFFIX_LENGTH;
    char suffix[VP_SUFFIX_LENGTH + 1];
    memcpy(suffix, file->path + stem, sizeof suffix);
    for (int attempt = 2; error == EEXIST && attempt <= MOST_NAMESAKES; attempt++) {
        if (stem + sizeof "-1000" + VP_SUFFIX_LENGTH > sizeof file->path)
            return ENAMETOOLONG;
        snprintf(file->path + stem, sizeof file->path - stem, "-%d%s", attempt, suffix);
        file->oldest = file->newest = file->kept = 0;
        error = vp_own_file_create(file);
    }
    return error;
}

bool vp_own_file_begin_next(struct vp_own_file *file, bool worth_keeping)
{
    struct stat now;
    bool is_open = secure(file, &now);
    bool is_in_place = !vp_own_file_is_displaced(file, false) && is_named(file, file->path, &now);
    int error = 0;
    if (is_open && is_in_place && (!worth_keeping || (uint64_t)now.st_size < file->size)) {
        error = vp_own_file_shorten(file, 0) ? 0 : EIO;
        file->segment += !error && worth_keeping;
    } else {
        error = is_in_place ? set_aside(file) : 0;
        if (!error) {
            vp_own_file_close(file);
            file->size = file->allocated = 0;
            error = create_again(file);
            file->segment -= !error && !worth_keeping;
        }
    }
    count_old_segments(file);
    if (error)
        vp_own_file_warn(file, "rotate", error);
    return !error;
}
