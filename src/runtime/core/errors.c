#include "runtime/core/errors.h"

#include "driver/loader.h"
#include "runtime/pools/arena.h"
#include "runtime/sync/capture.h"
#include "runtime/work/launch.h"

static _Atomic(const char *) stopped_because;
static atomic_bool saw_sticky_error;

void vp_reuse_disable(const char *reason)
{
    const char *none = NULL;
    if (atomic_compare_exchange_strong(&stopped_because, &none, reason))
        VP_DEBUG_SAY("reuse is off: %s", reason);
}

void vp_reuse_disable_for_no_memory(void)
{
    vp_warn_no_memory();
    vp_reuse_disable("the host had no memory for our records");
}

void vp_reuse_check_libraries(void)
{
    static atomic_ullong checked;
    unsigned long long generation = vp_loader_generation();
    if (atomic_exchange(&checked, generation) != generation && vp_loader_find("libucm.so", NULL))
        vp_reuse_disable("UCX (libucm) is loaded, and must see every free");
}

bool vp_result_is_sticky(CUresult result)
{
    /* By number, since some are newer than the headers. */
    int code = (int)result;
    return code == 226 || code == 700 || code == 702 || code == 710 ||
           (code >= 714 && code <= 719) || code == 721 || code == 911;
}

void vp_note_failure(CUresult result)
{
    if (result == CUDA_ERROR_DEINITIALIZED)
        vp_exiting = true;
    if (vp_result_is_sticky(result)) {
        saw_sticky_error = true;
        vp_reuse_disable("the driver reported a sticky error");
    }
}

bool vp_saw_sticky_error(void)
{
    return saw_sticky_error;
}

static const char *context_obstacle(const struct vp_device *device)
{
    if (device->context_count > 1)
        return "the device has several contexts";
    return device->foreign_count ? "a context was made out of our sight" : NULL;
}

void vp_reuse_count_context(struct vp_context *context, int change)
{
    struct vp_device *device = context->device;
    device->context_count += context->kind == VP_CONTEXT_GREEN ? 0 : change;
    device->foreign_count += context->kind == VP_CONTEXT_FOREIGN ? change : 0;
    device->contexts_changed = true;
    if (!device->past_obstacle)
        device->past_obstacle = context_obstacle(device);
    vp_reuse_reconsider(device);
    vp_quick_launch_count_context(change);
}

const char *vp_reuse_obstacle(const struct vp_device *device)
{
    return device->obstacle ? device->obstacle : stopped_because;
}

static const char *own_obstacle(const struct vp_device *device)
{
    if (vp_settings.pool == VP_POOL_OFF)
        return "VRAMPOOL_POOL is off";
    /* The vmm pool has its uses even if it keeps nothing idle. */
    if (vp_settings.cache_bytes == 0 && !vp_arena_serves(device))
        return "VRAMPOOL_CACHE is 0";
    if (vp_settings.decay_ns == 0 && !vp_arena_serves(device))
        return "VRAMPOOL_DECAY is 0";
    return context_obstacle(device);
}

void vp_reuse_reconsider(struct vp_device *device)
{
    device->obstacle = own_obstacle(device);
}

bool vp_reuse_allowed(const struct vp_context *context)
{
    return !vp_captures && !vp_exiting && context->kind != VP_CONTEXT_GREEN && context->alive &&
           !context->closing && !vp_reuse_obstacle(context->device);
}
