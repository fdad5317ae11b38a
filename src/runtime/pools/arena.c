#include "runtime/pools/arena.h"

#include "runtime/core/errors.h"
#include "runtime/core/peers.h"
#include "runtime/pools/backend.h"
#include "runtime/track/untracked.h"

#include <stdlib.h>

/* Far from the driver's, which count up from 0. */
#define FIRST_BUFFER_ID (UINT64_C(1) << 62)
#define BUFFER_IDS_A_DEVICE (UINT64_C(1) << 55)

#define MOST_SPARE_RECORDS 1024
#define FALLBACK "; it gets VRAMPOOL_POOL=cache"

struct vp_arena *vp_arena_new(struct vp_device *device)
{
    if (vp_settings.pool != VP_POOL_VMM)
        return NULL;
    if (!device->facts.vmm) {
        VP_WARN_ONCE("device %d has no virtual memory management" FALLBACK, device->facts.ordinal);
        return NULL;
    }
    struct vp_arena *arena = calloc(1, sizeof *arena);
    if (!arena) {
        vp_warn_no_memory();
        return NULL;
    }
    arena->device = device;
    arena->next_buffer_id = FIRST_BUFFER_ID + (uint64_t)device->facts.ordinal * BUFFER_IDS_A_DEVICE;
    arena->span = vp_vmm_span(device->facts.total_bytes);
    arena->pool.backend = vp_arena_backend(arena);
    arena->pool.most_idle = vp_settings.decay_ns ? vp_settings.cache_bytes : 0;
    arena->pool.decay = vp_settings.decay_ns;
    return arena;
}

struct vp_allocation *vp_arena_take_record(struct vp_arena *arena)
{
    struct vp_allocation *record = arena->spare_records;
    if (VP_LIKELY(record)) {
        arena->spare_records = record->next;
        arena->spare_record_count--;
    } else if ((record = calloc(1, sizeof *record))) {
        record->block.is_suballocated = true;
    }
    return record;
}

void vp_arena_give_record(struct vp_arena *arena, struct vp_allocation *record)
{
    if (arena->spare_record_count == MOST_SPARE_RECORDS) {
        free(record);
        return;
    }
    LL_PREPEND(arena->spare_records, record);
    arena->spare_record_count++;
}

bool vp_arenas_hold(CUdeviceptr address)
{
    VP_EACH_DEVICE (device, vp_settings.pool == VP_POOL_VMM ? VP_ALL_DEVICES : 0) {
        CUdeviceptr base = device->arena ? device->arena->base : 0;
        if (base && address - base < device->arena->span)
            return true;
    }
    return false;
}

struct vp_turn vp_arena_take_turn(struct vp_arena *arena)
{
    struct vp_device *device = arena->device;
    struct vp_turn turn = {0};
    while (atomic_exchange(&arena->turn, true))
        vp_pause();
    vp_memory_call_begin(device);
    /* The calls need no context, but a capture must not mind them. */
    struct vp_context *context = arena->context;
    if (context && vp_context_get(context)) {
        if (vp_guard_enter(context, &turn.guard))
            turn.visited = context;
        else
            vp_context_put(context);
    }
    vp_lock(&device->lock);
    return turn;
}

void vp_arena_end_turn(struct vp_arena *arena, struct vp_turn *turn)
{
    arena->site = NULL;
    vp_unlock(&arena->device->lock);
    if (turn->visited) {
        vp_guard_leave(&turn->guard);
        vp_context_put(turn->visited);
    }
    vp_memory_call_end(arena->device);
    arena->turn = false;
}

/* Memory from cuMemAlloc can do both, where the card can. */
static CUmemAllocationProp properties_for(int ordinal)
{
    CUmemAllocationProp properties = {.type = CU_MEM_ALLOCATION_TYPE_PINNED,
                                      .location = {CU_MEM_LOCATION_TYPE_DEVICE, ordinal}};
    properties.allocFlags.gpuDirectRDMACapable =
        vp_device_attribute(ordinal, CU_DEVICE_ATTRIBUTE_GPU_DIRECT_RDMA_WITH_CUDA_VMM_SUPPORTED) !=
        0;
    if (vp_device_attribute(ordinal, CU_DEVICE_ATTRIBUTE_MEM_DECOMPRESS_ALGORITHM_MASK))
        properties.allocFlags.usage = CU_MEM_CREATE_USAGE_HW_DECOMPRESS;
    return properties;
}

