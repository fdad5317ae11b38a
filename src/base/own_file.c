#include "base/own_file.h"

#include "base/figures.h"
#include "base/message.h"
#include "base/quantity.h"
#include "base/quiet_io.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#define FEWEST_SEGMENTS 4
#define LARGEST_SEGMENT (64 * VP_MIB)
#define FLAGS (O_RDWR | O_APPEND)

void vp_own_file_warn(const struct vp_own_file *file, const char *verb, int error)
{
    char buffer[128];
    const char *cause = error ? strerror_r(error, buffer, sizeof buffer) : "it was deleted";
    VP_WARN_ONCE("cannot %s the %s %.700s: %s; the program runs on", verb, file->noun, file->path,
                 cause);
}

uint64_t vp_own_file_room(const struct vp_own_file *file)
{
    return vp_min(file->budget / FEWEST_SEGMENTS, LARGEST_SEGMENT) & ~UINT64_C(3);
}

static int move_out_of_the_way(int fd)
{
    int high = vp_quiet_move_high(fd);
    return high < 0 ? fd : high;
}

int vp_own_file_create(struct vp_own_file *file)
{
    int fd = vp_quiet_open(file->path, FLAGS | O_CREAT | O_EXCL);
    if (fd < 0)
        return -fd;
    file->fd = move_out_of_the_way(fd);
    file->segment++;
    vp_quiet_stat(file->fd, &file->identity);
    return 0;
}

void vp_own_file_close(struct vp_own_file *file)
{
    if (file->fd >= 0)
        vp_quiet_close(file->fd);
    file->fd = -1;
}

static bool is_ours(const struct vp_own_file *file, struct stat *now)
{
    return vp_quiet_stat(file->fd, now) && vp_same_file(now, &file->identity);
}

/* The program may have closed our descriptor, and the number may now be one of its files. */
bool vp_own_file_secure(struct vp_own_file *file, struct stat *now)
{
    if (file->fd < 0)
        return false;
    if (!is_ours(file, now)) {
        int fd = vp_quiet_open(file->path, FLAGS | O_NOFOLLOW | O_NONBLOCK);
        file->fd = fd < 0 ? -1 : move_out_of_the_way(fd);
        if (fd < 0) {
            vp_own_file_warn(file, "reopen", -fd);
            return false;
        }
        if (!is_ours(file, now))
            now->st_nlink = 0;
    }
    if (now->st_nlink == 0) {
        vp_own_file_warn(file, "write", 0);
        vp_own_file_close(file);
    }
    return file->fd >= 0;
}

static const char *segment_path(const struct vp_own_file *file, uint64_t segment, char *buffer)
{
    snprintf(buffer, PATH_MAX + 24, "%s.%" PRIu64, file->path, segment);
    return buffer;
}

static int set_aside(const struct vp_own_file *file)
{
    char name[PATH_MAX + 24];
    struct stat named;
    if (vp_quiet_stat_path(segment_path(file, file->segment, name), &named))
        return EEXIST;
    if (!vp_quiet_stat_path(file->path, &named) || !vp_same_file(&named, &file->identity))
        return ENOENT;
    if (rename(file->path, name) != 0)
        return errno;
    uint64_t kept = file->budget / vp_own_file_room(file) - 1;
    if (file->segment > kept)
        unlink(segment_path(file, file->segment - kept, name));
    return 0;
}

bool vp_own_file_rotate(struct vp_own_file *file)
{
    struct stat now;
    int error = 0;
    if (!file->awaits_next) {
        if (!vp_own_file_secure(file, &now))
            return false;
        error = set_aside(file);
        vp_own_file_close(file);
    }
    if (!error) {
        error = vp_own_file_create(file);
        file->awaits_next = error;
    }
    if (error)
        vp_own_file_warn(file, "rotate", error);
    return !error;
}

bool vp_own_file_empty(struct vp_own_file *file)
{
    struct stat now;
    return vp_own_file_secure(file, &now) && ftruncate(file->fd, 0) == 0;
}
