#include "stats/log_file.h"

#include "base/lock.h"
#include "base/message.h"
#include "base/quiet_io.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <string.h>
#include <sys/resource.h>
#include <unistd.h>

#define MOST_NAMESAKES 100000
#define HIGH_DESCRIPTOR 512

static struct {
    struct vp_lock lock;
    int fd;
    struct stat identity;
    char path[PATH_MAX];
} log_file = {.lock = VP_LOCK_INIT(VP_RANK_LOG), .fd = -1};

static void warn(const char *what, int error)
{
    char buffer[128];
    const char *cause = error ? strerror_r(error, buffer, sizeof buffer) : "it was deleted";
    VP_WARN_ONCE("cannot %s the log %.700s: %s; the program runs on", what, log_file.path, cause);
}

/* The program gets the lowest free numbers, and must get the ones that it would without us. */
static int move_out_of_the_way(int fd)
{
    struct rlimit limit;
    if (getrlimit(RLIMIT_NOFILE, &limit) != 0)
        return fd;
    int lowest = limit.rlim_cur / 2 < HIGH_DESCRIPTOR ? (int)limit.rlim_cur / 2 : HIGH_DESCRIPTOR;
    int high = fcntl(fd, F_DUPFD_CLOEXEC, lowest);
    if (high < 0)
        return fd;
    vp_quiet_close(fd);
    return high;
}

/* Returns the first real obstacle, if any. It matters only if the file then cannot be made. */
static int make_folders(char *path)
{
    int obstacle = 0;
    for (char *slash = strchr(path + 1, '/'); slash; slash = strchr(slash + 1, '/')) {
        *slash = '\0';
        if (mkdir(path, 0700) != 0 && errno != EEXIST && !obstacle)
            obstacle = errno;
        *slash = '/';
    }
    return obstacle;
}

/* Returns a descriptor, or minus an errno value. */
static int create(const char *folder, const char *stem)
{
    /* Absolute, because the program may change its directory. */
    struct vp_text path = vp_text_over(log_file.path, sizeof log_file.path);
    if (folder[0] != '/' && getcwd(path.data, path.capacity)) {
        path.length = strlen(path.data);
        vp_text_add(&path, "%s", path.length > 1 ? "/" : "");
    }
    vp_text_add(&path, "%s/%s",
                strncmp(folder, "./", 2) ? folder : folder + 1 + strspn(folder + 1, "/"), stem);
    int obstacle = make_folders(path.data);

    int fd = -EEXIST;
    for (int attempt = 1; fd == -EEXIST && attempt <= MOST_NAMESAKES; attempt++) {
        struct vp_text name = path;
        if (attempt > 1)
            vp_text_add(&name, "-%d", attempt);
        vp_text_add(&name, ".jsonl");
        fd = name.overflowed ? -ENAMETOOLONG
                             : vp_quiet_open(name.data, O_WRONLY | O_APPEND | O_CREAT | O_EXCL);
    }
    return fd == -ENOENT && obstacle ? -obstacle : fd;
}

void vp_log_open(const char *folder, const char *stem)
{
    vp_lock(&log_file.lock);
    int fd = create(folder, stem);
    if (fd >= 0) {
        log_file.fd = move_out_of_the_way(fd);
        vp_quiet_stat(log_file.fd, &log_file.identity);
    } else {
        warn("create", -fd);
    }
    vp_unlock(&log_file.lock);
}

static void give_up(void)
{
    vp_quiet_close(log_file.fd);
    log_file.fd = -1;
}

static bool is_ours(int fd, struct stat *now)
{
    return vp_quiet_stat(fd, now) && vp_same_file(now, &log_file.identity);
}

/* The program may have closed our descriptor, and the number may now be one of its files. */
static bool secure_descriptor(struct stat *now)
{
    if (!is_ours(log_file.fd, now)) {
        int fd = vp_quiet_open(log_file.path, O_WRONLY | O_APPEND | O_NOFOLLOW | O_NONBLOCK);
        log_file.fd = fd < 0 ? -1 : move_out_of_the_way(fd);
        if (fd < 0) {
            warn("reopen", -fd);
            return false;
        }
        if (!is_ours(log_file.fd, now))
            now->st_nlink = 0;
    }
    if (now->st_nlink == 0) {
        warn("write", 0);
        give_up();
    }
    return log_file.fd >= 0;
}

void vp_log_write(const struct vp_text *line, bool essential)
{
    int saved_errno = errno;
    struct stat before;
    vp_lock(&log_file.lock);
    if (log_file.fd >= 0 && secure_descriptor(&before)) {
        size_t written = 0;
        int error = line->overflowed
                        ? EOVERFLOW
                        : vp_quiet_write(log_file.fd, line->data, line->length, &written);
        if (error) {
            warn("write", error);
            bool left_half_a_line = written && ftruncate(log_file.fd, before.st_size) != 0;
            if (essential || left_half_a_line)
                give_up();
        }
    }
    vp_unlock(&log_file.lock);
    errno = saved_errno;
}

const char *vp_log_path(void)
{
    vp_lock(&log_file.lock);
    const char *path = log_file.fd >= 0 ? log_file.path : NULL;
    vp_unlock(&log_file.lock);
    return path;
}
