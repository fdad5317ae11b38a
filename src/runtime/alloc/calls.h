/* The program's allocations and frees. `real` is where the call would have gone without us. */
#ifndef VP_RUNTIME_ALLOC_CALLS_H
#define VP_RUNTIME_ALLOC_CALLS_H

#include "driver/driver.h"

CUresult vp_allocate(vp_cuMemAlloc_v2_fn *real, CUdeviceptr *address, size_t bytes);

/* Counted, and never pooled: only the driver knows the pitch. */
CUresult vp_allocate_pitched(vp_cuMemAllocPitch_v2_fn *real, CUdeviceptr *address, size_t *pitch,
                             size_t width, size_t height, unsigned element_bytes);

CUresult vp_free(vp_cuMemFree_v2_fn *real, CUdeviceptr address);
CUresult vp_free_async(vp_cuMemFreeAsync_fn *real, CUdeviceptr address, CUstream stream,
                       CUstream stream_0);

#endif
