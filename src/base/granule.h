/* How cuMemAlloc rounds. */
#ifndef VP_BASE_GRANULE_H
#define VP_BASE_GRANULE_H

#include "base/quantity.h"

#define VP_SMALL_GRANULE UINT64_C(512)
#define VP_LARGEST_SMALL VP_MIB
#define VP_LARGE_GRANULE (2 * VP_MIB)

/* The device memory that a request takes. Wraps to 0 for sizes that no device has. */
static inline uint64_t vp_footprint(uint64_t bytes)
{
    uint64_t granule = bytes > VP_LARGEST_SMALL ? VP_LARGE_GRANULE : VP_SMALL_GRANULE;
    return (bytes + granule - 1) & ~(granule - 1);
}

#endif
