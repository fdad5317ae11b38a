/* The functions of include/vrampool.h. */
#define VRAMPOOL_BUILDING_LIBRARY
#include "base/control_protocol.h"
#include "base/secrets.h"
#include "preload/hook.h"
#include "runtime/core/process.h"
#include "runtime/service/log.h"
#include "runtime/service/sleep.h"
#include "runtime/service/trim.h"
#include "runtime/track/driver_pools.h"
#include "runtime/track/untracked.h"

#include <vrampool.h>

#define REPORT_BYTES 2048

static int status_for(uint64_t devices)
{
    if (!vp_process_page->is_watched)
        return vp_process_enabled() && !vp_used_devices ? VRAMPOOL_UNUSED : VRAMPOOL_ABSENT;
    return devices & vp_used_devices ? VRAMPOOL_OK : VRAMPOOL_UNUSED;
}

int vrampool_api_version(void)
{
    return VRAMPOOL_API_VERSION;
}

const char *vrampool_version(void)
{
    return VP_VERSION;
}

/* Under the device's lock. */
static struct vrampool_stats stats_of(const struct vp_device *device)
{
    const struct vp_account *account = &device->account;
    const struct vp_memory_counts *past = &device->meter.run.memory;
    const struct vp_memory_counts *recent = &account->window_counts;
    return (struct vrampool_stats){
        .live_bytes = account->gauges.live,
        .owned_bytes = account->gauges.owned,
        .mapped_bytes = account->gauges.mapped,
        .cached_bytes = account->gauges.cached,
        .imported_bytes = account->gauges.imported,
        .untracked_bytes = vp_untracked_of(device).bytes,
        .pinned_host_bytes = account->gauges.pinned_host,
        .managed_bytes = account->gauges.managed,
        .offloaded_bytes = account->gauges.offloaded,
        .peak_live_bytes = account->peaks.live,
        .peak_owned_bytes = account->peaks.owned,
        .peak_mapped_bytes = account->peaks.mapped,
        .limit_bytes = device->facts.limit_bytes,
        .alloc_count = past->allocs + recent->allocs,
        .free_count = past->frees + recent->frees,
        .pool_hits = past->pool_hits + recent->pool_hits,
        .driver_alloc_count = past->driver_allocs + recent->driver_allocs,
        .oom_count = past->ooms + recent->ooms,
    };
}

VP_APART static int device_stats(int ordinal, struct vrampool_stats *stats, size_t size)
{
    int status =
        ordinal < 0 || !stats || !size ? VRAMPOOL_INVALID : status_for(vp_device_bit(ordinal));
    if (status != VRAMPOOL_OK)
        return status;
    struct vp_device *device = vp_device_find(ordinal);
    vp_hook_depth++;
    vp_driver_pools_refresh_all(device);
    vp_hook_depth--;
    vp_lock(&device->lock);
    struct vrampool_stats known = stats_of(device);
    vp_unlock(&device->lock);
    memset(stats, 0xff, size);
    memcpy(stats, &known, vp_min(size, sizeof known));
    return VRAMPOOL_OK;
}

VP_WITH_ROOM(int, vrampool_device_stats, device_stats, (int, ordinal),
             (struct vrampool_stats *, stats), (size_t, size))

VP_APART static int trim(int ordinal)
{
    uint64_t devices = ordinal == VRAMPOOL_ALL_DEVICES ? VP_ALL_DEVICES : vp_device_bit(ordinal);
    int status = ordinal < VRAMPOOL_ALL_DEVICES ? VRAMPOOL_INVALID : status_for(devices);
    if (status != VRAMPOOL_OK)
        return status;
    char unread[1];
    struct vp_text report = vp_text_over(unread, sizeof unread);
    vp_hook_depth++;
    status = vp_trim(devices, VP_TRIM_LIKE_A_FREE, &report);
    vp_hook_depth--;
    return status;
}

VP_WITH_ROOM(int, vrampool_trim, trim, (int, ordinal))

/* Once for each status, since a program may try in a loop. */
static void warn_once(atomic_uint *said, int status, const char *verb, struct vp_text *report)
{
    unsigned bit = 1U << status;
    if (status == VRAMPOOL_OK || atomic_fetch_or(said, bit) & bit)
        return;
    char *rest = NULL;
    for (char *line = strtok_r(report->data, "\n", &rest); line; line = strtok_r(NULL, "\n", &rest))
        vp_say("warning: vrampool_%s: %s", verb, line);
}

VP_APART static int change_state(bool sleeps)
{
    static atomic_uint said[2];
    int status = status_for(VP_ALL_DEVICES);
    if (status != VRAMPOOL_OK)
        return status;
    char buffer[REPORT_BYTES];
    struct vp_text report = vp_text_over(buffer, sizeof buffer);
    vp_hook_depth++;
    status = sleeps ? vp_sleep(VP_CONTROL_TIMEOUT, &report) : vp_wake(&report);
    vp_hook_depth--;
    warn_once(&said[sleeps], status, sleeps ? "sleep" : "wake", &report);
    return status;
}

static int sleep_or_wake(bool sleeps);
VP_WITH_ROOM(int, sleep_or_wake, change_state, (bool, sleeps))

int vrampool_sleep(void)
{
    return sleep_or_wake(true);
}

int vrampool_wake(void)
{
    return sleep_or_wake(false);
}

VP_APART static int mark(const char *name)
{
    int status = name ? status_for(VP_ALL_DEVICES) : VRAMPOOL_INVALID;
    char masked[VP_MASKED_TEXT_BYTES];
    if (status == VRAMPOOL_OK)
        vp_log_mark(vp_mask_text(name, masked));
    return status;
}

VP_WITH_ROOM(int, vrampool_mark, mark, (const char *, name))
