#include "stats/log_file.h"

#include "base/lock.h"
#include "base/own_file.h"
#include "base/quiet_io.h"

#include <errno.h>
#include <string.h>
#include <unistd.h>

#define MOST_NAMESAKES 100000
#define HEADROOM 16384 /* for the lines between two questions whether it is full */

static struct vp_lock lock = VP_LOCK_INIT(VP_RANK_LOG);
static struct vp_own_file file = {.noun = "log", .fd = -1};
static uint64_t written_bytes, essential_bytes; /* in this segment */
static bool lacks_opening;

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

static int create_as(struct vp_text stem)
{
    struct stat taken;
    struct vp_text name = stem;
    vp_text_add(&name, ".trace");
    if (vp_quiet_stat_path(name.data, &taken))
        return EEXIST;
    name = stem;
    vp_text_add(&name, VP_LOG_SUFFIX);
    return name.overflowed ? ENAMETOOLONG : vp_own_file_create(&file);
}

static int create(const char *folder, const char *stem)
{
    /* Absolute, because the program may change its directory. */
    struct vp_text path = vp_text_over(file.path, sizeof file.path);
    if (folder[0] != '/' && getcwd(path.data, path.capacity)) {
        path.length = strlen(path.data);
        vp_text_add(&path, "%s", path.length > 1 ? "/" : "");
    }
    vp_text_add(&path, "%s/%s",
                strncmp(folder, "./", 2) ? folder : folder + 1 + strspn(folder + 1, "/"), stem);
    int obstacle = make_folders(path.data);

    int error = EEXIST;
    for (int attempt = 1; error == EEXIST && attempt <= MOST_NAMESAKES; attempt++) {
        struct vp_text name = path;
        if (attempt > 1)
            vp_text_add(&name, "-%d", attempt);
        error = create_as(name);
    }
    return error == ENOENT && obstacle ? obstacle : error;
}

void vp_log_open(const char *folder, const char *stem, uint64_t budget)
{
    vp_lock(&lock);
    file.budget = budget;
    int error = create(folder, stem);
    if (error)
        vp_own_file_warn(&file, "create", error);
    vp_unlock(&lock);
}

void vp_log_write(const struct vp_text *line, bool essential)
{
    int saved_errno = errno;
    struct stat before;
    vp_lock(&lock);
    if (!lacks_opening && vp_own_file_secure(&file, &before)) {
        size_t written = 0;
        int error = line->overflowed ? EOVERFLOW
                                     : vp_quiet_write(file.fd, line->data, line->length, &written);
        if (error) {
            vp_own_file_warn(&file, "write", error);
            bool left_half_a_line = written && ftruncate(file.fd, before.st_size) != 0;
            lacks_opening = essential && file.segment > 1 && written_bytes == essential_bytes;
            if (!lacks_opening && (essential || left_half_a_line))
                vp_own_file_close(&file);
        } else {
            written_bytes += written;
            essential_bytes += essential ? written : 0;
        }
    }
    vp_unlock(&lock);
    errno = saved_errno;
}

uint64_t vp_log_rotate_if_full(void)
{
    int saved_errno = errno;
    vp_lock(&lock);
    bool is_full = file.fd >= 0 && written_bytes + HEADROOM > vp_own_file_room(&file) &&
                   written_bytes > 2 * essential_bytes;
    bool is_fresh = lacks_opening ? vp_own_file_empty(&file)
                                  : (is_full || file.awaits_next) && vp_own_file_rotate(&file);
    uint64_t segment = is_fresh ? file.segment : 0;
    if (is_fresh) {
        written_bytes = essential_bytes = 0;
        lacks_opening = false;
    }
    vp_unlock(&lock);
    errno = saved_errno;
    return segment;
}

const char *vp_log_path(void)
{
    vp_lock(&lock);
    const char *path = file.fd >= 0 ? file.path : NULL;
    vp_unlock(&lock);
    return path;
}
