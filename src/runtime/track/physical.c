#include "runtime/track/physical.h"

#include "driver/location.h"
#include "runtime/alloc/request.h"
#include "runtime/core/call_site.h"
#include "runtime/core/context.h"
#include "runtime/pools/handle_cache.h"
#include "runtime/pools/handle_table.h"

static void unlock_after(bool booked)
{
    vp_unlock(&vp_physical_lock);
    if (!booked)
        vp_warn_no_memory();
}

/* NULL for memory that is no device's. */
static struct vp_device *device_of(const CUmemAllocationProp *properties)
{
    int ordinal = properties ? vp_location_device(properties->location) : -1;
    return ordinal >= 0 ? vp_device_use(ordinal) : NULL;
}

static int place_of(const struct vp_device *device)
{
    return device ? device->facts.ordinal : VP_NO_DEVICE;
}

CUresult vp_physical_create(vp_cuMemCreate_fn *real, CUmemGenericAllocationHandle *handle,
                            size_t bytes, const CUmemAllocationProp *properties,
                            unsigned long long flags)
{
    struct vp_device *device = device_of(properties);
    struct vp_site *caller = vp_call_site_on(device, VP_KIND_HANDLE);
    bool keepable = vp_retains() && device && vp_handle_cache_admits(bytes, properties, flags);
    if (keepable && vp_handle_cache_reuse(device, caller, bytes, properties, handle))
        return CUDA_SUCCESS;

    struct vp_request request = vp_request_begin(device, caller, bytes, bytes, NULL);
    while (vp_request_due(&request))
        request.result = real(handle, bytes, properties, flags);

    if (request.result == CUDA_SUCCESS && device) {
        vp_lock(&vp_physical_lock);
        bool booked =
            vp_handles_create(&vp_physical_handles, *handle, place_of(device), bytes, caller);
        if (booked && keepable)
            vp_handles_allow_keeping(&vp_physical_handles, *handle, properties);
        unlock_after(booked);
    } else if (request.result == CUDA_SUCCESS) {
        const struct vp_context *current =
            vp_location_is_host(properties->location) ? vp_context_current() : NULL;
        const struct vp_device *charged = current ? current->device : NULL;
        struct vp_site *site = vp_call_site_on(charged, VP_KIND_PINNED);
        vp_lock(&vp_physical_lock);
        unlock_after(vp_handles_create_on_host(&vp_physical_handles, *handle, place_of(charged),
                                               bytes, site));
    }
    return vp_request_end(&request);
}

/* The lock is dropped for the driver's call, which lies between these two. */
static void begin_free_and_lock(struct vp_free_in_flight *in_flight)
{
    vp_free_in_flight_begin(in_flight);
    vp_lock(&vp_physical_lock);
}

static void unlock_and_end_free(struct vp_free_in_flight *in_flight)
{
    vp_unlock(&vp_physical_lock);
    vp_free_in_flight_end(in_flight);
    if (vp_retains())
        vp_handle_cache_enforce();
}

CUresult vp_physical_release(vp_cuMemRelease_fn *real, CUmemGenericAllocationHandle handle)
{
    if (vp_retains() && vp_handle_cache_keep(handle))
        return CUDA_SUCCESS;
    handle = vp_handle_cache_name(handle);

    struct vp_free_in_flight in_flight;
    begin_free_and_lock(&in_flight);
    struct vp_handle *record = vp_handles_begin_release(&vp_physical_handles, handle);
    vp_unlock(&vp_physical_lock);
    CUresult result = real(handle);
    vp_lock(&vp_physical_lock);
    vp_handles_finish_release(&vp_physical_handles, record, result == CUDA_SUCCESS);
    unlock_and_end_free(&in_flight);
    return result;
}

CUresult vp_physical_unmap(vp_cuMemUnmap_fn *real, CUdeviceptr address, size_t bytes)
{
    struct vp_free_in_flight in_flight;
    begin_free_and_lock(&in_flight);
    struct vp_mapping *mappings = vp_handles_begin_unmap(&vp_physical_handles, address, bytes);
    vp_unlock(&vp_physical_lock);
    CUresult result = real(address, bytes);
    vp_lock(&vp_physical_lock);
    vp_handles_finish_unmap(&vp_physical_handles, mappings, result == CUDA_SUCCESS);
    unlock_and_end_free(&in_flight);
    return result;
}

CUresult vp_physical_unbind(vp_cuMulticastUnbind_fn *real, CUmemGenericAllocationHandle multicast,
                            CUdevice ordinal, size_t offset, size_t bytes)
{
    struct vp_free_in_flight in_flight;
    begin_free_and_lock(&in_flight);
    struct vp_binding *list =
        vp_handles_begin_unbind(&vp_physical_handles, multicast, ordinal, offset, bytes);
    vp_unlock(&vp_physical_lock);
    CUresult result = real(multicast, ordinal, offset, bytes);
    vp_lock(&vp_physical_lock);
    vp_handles_finish_unbind(&vp_physical_handles, list, result == CUDA_SUCCESS);
    unlock_and_end_free(&in_flight);
    return result;
}

/* An import may lie on a device that this process cannot see. It is then charged to the current
 * one, for whose work it will be mapped. A multicast object has no properties, and no bytes. */
static struct vp_device *device_of_import(CUmemGenericAllocationHandle handle)
{
    CUmemAllocationProp properties = {0};
    if (vp_driver.cuMemGetAllocationPropertiesFromHandle(&properties, handle) != CUDA_SUCCESS ||
        !properties.location.type || vp_location_is_host(properties.location))
        return NULL;
    struct vp_device *device = device_of(&properties);
    struct vp_context *current = device ? NULL : vp_context_current();
    return current ? current->device : device;
}

void vp_physical_imported(CUmemGenericAllocationHandle handle)
{
    const struct vp_device *device = device_of_import(handle);
    struct vp_site *site = vp_call_site_on(device, VP_KIND_IMPORT);
    vp_lock(&vp_physical_lock);
    unlock_after(vp_handles_import(&vp_physical_handles, handle, place_of(device), site));
}

void vp_physical_mapped(CUmemGenericAllocationHandle handle, CUdeviceptr address, size_t bytes)
{
    vp_lock(&vp_physical_lock);
    unlock_after(vp_handles_map(&vp_physical_handles, handle, address, bytes));
}

void vp_physical_retained(CUmemGenericAllocationHandle handle, CUdeviceptr address)
{
    vp_lock(&vp_physical_lock);
    unlock_after(vp_handles_retain(&vp_physical_handles, handle, address));
}

void vp_physical_multicast_made(CUmemGenericAllocationHandle multicast)
{
    vp_lock(&vp_physical_lock);
    unlock_after(vp_handles_import(&vp_physical_handles, multicast, VP_NO_DEVICE, NULL));
}

void vp_physical_bound(CUmemGenericAllocationHandle multicast, size_t offset,
                       CUmemGenericAllocationHandle memory, size_t bytes)
{
    vp_lock(&vp_physical_lock);
    unlock_after(vp_handles_bind(&vp_physical_handles, multicast, offset, memory, bytes));
}

void vp_physical_range_bound(CUmemGenericAllocationHandle multicast, size_t offset,
                             CUdeviceptr address, size_t bytes)
{
    vp_lock(&vp_physical_lock);
    unlock_after(vp_handles_bind_range(&vp_physical_handles, multicast, offset, address, bytes));
}
