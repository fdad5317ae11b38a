#include "runtime/pools/backend.h"

#include "ledger/pool_handles.h"
#include "pool/vmm_pool.h"
#include "runtime/alloc/allocation.h"
#include "runtime/alloc/limit.h"
#include "runtime/core/peers.h"

#include <stdlib.h>

#define SYNCHRONIZE_ATTEMPTS 3

/* Under the backend's lock. */
static struct backend {
    struct vp_device *device;
    CUdeviceptr base;
    CUmemAllocationProp properties;
    uint64_t granted_peers;
} backends[VP_MOST_DEVICES];

static struct backend *unlock_device(void *self)
{
    struct backend *backend = self;
    vp_unlock(&backend->device->lock);
    return backend;
}

static bool relock_after(struct backend *backend, CUresult result)
{
    vp_note_result(result);
    vp_lock(&backend->device->lock);
    return result == CUDA_SUCCESS;
}

static void book(struct backend *backend, struct vp_change change)
{
    change.site = vp_growth_site;
    vp_account_apply(&backend->device->account, &change);
}

/* Memory from cuMemAlloc can do both, where the card can. */
static CUmemAllocationProp properties_for(int ordinal)
{
    CUmemAllocationProp properties = {
        .type = CU_MEM_ALLOCATION_TYPE_PINNED,
        .location = {.type = CU_MEM_LOCATION_TYPE_DEVICE, .id = ordinal}};
    properties.allocFlags.gpuDirectRDMACapable =
        vp_device_attribute(ordinal, CU_DEVICE_ATTRIBUTE_GPU_DIRECT_RDMA_WITH_CUDA_VMM_SUPPORTED) !=
        0;
    if (vp_device_attribute(ordinal, CU_DEVICE_ATTRIBUTE_MEM_DECOMPRESS_ALGORITHM_MASK))
        properties.allocFlags.usage = CU_MEM_CREATE_USAGE_HW_DECOMPRESS;
    return properties;
}

static bool reserve(void *self, uint64_t bytes, uint64_t *base)
{
    struct backend *backend = self;
    size_t granule = 0;
    backend->properties = properties_for(backend->device->facts.ordinal);
    if (vp_driver.cuMemGetAllocationGranularity(&granule, &backend->properties,
                                                CU_MEM_ALLOC_GRANULARITY_MINIMUM) ||
        !granule || VP_PAGE % granule ||
        vp_driver.cuMemAddressReserve(&backend->base, bytes, VP_PAGE, 0, 0))
        return false;
    *base = backend->base;
    return true;
}

static uint64_t room(void *self)
{
    struct backend *backend = unlock_device(self);
    size_t free_bytes = SIZE_MAX, total;
    vp_device_ask_memory(backend->device, &free_bytes, &total);
    vp_lock(&backend->device->lock);
    return vp_min(free_bytes, vp_limit_room(backend->device));
}

static enum vp_pool_status create(void *self, uint64_t bytes, uint64_t *handle)
{
    struct backend *backend = self;
    if (!vp_limit_claim_locked(backend->device, bytes))
        return VP_POOL_NO_MEMORY;
    CUmemGenericAllocationHandle made = 0;
    CUresult result = vp_driver.cuMemCreate(&made, bytes, &unlock_device(backend)->properties, 0);
    relock_after(backend, result);
    vp_limit_end_claim_locked();
    if (result != CUDA_SUCCESS)
        return result == CUDA_ERROR_OUT_OF_MEMORY ? VP_POOL_NO_MEMORY : VP_POOL_FAILED;
    *handle = made;
    book(backend, vp_pool_created(made, bytes));
    return VP_POOL_OK;
}

static bool map(void *self, uint64_t offset, uint64_t bytes, uint64_t handle)
{
    struct backend *backend = unlock_device(self);
    CUdeviceptr address = backend->base + offset;
    bool is_done = relock_after(backend, vp_driver.cuMemMap(address, bytes, 0, handle, 0));
    if (is_done)
        book(backend, vp_pool_mapped(address, bytes));
    return is_done;
}

/* The devices in `allowed` get access, and the others in `named` lose it. */
static CUresult set_access(struct backend *backend, struct vp_run run, uint64_t named,
                           uint64_t allowed)
{
    CUmemAccessDesc rights[VP_MOST_DEVICES];
    size_t count = 0;
    VP_EACH_DEVICE (device, named | allowed) {
        rights[count++] =
            (CUmemAccessDesc){{.type = CU_MEM_LOCATION_TYPE_DEVICE, .id = device->facts.ordinal},
                              allowed & device->bit ? CU_MEM_ACCESS_FLAGS_PROT_READWRITE
                                                    : CU_MEM_ACCESS_FLAGS_PROT_NONE};
    }
    unlock_device(backend);
    CUresult result = vp_driver.cuMemSetAccess(backend->base + run.offset, run.size, rights, count);
    relock_after(backend, result);
    return result;
}

