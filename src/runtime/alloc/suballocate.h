/* The program's allocations from the vmm pool. */
#ifndef VP_RUNTIME_ALLOC_SUBALLOCATE_H
#define VP_RUNTIME_ALLOC_SUBALLOCATE_H

#include "runtime/alloc/allocation.h"

/* False if the request is to go to the driver, which then picks the result. */
bool vp_carve(struct vp_context *context, struct vp_site *site, size_t bytes, CUdeviceptr *address);

#endif
