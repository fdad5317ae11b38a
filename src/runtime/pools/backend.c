#include "runtime/pools/backend.h"

#include "ledger/pool_handles.h"
#include "runtime/alloc/limit.h"
#include "runtime/alloc/reclaim.h"
#include "runtime/core/errors.h"

static struct vp_arena *unlock(void *self)
{
    struct vp_arena *arena = self;
    vp_unlock(&arena->device->lock);
    return arena;
}

static bool lock_after(struct vp_arena *arena, CUresult result)
{
    vp_note_result(result);
    vp_lock(&arena->device->lock);
    return result == CUDA_SUCCESS;
}

static void book(struct vp_arena *arena, struct vp_change change)
{
    change.site = arena->site;
    vp_account_apply(&arena->device->account, &change);
}

static uint64_t room(void *self)
{
    struct vp_arena *arena = unlock(self);
    size_t free_bytes = SIZE_MAX, total;
    vp_device_ask_memory(arena->device, &free_bytes, &total);
    vp_lock(&arena->device->lock);
    return vp_min(free_bytes, vp_limit_room(arena->device));
}

static enum vp_vmm_status create(void *self, uint64_t bytes, uint64_t *handle)
{
    struct vp_arena *arena = self;
    struct vp_device *device = arena->device;
    if (bytes > vp_limit_room(device))
        return VP_VMM_NO_MEMORY;
    device->claimed_bytes += bytes;
    CUmemGenericAllocationHandle made = 0;
    CUresult result = vp_driver.cuMemCreate(&made, bytes, &unlock(arena)->properties, 0);
    lock_after(arena, result);
    device->claimed_bytes -= bytes;
    if (result != CUDA_SUCCESS)
        return result == CUDA_ERROR_OUT_OF_MEMORY ? VP_VMM_NO_MEMORY : VP_VMM_FAILED;
    *handle = made;
    book(arena, vp_pool_created(made, bytes));
    return VP_VMM_OK;
}

static bool map(void *self, uint64_t offset, uint64_t bytes, uint64_t handle)
{
    struct vp_arena *arena = unlock(self);
    bool done = lock_after(arena, vp_driver.cuMemMap(arena->base + offset, bytes, 0, handle, 0));
    if (done)
        book(arena, vp_pool_mapped(arena->base + offset, bytes));
    return done;
}

CUresult vp_arena_set_access(const struct vp_arena *arena, struct vp_run run, uint64_t named,
                             uint64_t allowed)
{
    CUmemAccessDesc rights[VP_MOST_DEVICES];
    size_t count = 0;
    VP_EACH_DEVICE (device, named | allowed) {
        rights[count++] =
            (CUmemAccessDesc){{CU_MEM_LOCATION_TYPE_DEVICE, device->facts.ordinal},
                              allowed & device->bit ? CU_MEM_ACCESS_FLAGS_PROT_READWRITE
                                                    : CU_MEM_ACCESS_FLAGS_PROT_NONE};
    }
    return vp_driver.cuMemSetAccess(arena->base + run.offset, run.size, rights, count);
}

static bool grant(void *self, uint64_t offset, uint64_t bytes)
{
    struct vp_arena *arena = unlock(self);
    uint64_t allowed = arena->device->bit | arena->granted_peers;
    return lock_after(arena,
                      vp_arena_set_access(arena, (struct vp_run){offset, bytes}, 0, allowed));
}

static bool unmap(void *self, uint64_t offset, uint64_t bytes)
{
    struct vp_arena *arena = unlock(self);
    bool done = lock_after(arena, vp_driver.cuMemUnmap(arena->base + offset, bytes));
    if (done)
        book(arena, vp_pool_unmapped(arena->base + offset, bytes));
    return done;
}

static void release(void *self, uint64_t handle, uint64_t bytes)
{
    struct vp_arena *arena = self;
    struct vp_device *device = arena->device;
    book(arena, vp_pool_released(handle, bytes));
    device->returning_bytes += bytes;
    unlock(arena);
    bool done = lock_after(arena, vp_driver.cuMemRelease(handle));
    device->returning_bytes -= bytes;
    vp_release_count += done;
    if (!done)
        book(arena, (struct vp_change){VP_CAUSE_UNDO, .after = {.owned = bytes, .slack = bytes}});
}

struct vp_vmm_backend vp_arena_backend(struct vp_arena *arena)
{
    return (struct vp_vmm_backend){room, create, map, grant, unmap, release, arena};
}
