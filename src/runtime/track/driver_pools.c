#include "runtime/track/driver_pools.h"

#include "driver/location.h"
#include "runtime/core/guard.h"
#include "runtime/sync/capture.h"

#include <stdlib.h>

#define QUESTIONS_A_GROWTH 8
#define MOST_SAVED_QUESTIONS 4096

atomic_uint_fast64_t vp_graph_devices;

static struct vp_lock lock = VP_LOCK_INIT(VP_RANK_DRIVER_POOLS);
static struct vp_condition askers_left;
static struct vp_driver_pool *by_handle;

static struct device_pools {
    struct vp_driver_pool *by_use; /* the latest first */
    atomic_int count;
    int spent_questions;
    struct vp_driver_pool graphs; /* only its reserve and its questions are used */
} pools_of[VP_MOST_DEVICES];

/* NULL for a pool of other memory. */
static struct device_pools *list_of(const struct vp_driver_pool *pool)
{
    return vp_device_bit(pool->ordinal) ? &pools_of[pool->ordinal] : NULL;
}

struct vp_reserve *vp_graph_reserve(const struct vp_device *device)
{
    vp_graph_devices |= device->bit;
    return &pools_of[device->facts.ordinal].graphs.reserve;
}

/* Under the lock, as the next is. */
static struct vp_driver_pool *find(uint64_t handle)
{
    struct vp_driver_pool *pool;
    HASH_FIND(hh, by_handle, &handle, sizeof handle, pool);
    return pool;
}

static bool list_as(struct vp_driver_pool *pool, uint64_t handle)
{
    pool->handle = handle;
    HASH_ADD(hh, by_handle, handle, sizeof handle, pool);
    pool->handle = pool->hh.tbl ? handle : 0;
    return pool->handle;
}

struct vp_driver_pool *vp_driver_pool_find(CUmemoryPool handle)
{
    vp_lock(&lock);
    struct vp_driver_pool *pool = find((uintptr_t)handle);
    if (pool)
        pool->references++;
    vp_unlock(&lock);
    return pool;
}

static struct vp_driver_pool *new_record(CUmemoryPool handle, enum vp_pool_memory memory,
                                         int ordinal)
{
    struct vp_driver_pool *pool = calloc(1, sizeof *pool);
    if (!pool || !list_as(pool, (uintptr_t)handle)) {
        free(pool);
        return NULL;
    }
    pool->memory = memory;
    pool->ordinal = memory == VP_POOL_OF_DEVICE ? ordinal : -1;
    pool->references = 1;
    if (list_of(pool)) {
        DL_APPEND(list_of(pool)->by_use, pool);
        list_of(pool)->count++;
    }
    return pool;
}

struct vp_driver_pool *vp_driver_pool_add(CUmemoryPool handle, CUmemLocation location,
                                          CUmemAllocationType type)
{
    int ordinal = vp_location_device(location);
    enum vp_pool_memory memory = type == CU_MEM_ALLOCATION_TYPE_MANAGED ? VP_POOL_OF_MANAGED
                                 : ordinal >= 0                         ? VP_POOL_OF_DEVICE
                                 : vp_location_is_host(location)        ? VP_POOL_OF_HOST
                                                                        : VP_POOL_OF_UNKNOWN;
    vp_lock(&lock);
    struct vp_driver_pool *pool = find((uintptr_t)handle);
    if (pool || (pool = new_record(handle, memory, ordinal)))
        pool->references++;
    vp_unlock(&lock);
    if (!pool)
        vp_warn_no_memory();
    return pool;
}

/* A graph's allocations have no records of their own, so its reserve also stands for them. */
static struct vp_gauges share_of(const struct vp_reserve *reserve, bool is_of_graphs)
{
    uint64_t live = is_of_graphs ? reserve->used : 0;
    return (struct vp_gauges){.live = live,
                              .owned = reserve->bytes,
                              .mapped = reserve->bytes,
                              .driver_idle = reserve->bytes - live};
}

/* `used` is given for graphs alone. The question that was asked last has seen every earlier call.
 * Returns whether the reserve has shrunk. */
static bool book(struct vp_device *device, struct vp_driver_pool *pool, uint64_t question,
                 uint64_t bytes, const uint64_t *used)
{
    struct vp_reserve *reserve = &pool->reserve;
    vp_lock(&device->lock);
    bool has_shrunk = bytes < reserve->bytes;
    if (question > pool->booked_question) {
        struct vp_change change = {VP_CAUSE_OTHER, .before = share_of(reserve, used)};
        enum vp_kind kind = used ? VP_KIND_GRAPH : VP_KIND_RESERVE;
        change.site = vp_tracing ? vp_site_without_stack(device->facts.ordinal, kind) : NULL;
        pool->booked_question = question;
        reserve->bytes = bytes;
        reserve->used = used ? vp_min(*used, bytes) : reserve->used;
        change.after = share_of(reserve, used);
        if (memcmp(&change.before, &change.after, sizeof change.after) != 0)
            vp_account_apply(&device->account, &change);
    }
    vp_unlock(&device->lock);
    return has_shrunk;
}

void vp_driver_pool_get(struct vp_driver_pool *pool)
{
    vp_lock(&lock);
    pool->references++;
    vp_unlock(&lock);
}

static void put_locked(struct vp_driver_pool *pool)
{
    if (--pool->references)
        return;
    struct vp_device *device = vp_device_find(pool->ordinal);
    if (device)
        book(device, pool, ++pool->questions, 0, NULL);
    if (list_of(pool)) {
        DL_DELETE(list_of(pool)->by_use, pool);
        list_of(pool)->count--;
    }
    free(pool);
}

