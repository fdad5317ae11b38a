/* Books the program's own physical handles and mappings. The calls go to `real` unchanged,
 * but for what the cache of handles keeps. */
#ifndef VP_RUNTIME_TRACK_PHYSICAL_H
#define VP_RUNTIME_TRACK_PHYSICAL_H

#include "driver/driver.h"

CUresult vp_physical_create(vp_cuMemCreate_fn *real, CUmemGenericAllocationHandle *handle,
                            size_t bytes, const CUmemAllocationProp *properties,
                            unsigned long long flags);
CUresult vp_physical_release(vp_cuMemRelease_fn *real, CUmemGenericAllocationHandle handle);
CUresult vp_physical_unmap(vp_cuMemUnmap_fn *real, CUdeviceptr address, size_t bytes);
CUresult vp_physical_unbind(vp_cuMulticastUnbind_fn *real, CUmemGenericAllocationHandle multicast,
                            CUdevice ordinal, size_t offset, size_t bytes);

/* After the driver's call has succeeded. */
void vp_physical_imported(CUmemGenericAllocationHandle handle);
void vp_physical_mapped(CUmemGenericAllocationHandle handle, CUdeviceptr address, size_t bytes);
void vp_physical_retained(CUmemGenericAllocationHandle handle, CUdeviceptr address);
void vp_physical_multicast_made(CUmemGenericAllocationHandle multicast);
void vp_physical_bound(CUmemGenericAllocationHandle multicast, size_t offset,
                       CUmemGenericAllocationHandle memory, size_t bytes);
void vp_physical_range_bound(CUmemGenericAllocationHandle multicast, size_t offset,
                             CUdeviceptr address, size_t bytes);

#endif
