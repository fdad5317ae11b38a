/* The program's allocations of blocks. `real` is where the call would have gone without us. */
#ifndef VP_RUNTIME_ALLOC_ALLOCATE_H
#define VP_RUNTIME_ALLOC_ALLOCATE_H

#include "driver/driver.h"

CUresult vp_allocate(vp_cuMemAlloc_v2_fn *real, CUdeviceptr *address, size_t bytes);

/* Counted, and never pooled: only the driver knows the pitch. */
CUresult vp_allocate_pitched(vp_cuMemAllocPitch_v2_fn *real, CUdeviceptr *address, size_t *pitch,
                             size_t width, size_t height, unsigned element_bytes);

#endif