static bool grant(void *self, uint64_t offset, uint64_t bytes)
{
    struct backend *backend = self;
    uint64_t allowed = backend->device->bit | backend->granted_peers;
    return set_access(backend, (struct vp_run){offset, bytes}, 0, allowed) == CUDA_SUCCESS;
}

static bool unmap(void *self, uint64_t offset, uint64_t bytes)
{
    struct backend *backend = unlock_device(self);
    bool is_done = relock_after(backend, vp_driver.cuMemUnmap(backend->base + offset, bytes));
    if (is_done)
        book(backend, vp_pool_unmapped(backend->base + offset, bytes));
    return is_done;
}

static void release(void *self, uint64_t handle, uint64_t bytes)
{
    struct backend *backend = self;
    book(backend, vp_pool_released(handle, bytes));
    vp_release_begin(backend->device, bytes);
    unlock_device(backend);
    bool is_done = relock_after(backend, vp_driver.cuMemRelease(handle));
    vp_release_end(backend->device, bytes, is_done);
    if (!is_done)
        book(backend,
             (struct vp_change){VP_CAUSE_UNDO, .after = {.owned = bytes, .stranded = bytes}});
}

static uint64_t bytes_in(const struct vp_pool_block *list)
{
    uint64_t bytes = 0;
    for (; list; list = list->next)
        bytes += vp_footprint(list->block.range.size);
    return bytes;
}

/* Returns the blocks that the driver refused. It takes the others only when their stream is
 * synchronized, which waits for none of the program's work, as cuMemFree would. */
static struct vp_pool_block *free_in_stream(struct vp_pool_block *list, CUstream stream)
{
    struct vp_pool_block *refused = NULL, *block, *next;
    LL_FOREACH_SAFE (list, block, next) {
        if (vp_note_result(vp_next.cuMemFreeAsync(block->block.range.base, stream)))
            LL_PREPEND(refused, block);
        else
            free(block);
    }
    for (int left = SYNCHRONIZE_ATTEMPTS; left--;) {
        if (vp_note_result(vp_driver.cuStreamSynchronize(stream)) == CUDA_SUCCESS)
            break;
    }
    return refused;
}

static bool free_blocks(void *self, struct vp_pool_block *list)
{
    struct vp_device *device = ((struct backend *)self)->device;
    const struct vp_context *context = vp_allocation_of(&list->block)->context;
    uint64_t bytes = bytes_in(list);
    vp_release_begin(device, bytes);
    vp_unlock(&device->lock);
    struct vp_pool_block *refused = free_in_stream(list, context->streams[VP_STREAM_FREE_RUNNING]);
    vp_lock(&device->lock);
    uint64_t refused_bytes = bytes_in(refused);
    vp_release_end(device, bytes - refused_bytes, true);
    vp_release_end(device, refused_bytes, false);
    for (struct vp_pool_block *next; refused; refused = next) {
        next = refused->next;
        vp_allocation_restore(vp_allocation_of(&refused->block), VP_BLOCK_STRANDED);
    }
    return !refused_bytes;
}

struct vp_pool_backend vp_driver_backend(struct vp_device *device)
{
    struct backend *self = &backends[device->facts.ordinal];
    self->device = device;
    self->granted_peers = vp_peers_direct(device);
    return (struct vp_pool_backend){room,    create,  map,         grant, unmap,
                                    release, reserve, free_blocks, self};
}

CUresult vp_backend_mirror_peers(struct vp_device *device)
{
    struct backend *backend = &backends[device->facts.ordinal];
    const struct vp_vmm *pages = vp_vmm_of(vp_pool_of(device));
    if (!pages)
        return CUDA_SUCCESS;
    struct vp_pool_scope scope;
    vp_pool_lock(device, &scope);
    uint64_t allowed = vp_peers_direct(device), changed = allowed ^ backend->granted_peers;
    CUresult result = CUDA_SUCCESS;
    for (struct vp_run run = {0}; changed && !result && vp_vmm_next_mapped(pages, &run);)
        result = set_access(backend, run, changed, changed & allowed);
    backend->granted_peers = result ? backend->granted_peers & allowed : allowed;
    vp_pool_unlock(device, &scope);
    return result;
}

void vp_backend_end_context(struct vp_context *context)
{
    uint64_t devices = context->device->bit | vp_peers_all(context->device);
    VP_EACH_DEVICE (device, vp_exiting ? 0 : devices)
        vp_backend_mirror_peers(device);
}
