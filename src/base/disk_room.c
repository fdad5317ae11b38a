#include "base/disk_room.h"

#include "base/clock.h"
#include "base/figures.h"
#include "base/quantity.h"

#include <stdatomic.h>
#include <sys/vfs.h>

#define MEASURE_EVERY (100 * VP_MS)
#define LOG_COMES_FIRST (256 * VP_KIB) /* the trace gets nothing until the log has this much */
#define SMALLEST_TRACE (256 * VP_KIB)

static uint64_t most_bytes;
static bool is_shared;
static _Atomic uint64_t taken[VP_DISK_USERS];
static _Atomic int64_t measure_at;

/* `room` is what is free or ours. `held` is the most that we have taken of it, less what others
 * took after we had let it go: rotation may use it again. Threads that race here cost only
 * precision. */
static _Atomic uint64_t room, held;

void vp_disk_start(uint64_t setting, bool has_trace)
{
    most_bytes = setting;
    room = UINT64_MAX;
    is_shared = has_trace;
}

static uint64_t all_taken(void)
{
    return taken[VP_DISK_LOG] + taken[VP_DISK_TRACE] + taken[VP_DISK_JOURNALS];
}

void vp_disk_measure(int fd)
{
    struct statfs system;
    int64_t now = vp_clock_coarse();
    if (now < measure_at)
        return;
    measure_at = now + MEASURE_EVERY;
    if (fstatfs(fd, &system) != 0 || !system.f_blocks) /* some give no sizes */
        return;
    uint64_t block = (uint64_t)(system.f_frsize ? system.f_frsize : system.f_bsize);
    uint64_t ours = all_taken(), before = room, measured = system.f_bavail * block + ours;
    room = measured;
    held = vp_max(ours, vp_excess(held, vp_excess(before, measured)));
}

static uint64_t allowance(void)
{
    uint64_t tenth = room / 10;
    return vp_min(most_bytes, tenth - tenth / 32); /* files take whole blocks */
}

bool vp_disk_is_short(void)
{
    return allowance() < most_bytes;
}

bool vp_disk_has_room_for_trace(void)
{
    return allowance() >= LOG_COMES_FIRST + SMALLEST_TRACE;
}

void vp_disk_note(enum vp_disk_user user, uint64_t taken_bytes)
{
    taken[user] = taken_bytes;
    held = vp_max(held, all_taken());
}

uint64_t vp_disk_taken(enum vp_disk_user user)
{
    return taken[user];
}

uint64_t vp_disk_share(enum vp_disk_user user)
{
    uint64_t allowed = allowance(), all = vp_min(most_bytes, vp_max(allowed, held));
    uint64_t for_log = is_shared ? vp_max(all / 4, vp_min(all, LOG_COMES_FIRST)) : all;
    if (user == VP_DISK_LOG) /* a trace that has paused keeps what it has */
        return vp_disk_has_room_for_trace() ? for_log
                                            : vp_min(for_log, vp_excess(all, taken[VP_DISK_TRACE]));
    if (all > allowed) /* it gives way as the log grows, and no sooner */
        for_log = vp_min(for_log, taken[VP_DISK_LOG] + LOG_COMES_FIRST);
    return vp_excess(all - for_log, user == VP_DISK_TRACE ? taken[VP_DISK_JOURNALS] : 0);
}
