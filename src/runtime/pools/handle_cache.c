#include "runtime/pools/handle_cache.h"

#include "runtime/core/guard.h"
#include "runtime/pools/handle_table.h"
#include "runtime/pools/scrub.h"
#include "runtime/sync/capture.h"
#include "runtime/sync/idle.h"

static_assert(sizeof(CUmemAllocationProp) == VP_PROPERTY_BYTES, "a reuse matches every property");
static_assert(VP_HANDLE_DEVICES >= VP_MOST_DEVICES, "each device has a list");

static struct vp_lock *const lock = &vp_physical_lock;
static struct vp_handles *const handles = &vp_physical_handles;

static const struct vp_idle_handles *idle_handles_of(const struct vp_device *device)
{
    return &handles->by_device[device->facts.ordinal];
}

/* What keeps the cache pool from releasing blocks without a wait does not matter to handles. */
static bool is_reuse_off(struct vp_device *device)
{
    bool keeps_nothing = !vp_settings.cache_bytes || !vp_settings.decay_ns;
    vp_lock(&device->lock);
    bool is_off = vp_context_census(device)->disable_reason || vp_reuse_disable_reason;
    vp_unlock(&device->lock);
    return is_off || vp_settings.pool == VP_POOL_OFF ||
           (keeps_nothing && vp_settings.pool == VP_POOL_CACHE);
}

/* No capture may mind a release that the program made before it began. */
static CUresult release(CUmemGenericAllocationHandle value)
{
    struct vp_guard guard;
    bool has_guard = vp_guard_enter(NULL, &guard);
    CUresult result = vp_note_result(vp_next.cuMemRelease(value));
    if (has_guard)
        vp_guard_leave(&guard);
    return result;
}

/* Releases our reference. Under the lock, which it drops for the driver's call. */
static bool release_reference(struct vp_handle *handle)
{
    struct vp_handle_facts facts = vp_handle_facts(handle);
    struct vp_device *device = vp_device_find(facts.device);
    uint64_t bytes = facts.in_use ? 0 : facts.size;
    vp_lock(&device->lock);
    vp_release_begin(device, bytes);
    vp_unlock(&device->lock);
    vp_handles_begin_reclaim(handles, handle);
    vp_unlock(lock);

    CUresult result = release(facts.value);
    if (result != CUDA_SUCCESS)
        vp_reuse_disable("the driver refused to take a handle back");

    /* A value that the driver does not know may recur as another's, so it is not tried again. */
    bool is_unknown = result == CUDA_ERROR_INVALID_VALUE || result == CUDA_ERROR_INVALID_HANDLE;
    enum vp_reclaim_outcome failure = is_unknown ? VP_RECLAIM_NEVER : VP_RECLAIM_LATER;
    vp_lock(lock);
    vp_handles_finish_reclaim(handles, handle, result == CUDA_SUCCESS ? VP_RECLAIM_DONE : failure);
    vp_lock(&device->lock);
    vp_release_end(device, bytes, result == CUDA_SUCCESS);
    vp_unlock(&device->lock);
    return result == CUDA_SUCCESS;
}

bool vp_handle_cache_admits(size_t bytes, const CUmemAllocationProp *properties,
                            unsigned long long flags)
{
    return !flags && bytes <= vp_settings.retain_bytes && !properties->win32HandleMetaData &&
           !(properties->allocFlags.usage & CU_MEM_CREATE_USAGE_TILE_POOL);
}

static struct vp_context *get_any_context(struct vp_device *device)
{
    VP_EACH_CONTEXT (context, device) {
        if (context->is_ready && vp_context_get(context))
            return context;
    }
    return NULL;
}

/* We are a user of the context, and its device is idle and paused. */
static bool reuse_in(struct vp_context *context, struct vp_site *site, size_t bytes,
                     const CUmemAllocationProp *properties, CUmemGenericAllocationHandle *out)
{
    vp_lock(lock);
    struct vp_handle *handle =
        vp_handles_match(handles, context->device->facts.ordinal, bytes, properties);
    if (!handle) {
        vp_unlock(lock);
        return false;
    }
    vp_handles_take(handles, handle);
    CUmemGenericAllocationHandle value = vp_handle_facts(handle).value;
    vp_unlock(lock);

    enum vp_scrub outcome = vp_scrub(context, value, bytes);
    if (outcome == VP_SCRUB_STUCK)
        vp_reuse_disable("the driver refused to unmap a handle");
    vp_lock(lock);
    if (outcome == VP_SCRUB_CLEAN)
        vp_handles_reuse(handles, handle, site);
    else if (outcome == VP_SCRUB_STUCK)
        vp_handles_strand(handles, handle);
    else
        release_reference(handle);
    vp_unlock(lock);
    if (outcome == VP_SCRUB_CLEAN)
        *out = value;
    return outcome == VP_SCRUB_CLEAN;
}

