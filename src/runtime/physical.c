#include "runtime/physical.h"

#include "ledger/handles.h"
#include "runtime/retry.h"
#include "runtime/reuse.h"

static void book(void *self, int ordinal, const struct vp_change *change)
{
    (void)self;
    struct vp_device *device = vp_device_find(ordinal);
    vp_lock(&device->lock);
    vp_account_apply(&device->account, change);
    vp_unlock(&device->lock);
}

static struct vp_lock lock = VP_LOCK_INIT(VP_RANK_HANDLES);
static struct vp_handles handles = {.book = book};

static void unlock(bool booked)
{
    vp_unlock(&lock);
    if (!booked)
        vp_warn_no_memory();
}

/* NULL for memory on the host. */
static struct vp_device *device_of(const CUmemAllocationProp *properties)
{
    bool on_device = properties && properties->location.type == CU_MEM_LOCATION_TYPE_DEVICE;
    return on_device ? vp_device_use(properties->location.id) : NULL;
}

static int place_of(const struct vp_device *device)
{
    return device ? device->facts.ordinal : VP_ON_HOST;
}

CUresult vp_physical_create(vp_cuMemCreate_fn *real, CUmemGenericAllocationHandle *handle,
                            size_t bytes, const CUmemAllocationProp *properties,
                            unsigned long long flags)
{
    struct vp_device *device = device_of(properties);
    if (device && bytes <= device->facts.total_bytes)
        vp_give_back_if_idle(device, bytes);
    CUresult result;
    struct vp_retry retry = vp_retry_allocation(device ? device->bit : 0, bytes);
    do
        result = real(handle, bytes, properties, flags);
    while (vp_retry_again(&retry, result));

    if (result == CUDA_SUCCESS) {
        vp_lock(&lock);
        unlock(vp_handles_create(&handles, *handle, place_of(device), bytes));
    } else if (device) {
        vp_note_refusal(device, bytes, result);
    }
    return result;
}

CUresult vp_physical_release(vp_cuMemRelease_fn *real, CUmemGenericAllocationHandle handle)
{
    vp_lock(&lock);
    struct vp_handle *record = vp_handles_begin_release(&handles, handle);
    vp_unlock(&lock);
    CUresult result = real(handle);
    vp_lock(&lock);
    vp_handles_settle_release(&handles, record, result == CUDA_SUCCESS);
    vp_unlock(&lock);
    return result;
}

CUresult vp_physical_unmap(vp_cuMemUnmap_fn *real, CUdeviceptr address, size_t bytes)
{
    vp_lock(&lock);
    struct vp_mapping *mappings = vp_handles_begin_unmap(&handles, address, bytes);
    vp_unlock(&lock);
    CUresult result = real(address, bytes);
    vp_lock(&lock);
    vp_handles_settle_unmap(&handles, mappings, result == CUDA_SUCCESS);
    vp_unlock(&lock);
    return result;
}

/* An import may lie on a device that this process cannot see. It is then charged to the current
 * one, for whose work it will be mapped. A multicast object has no properties, and no bytes. */
static struct vp_device *device_of_import(CUmemGenericAllocationHandle handle)
{
    CUmemAllocationProp properties = {0};
    if (vp_driver.cuMemGetAllocationPropertiesFromHandle(&properties, handle) != CUDA_SUCCESS ||
        properties.location.type != CU_MEM_LOCATION_TYPE_DEVICE)
        return NULL;
    struct vp_device *device = device_of(&properties);
    struct vp_context *current = device ? NULL : vp_context_current();
    return current ? current->device : device;
}

void vp_physical_imported(CUmemGenericAllocationHandle handle)
{
    int place = place_of(device_of_import(handle));
    vp_lock(&lock);
    unlock(vp_handles_import(&handles, handle, place));
}

void vp_physical_mapped(CUmemGenericAllocationHandle handle, CUdeviceptr address, size_t bytes)
{
    vp_lock(&lock);
    unlock(vp_handles_map(&handles, handle, address, bytes));
}

void vp_physical_retained(CUmemGenericAllocationHandle handle, CUdeviceptr address)
{
    vp_lock(&lock);
    unlock(vp_handles_retain(&handles, handle, address));
}
