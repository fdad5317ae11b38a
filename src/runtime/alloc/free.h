/* The program's frees of blocks. `real` is where the call would have gone without us. Each function
 * returns false, and does nothing, if the address is in none of our blocks. */
#ifndef VP_RUNTIME_ALLOC_FREE_H
#define VP_RUNTIME_ALLOC_FREE_H

#include "driver/driver.h"

bool vp_free(vp_cuMemFree_v2_fn *real, CUdeviceptr address, CUresult *result);

/* `stream_0` is what stream 0 means in this variant of the call. */
bool vp_free_async(vp_cuMemFreeAsync_fn *real, CUdeviceptr address, CUstream stream,
                   CUstream stream_0, CUresult *result);

#endif