bool vp_handle_cache_reuse(struct vp_device *device, struct vp_site *site, size_t bytes,
                           const CUmemAllocationProp *properties,
                           CUmemGenericAllocationHandle *handle)
{
    vp_lock(lock);
    bool has_match = vp_handles_match(handles, device->facts.ordinal, bytes, properties) != NULL;
    vp_unlock(lock);
    /* Setting access and unmapping may wait for running work, which cuMemCreate does not. */
    uint64_t paused =
        handle && has_match && !is_reuse_off(device) ? vp_pause_begin(device, VP_BRIEF_PROBE) : 0;
    if (!paused)
        return false;
    struct vp_context *context = get_any_context(device);
    bool reused = context && reuse_in(context, site, bytes, properties, handle);
    if (context)
        vp_context_put(context);
    vp_pause_end(paused);
    return reused;
}

bool vp_handle_cache_keep(CUmemGenericAllocationHandle handle)
{
    if (vp_captures || vp_exiting)
        return false;
    vp_lock(lock);
    struct vp_handle *record = vp_handles_keepable(handles, handle);
    bool keeps = record && !is_reuse_off(vp_device_find(vp_handle_facts(record).device));
    if (keeps)
        vp_handles_keep(handles, record);
    vp_unlock(lock);
    if (keeps)
        vp_handle_cache_enforce();
    return keeps;
}

/* Under the lock. The oldest goes first. */
static void release_surplus(struct vp_device *device, uint64_t wanted_bytes, int64_t oldest_kept)
{
    const struct vp_idle_handles *cache = idle_handles_of(device);
    while (cache->idle) {
        struct vp_handle_facts oldest = vp_handle_facts(cache->idle);
        bool may_stay = cache->idle_bytes <= vp_settings.retain_bytes &&
                        oldest.idle_since >= oldest_kept && !is_reuse_off(device);
        if (!wanted_bytes && (may_stay || vp_exiting))
            break;
        wanted_bytes = vp_excess(wanted_bytes, release_reference(cache->idle) ? oldest.size : 0);
    }
}

void vp_handle_cache_enforce(void)
{
    vp_lock(lock);
    VP_EACH_DEVICE (device, VP_ALL_DEVICES)
        release_surplus(device, 0, INT64_MIN);
    vp_unlock(lock);
}

bool vp_handle_cache_reclaim(struct vp_device *device, const struct vp_demand *demand)
{
    if (!vp_retains() || (vp_exiting && !demand->bytes))
        return true;
    const struct vp_idle_handles *cache = idle_handles_of(device);
    vp_lock(lock);
    while (cache->refused && release_reference(cache->refused))
        continue;
    release_surplus(device, demand->bytes, vp_clock_now() - vp_settings.decay_ns);
    vp_unlock(lock);
    return true;
}

/* For a handle that is still mapped we make the release that the program asked for, since only the
 * driver knows whether it would accept the value then. */
CUmemGenericAllocationHandle vp_handle_cache_expose(CUmemGenericAllocationHandle handle,
                                                    bool shares)
{
    vp_lock(lock);
    struct vp_handle *kept = vp_handles_expose(handles, handle, shares);
    if (kept)
        release_reference(kept);
    bool is_dead = vp_handles_is_ours(handles, handle);
    vp_unlock(lock);
    return is_dead ? VP_DEAD_HANDLE : handle;
}

void vp_handle_cache_expose_range(CUdeviceptr address, uint64_t bytes)
{
    uint64_t base = address;
    struct vp_handle *kept;
    vp_lock(lock);
    while ((kept = vp_handles_share_range(handles, &base, &bytes)))
        release_reference(kept);
    vp_unlock(lock);
}