void vp_driver_pool_put(struct vp_driver_pool *pool)
{
    if (!pool)
        return;
    vp_lock(&lock);
    put_locked(pool);
    vp_unlock(&lock);
}

void vp_driver_pool_move_to_front(struct vp_driver_pool *pool)
{
    vp_lock(&lock);
    if (list_of(pool)) {
        DL_DELETE(list_of(pool)->by_use, pool);
        DL_PREPEND(list_of(pool)->by_use, pool);
    }
    vp_unlock(&lock);
}

void vp_driver_pool_use(struct vp_driver_pool *pool, uint64_t bytes, bool arrives)
{
    pool->reserve.used += arrives ? vp_footprint(bytes) : -vp_footprint(bytes);
}

/* Under the lock, which it drops for the driver's calls, and inside a guard. The caller has a
 * reference. Returns whether the pool has shrunk. */
static bool ask_pool(struct vp_device *device, struct vp_driver_pool *pool, bool trims)
{
    CUmemoryPool handle = (CUmemoryPool)(uintptr_t)pool->handle;
    if (!handle)
        return false;
    pool->askers++;
    vp_unlock(&lock);
    if (trims)
        vp_driver.cuMemPoolTrimTo(handle, 0);
    cuuint64_t bytes;
    uint64_t question = ++pool->questions;
    bool has_shrunk =
        !vp_driver.cuMemPoolGetAttribute(handle, CU_MEMPOOL_ATTR_RESERVED_MEM_CURRENT, &bytes) &&
        book(device, pool, question, bytes, NULL);
    vp_lock(&lock);
    pool->askers--;
    vp_wake_all(&askers_left);
    return has_shrunk;
}

void vp_driver_pool_refresh(struct vp_driver_pool *pool)
{
    struct vp_device *device = vp_device_find(pool->ordinal);
    struct vp_guard guard;
    if (!device || !vp_guard_enter(NULL, &guard))
        return;
    vp_lock(&lock);
    ask_pool(device, pool, false);
    vp_unlock(&lock);
    vp_guard_leave(&guard);
}

CUresult vp_driver_pool_destroy(vp_cuMemPoolDestroy_fn *real, CUmemoryPool handle)
{
    struct vp_driver_pool *pool = vp_driver_pool_find(handle);
    if (!pool)
        return real(handle);
    vp_driver_pool_refresh(pool);
    vp_lock(&lock);
    bool is_first = pool->handle;
    if (is_first)
        HASH_DELETE(hh, by_handle, pool);
    pool->handle = 0;
    while (pool->askers)
        vp_wait(&askers_left, &lock);
    vp_unlock(&lock);

    CUresult result = real(handle);
    vp_lock(&lock);
    if (is_first && (result == CUDA_SUCCESS || !list_as(pool, (uintptr_t)handle)))
        pool->references--;
    put_locked(pool);
    vp_unlock(&lock);
    return result;
}

static void ask_pools(struct vp_device *device, bool is_on_budget, bool trims)
{
    struct device_pools *list = &pools_of[device->facts.ordinal];
    vp_lock(&lock);
    if (is_on_budget)
        list->spent_questions = (int)vp_excess(list->spent_questions, QUESTIONS_A_GROWTH);
    struct vp_driver_pool *pool = list->by_use;
    /* Other threads reorder the list meanwhile, so its length bounds the walk. */
    for (int left = 2 * list->count; pool && left--;) {
        if (is_on_budget && list->spent_questions >= MOST_SAVED_QUESTIONS)
            break;
        pool->references++;
        bool has_shrunk = ask_pool(device, pool, trims);
        list->spent_questions += is_on_budget && !has_shrunk;
        struct vp_driver_pool *next = pool->next;
        put_locked(pool);
        pool = next;
    }
    vp_unlock(&lock);
}

static void ask_graphs(struct vp_device *device, bool trims)
{
    uint64_t bytes, used;
    CUdevice ordinal = device->facts.ordinal;
    if (trims)
        vp_driver.cuDeviceGraphMemTrim(ordinal);
    uint64_t question = ++pools_of[ordinal].graphs.questions;
    vp_cuDeviceGetGraphMemAttribute_fn *ask = vp_driver.cuDeviceGetGraphMemAttribute;
    if (!ask(ordinal, CU_GRAPH_MEM_ATTR_USED_MEM_CURRENT, &used) &&
        !ask(ordinal, CU_GRAPH_MEM_ATTR_RESERVED_MEM_CURRENT, &bytes))
        book(device, &pools_of[ordinal].graphs, question, bytes, &used);
}

static void ask(struct vp_device *device, bool is_on_budget, bool trims)
{
    bool has_graphs = vp_graph_devices & device->bit;
    struct vp_guard guard;
    if ((!pools_of[device->facts.ordinal].count && !has_graphs) || !vp_guard_enter(NULL, &guard))
        return;
    ask_pools(device, is_on_budget, trims);
    if (has_graphs)
        ask_graphs(device, trims && !vp_captures);
    vp_guard_leave(&guard);
}

void vp_driver_pools_refresh(struct vp_device *device)
{
    ask(device, true, false);
}

void vp_driver_pools_refresh_all(struct vp_device *device)
{
    ask(device, false, false);
}

bool vp_driver_pools_reclaim(struct vp_device *device, const struct vp_demand *demand)
{
    ask(device, false, demand->bytes);
    return true;
}
