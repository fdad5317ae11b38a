#include "stats/log_file.h"

#include "base/figures.h"
#include "base/lock.h"
#include "base/own_file.h"
#include "base/quantity.h"
#include "base/quiet_io.h"

#include <errno.h>
#include <string.h>
#include <unistd.h>

#define MOST_NAMESAKES 100000
#define HEADROOM (16 * VP_KIB)   /* for the lines between two questions whether it is full */
#define MOST_SPARE (32 * VP_KIB) /* the last sample and the summary of eight devices */

static struct vp_lock lock = VP_LOCK_INIT(VP_RANK_LOG);
static struct vp_own_file file = {.noun = "log", .user = VP_DISK_LOG, .fd = -1};
static struct {
    bool is_open, is_closing;
    uint64_t essential_bytes; /* in this segment */
    bool needs_opening;
    bool has_lost_lines;
    bool says_paused; /* the last line is a pause record */
} state;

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

    int error = EEXIST;
    for (int attempt = 1; error == EEXIST && attempt <= MOST_NAMESAKES; attempt++) {
        struct vp_text name = path;
        if (attempt > 1)
            vp_text_add(&name, "-%d", attempt);
        error = create_as(name);
    }
    return error;
}

void vp_log_open(const char *folder, const char *stem)
{
    vp_lock(&lock);
    int error = create(folder, stem);
    if (error)
        vp_own_file_warn(&file, "create", error);
    state.is_open = !error;
    vp_unlock(&lock);
}

static int append(const struct vp_text *line, bool takes_spare)
{
    uint64_t before = file.size;
    file.spare = vp_min(vp_disk_share(VP_DISK_LOG) / 16, MOST_SPARE);
    int error = vp_own_file_append(&file, line->data, line->length,
                                   takes_spare && before + line->length <= file.allocated);
    if (error && file.size > before && !vp_own_file_shorten(&file, before))
        state.needs_opening = true;
    return error;
}

/* So that a reader can tell a log that stopped from a process that did. */
static void note_lost_line(int error)
{
    char buffer[256], cause[128];
    struct vp_text line = vp_text_over(buffer, sizeof buffer);
    state.has_lost_lines = true;
    if (state.says_paused || state.needs_opening || error == ESTALE)
        return;
    vp_text_add(&line, "{\"type\":\"pause\",\"cause\":");
    vp_text_json_string(&line, strerror_r(error, cause, sizeof cause), sizeof cause);
    vp_text_add(&line, "}\n");
    state.says_paused = append(&line, true) == 0;
}

void vp_log_write(const struct vp_text *line, bool essential)
{
    int saved_errno = errno;
    vp_lock(&lock);
    if (line->overflowed) {
        vp_own_file_warn(&file, "write", EOVERFLOW);
    } else if (state.is_open && !state.needs_opening && !state.has_lost_lines) {
        int error = append(line, state.is_closing || essential);
        if (error) {
            note_lost_line(error);
            state.needs_opening |= essential;
        } else {
            state.essential_bytes += essential ? line->length : 0;
            state.says_paused = false;
        }
    } else {
        state.needs_opening |= essential;
    }
    vp_unlock(&lock);
    errno = saved_errno;
}

static bool is_full(void)
{
    uint64_t room = vp_own_file_room(&file);
    return file.size + vp_min(HEADROOM, room / 4) > room && file.size > 2 * state.essential_bytes;
}

static bool is_taken_away(void)
{
    return !vp_own_file_is_intact(&file) || vp_own_file_is_displaced(&file, !state.is_closing);
}

static enum vp_log_need prepare(void)
{
    /* At exit, the room that is certain is this segment's spare. */
    if (state.needs_opening || is_taken_away() || (is_full() && !state.is_closing)) {
        bool is_only_opened = state.needs_opening && file.size <= state.essential_bytes;
        state.needs_opening = !vp_own_file_begin_next(&file, file.fd < 0 || !is_only_opened);
        if (state.needs_opening)
            return VP_LOG_NEEDS_NOTHING;
        state.essential_bytes = 0;
        state.has_lost_lines = state.says_paused = false;
        return VP_LOG_NEEDS_OPENING;
    }
    bool had_lost_lines = state.has_lost_lines;
    state.has_lost_lines = false;
    return had_lost_lines ? VP_LOG_NEEDS_TOTALS : VP_LOG_NEEDS_NOTHING;
}

enum vp_log_need vp_log_prepare(uint64_t *segment)
{
    int saved_errno = errno;
    vp_lock(&lock);
    enum vp_log_need need = state.is_open ? prepare() : VP_LOG_NEEDS_NOTHING;
    *segment = file.segment;
    vp_unlock(&lock);
    errno = saved_errno;
    return need;
}

void vp_log_begin_closing(void)
{
    vp_lock(&lock);
    state.is_closing = true;
    vp_unlock(&lock);
}

bool vp_log_close(void)
{
    int saved_errno = errno;
    vp_lock(&lock);
    state.is_open = state.is_open && file.fd >= 0 && is_taken_away();
    bool is_closed = !state.is_open;
    if (is_closed)
        vp_own_file_close(&file);
    vp_unlock(&lock);
    errno = saved_errno;
    return is_closed;
}

const char *vp_log_path(void)
{
    vp_lock(&lock);
    const char *path = file.segment ? file.path : NULL;
    vp_unlock(&lock);
    return path;
}
