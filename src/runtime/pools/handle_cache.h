/* The cache of handles, for VRAMPOOL_RETAIN: it keeps the program's released handles for reuse.
 * Hold no lock. Nothing here waits for the program's work. */
#ifndef VP_RUNTIME_POOLS_HANDLE_CACHE_H
#define VP_RUNTIME_POOLS_HANDLE_CACHE_H

#include "runtime/alloc/reclaim.h"

/* No handle has this value, so the driver picks the error. */
#define VP_DEAD_HANDLE 0

static inline bool vp_retains(void)
{
    return vp_settings.retain_bytes != 0;
}

/* Whether a device handle that is made so may be kept. */
bool vp_handle_cache_admits(size_t bytes, const CUmemAllocationProp *properties,
                            unsigned long long flags);

/* These return true if they have taken the place of the driver's cuMemCreate or cuMemRelease. */
bool vp_handle_cache_reuse(struct vp_device *device, struct vp_site *site, size_t bytes,
                           const CUmemAllocationProp *properties,
                           CUmemGenericAllocationHandle *handle);
bool vp_handle_cache_keep(CUmemGenericAllocationHandle handle);

/* After a call that may have left handles idle: releases those that may not stay. */
void vp_handle_cache_enforce(void);

bool vp_handle_cache_reclaim(struct vp_device *device, const struct vp_demand *demand);

CUmemGenericAllocationHandle vp_handle_cache_expose(CUmemGenericAllocationHandle handle,
                                                    bool shares);
void vp_handle_cache_expose_range(CUdeviceptr address, uint64_t bytes);

/* Before a call of the program's that takes a handle. Returns the value to pass to the driver. */
static inline CUmemGenericAllocationHandle vp_handle_cache_name(CUmemGenericAllocationHandle handle)
{
    return vp_retains() ? vp_handle_cache_expose(handle, false) : handle;
}

/* The same, for a call that lets the memory be used out of our sight. It is then never kept. */
static inline CUmemGenericAllocationHandle
vp_handle_cache_share(CUmemGenericAllocationHandle handle)
{
    return vp_retains() ? vp_handle_cache_expose(handle, true) : handle;
}

static inline void vp_handle_cache_share_range(CUdeviceptr address, uint64_t bytes)
{
    if (vp_retains())
        vp_handle_cache_expose_range(address, bytes);
}

#endif