/* Returns what went wrong, or NULL. */
static const char *reserve(struct vp_arena *arena, CUdeviceptr *base)
{
    size_t granule = 0;
    arena->properties = properties_for(arena->device->facts.ordinal);
    if (vp_driver.cuMemGetAllocationGranularity(&granule, &arena->properties,
                                                CU_MEM_ALLOC_GRANULARITY_MINIMUM) ||
        !granule || VP_PAGE % granule)
        return "cannot map pages of 2 MiB";
    if (vp_driver.cuMemAddressReserve(base, arena->span, VP_PAGE, 0, 0))
        return "refused to reserve addresses";
    return NULL;
}

bool vp_arena_start(struct vp_arena *arena)
{
    struct vp_device *device = arena->device;
    if (arena->base || arena->is_unusable)
        return !arena->is_unusable;
    CUdeviceptr base = 0;
    if (!vp_vmm_start(&arena->pool, device->facts.total_bytes)) {
        vp_warn_no_memory();
    } else {
        vp_unlock(&device->lock);
        const char *trouble = reserve(arena, &base);
        if (trouble)
            VP_WARN_ONCE("device %d %s" FALLBACK, device->facts.ordinal, trouble);
        base = trouble ? 0 : base;
        vp_lock(&device->lock);
    }
    arena->base = base;
    arena->is_unusable = !base;
    vp_reuse_reconsider(device);
    return base;
}

static bool keeps_nothing(const struct vp_arena *arena)
{
    return arena->pool.has_exported_pages || vp_reuse_obstacle(arena->device);
}

bool vp_arena_has_surplus(const struct vp_arena *arena, bool by_age)
{
    return vp_arena_spare_bytes(arena) &&
           (keeps_nothing(arena) || (by_age && arena->pool.may_have_stale_pages) ||
            vp_vmm_has_surplus(&arena->pool, arena->device->room_bytes));
}

void vp_arena_advance(struct vp_arena *arena, int64_t now)
{
    if (!arena || !arena->base)
        return;
    vp_lock(&arena->device->lock);
    vp_vmm_advance(&arena->pool, now);
    vp_unlock(&arena->device->lock);
}

static void note_trim(bool done)
{
    if (!done)
        vp_reuse_disable("the driver refused to unmap free pages");
}

void vp_arena_trim_surplus(struct vp_arena *arena, bool by_age)
{
    if (!arena)
        return;
    vp_lock(&arena->device->lock);
    bool is_due = vp_arena_has_surplus(arena, by_age);
    vp_unlock(&arena->device->lock);
    if (!is_due)
        return;
    struct vp_turn turn = vp_arena_take_turn(arena);
    bool all = keeps_nothing(arena);
    note_trim(all ? vp_vmm_trim_to(&arena->pool, 0)
                  : (!by_age || vp_vmm_trim_stale(&arena->pool)) &&
                        vp_vmm_trim_surplus(&arena->pool, arena->device->room_bytes));
    arena->pool.has_exported_pages &= !all;
    vp_arena_end_turn(arena, &turn);
}

void vp_arena_trim_to(struct vp_arena *arena, uint64_t kept_bytes)
{
    if (!arena)
        return;
    struct vp_turn turn = vp_arena_take_turn(arena);
    note_trim(vp_vmm_trim_to(&arena->pool, kept_bytes));
    vp_arena_end_turn(arena, &turn);
}

CUresult vp_arena_mirror_peers(struct vp_arena *arena)
{
    if (!arena)
        return CUDA_SUCCESS;
    struct vp_turn turn = vp_arena_take_turn(arena);
    uint64_t allowed = vp_peers_direct(arena->device), changed = allowed ^ arena->granted_peers;
    CUresult result = CUDA_SUCCESS;
    for (struct vp_run run = {0}; changed && !result && vp_vmm_next_mapped(&arena->pool, &run);) {
        vp_unlock(&arena->device->lock);
        result = vp_arena_set_access(arena, run, changed, changed & allowed);
        vp_lock(&arena->device->lock);
    }
    arena->granted_peers = result ? arena->granted_peers & allowed : allowed;
    vp_arena_end_turn(arena, &turn);
    return result;
}

bool vp_arena_close(struct vp_context *context)
{
    struct vp_arena *arena = context->device->arena;
    if (!arena)
        return false;
    struct vp_turn turn = vp_arena_take_turn(arena);
    bool is_owner = arena->context == context;
    arena->is_closed |= is_owner;
    vp_arena_end_turn(arena, &turn);
    return is_owner;
}

void vp_arena_empty_and_open(struct vp_arena *arena)
{
    struct vp_turn turn = vp_arena_take_turn(arena);
    note_trim(vp_exiting || vp_vmm_trim_to(&arena->pool, 0));
    arena->context = NULL;
    arena->is_closed = arena->is_asleep;
    vp_arena_end_turn(arena, &turn);
}
