#include "runtime/track/driver_pools.h"

#include "runtime/core/process.h"
#include "runtime/sync/capture.h"

#include <stdlib.h>

atomic_uint_fast64_t vp_graph_devices;

static struct vp_lock lock = VP_LOCK_INIT(VP_RANK_DRIVER_POOLS); /* to take or vacate a record */
static _Atomic(struct vp_driver_pool *) pools;

struct vp_driver_pool *vp_driver_pool_find(CUmemoryPool handle)
{
    struct vp_driver_pool *pool = handle ? pools : NULL;
    while (pool && pool->handle != handle)
        pool = pool->next;
    return pool;
}

static struct vp_driver_pool *vacant_record(void)
{
    struct vp_driver_pool *pool = pools;
    while (pool && pool->references)
        pool = pool->next;
    if (!pool && (pool = calloc(1, sizeof *pool))) {
        pool->next = pools;
        pools = pool;
    }
    return pool;
}

struct vp_driver_pool *vp_driver_pool_note(CUmemoryPool handle, CUmemLocation location,
                                           CUmemAllocationType type)
{
    struct vp_driver_pool *pool = vp_driver_pool_find(handle);
    if (pool)
        return pool;
    vp_lock(&lock);
    pool = vp_driver_pool_find(handle);
    if (!pool && (pool = vacant_record())) {
        bool on_device = location.type == CU_MEM_LOCATION_TYPE_DEVICE;
        pool->memory = type == CU_MEM_ALLOCATION_TYPE_MANAGED ? VP_POOL_OF_MANAGED
                       : on_device                            ? VP_POOL_OF_DEVICE
                                                              : VP_POOL_OF_HOST;
        pool->ordinal = pool->memory == VP_POOL_OF_DEVICE ? location.id : -1;
        pool->references = 1;
        pool->handle = handle;
    }
    vp_unlock(&lock);
    if (!pool)
        vp_warn_no_memory();
    return pool;
}

/* A graph's allocations have no records of their own, so its reserve also stands for them. */
static struct vp_gauges share_of(const struct vp_device *device, const struct vp_reserve *reserve)
{
    uint64_t live = reserve == &device->graphs ? reserve->used : 0;
    return (struct vp_gauges){.live = live,
                              .owned = reserve->bytes,
                              .mapped = reserve->bytes,
                              .driver_idle = reserve->bytes - live};
}

/* Answers can arrive out of order. The one that was asked for last has seen every earlier call. */
static void book(struct vp_device *device, struct vp_reserve *reserve, uint64_t question,
                 uint64_t bytes, const uint64_t *used)
{
    vp_lock(&device->lock);
    if (question > reserve->booked_question) {
        struct vp_change change = {VP_CAUSE_OTHER, .before = share_of(device, reserve)};
        enum vp_kind kind = reserve == &device->graphs ? VP_KIND_GRAPH : VP_KIND_RESERVE;
        change.site = vp_tracing ? vp_site_without_stack(device->facts.ordinal, kind) : NULL;
        reserve->booked_question = question;
        reserve->bytes = bytes;
        reserve->used = used ? vp_min(*used, bytes) : reserve->used;
        change.after = share_of(device, reserve);
        if (memcmp(&change.before, &change.after, sizeof change.after) != 0)
            vp_account_apply(&device->account, &change);
    }
    vp_unlock(&device->lock);
}

void vp_driver_pool_keep(struct vp_driver_pool *pool)
{
    pool->references++;
}

void vp_driver_pool_drop(struct vp_driver_pool *pool)
{
    vp_lock(&lock);
    /* It leaves the device before we pass through that device's lock, so that nobody there is still
     * reading the record when another device takes it. */
    struct vp_device *device =
        --pool->references ? NULL : vp_device_find(atomic_exchange(&pool->ordinal, -1));
    if (device)
        book(device, &pool->reserve, ++pool->reserve.questions, 0, NULL);
    vp_unlock(&lock);
}

void vp_driver_pool_use(struct vp_driver_pool *pool, uint64_t bytes, bool arrives)
{
    pool->reserve.used += arrives ? vp_footprint(bytes) : -vp_footprint(bytes);
}

static uint64_t growth_of(const struct vp_reserve *reserve)
{
    return vp_excess(reserve->claimed, vp_excess(reserve->bytes, reserve->used));
}

uint64_t vp_driver_pools_growth(const struct vp_device *device)
{
    uint64_t bytes = growth_of(&device->graphs);
    for (const struct vp_driver_pool *pool = pools; pool; pool = pool->next)
        bytes += pool->ordinal == device->facts.ordinal ? growth_of(&pool->reserve) : 0;
    return bytes;
}

CUresult vp_driver_pool_destroy(vp_cuMemPoolDestroy_fn *real, CUmemoryPool handle)
{
    struct vp_driver_pool *pool = vp_driver_pool_find(handle);
    if (!pool)
        return real(handle);
    struct vp_device *device = vp_device_find(pool->ordinal);
    if (device)
        vp_driver_pools_refresh(device);
    CUmemoryPool same = handle;
    if (!atomic_compare_exchange_strong(&pool->handle, &same, NULL))
        return real(handle);
    while (pool->askers)
        vp_pause();
    CUresult result = real(handle);
    if (result == CUDA_SUCCESS)
        vp_driver_pool_drop(pool);
    else
        pool->handle = handle;
    return result;
}

static void ask_pool(struct vp_device *device, struct vp_driver_pool *pool, bool trims)
{
    cuuint64_t bytes;
    pool->askers++;
    CUmemoryPool handle = pool->handle;
    if (handle && pool->ordinal == device->facts.ordinal) {
        if (trims)
            vp_driver.cuMemPoolTrimTo(handle, 0);
        uint64_t question = ++pool->reserve.questions;
        if (!vp_driver.cuMemPoolGetAttribute(handle, CU_MEMPOOL_ATTR_RESERVED_MEM_CURRENT, &bytes))
            book(device, &pool->reserve, question, bytes, NULL);
    }
    pool->askers--;
}

static void ask_graphs(struct vp_device *device, bool trims)
{
    uint64_t bytes, used;
    CUdevice ordinal = device->facts.ordinal;
    if (trims)
        vp_driver.cuDeviceGraphMemTrim(ordinal);
    uint64_t question = ++device->graphs.questions;
    vp_cuDeviceGetGraphMemAttribute_fn *ask = vp_driver.cuDeviceGetGraphMemAttribute;
    if (!ask(ordinal, CU_GRAPH_MEM_ATTR_USED_MEM_CURRENT, &used) &&
        !ask(ordinal, CU_GRAPH_MEM_ATTR_RESERVED_MEM_CURRENT, &bytes))
        book(device, &device->graphs, question, bytes, &used);
}

static void ask_all(struct vp_device *device, bool trims)
{
    CUstreamCaptureMode mode = CU_STREAM_CAPTURE_MODE_RELAXED;
    if ((!pools && !vp_graph_devices) || vp_driver.cuThreadExchangeStreamCaptureMode(&mode))
        return;
    for (struct vp_driver_pool *pool = pools; pool; pool = pool->next) {
        if (pool->ordinal == device->facts.ordinal)
            ask_pool(device, pool, trims);
    }
    if (vp_graph_devices & device->bit)
        ask_graphs(device, trims && !vp_captures);
    vp_driver.cuThreadExchangeStreamCaptureMode(&mode);
}

void vp_driver_pools_refresh(struct vp_device *device)
{
    ask_all(device, false);
}

void vp_driver_pools_trim(struct vp_device *device)
{
    ask_all(device, true);
}
