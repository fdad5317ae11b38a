/* Whose memory a CUmemLocation names. A type that is newer than this library is nobody's that we
 * know: it is counted neither for a device nor for the host. */
#ifndef VP_DRIVER_LOCATION_H
#define VP_DRIVER_LOCATION_H

#include "driver/api.h"

#include <stdbool.h>

/* Since CUDA 13.4. In place of the id it has a byte for the device, and one for the domain. */
#define VP_LOCATION_TYPE_LOCALITY_DOMAIN 6

/* The ordinal of the device, or -1. */
static inline int vp_location_device(CUmemLocation location)
{
    if ((int)location.type == VP_LOCATION_TYPE_LOCALITY_DOMAIN)
        return *(const unsigned char *)&location.id;
    return location.type == CU_MEM_LOCATION_TYPE_DEVICE ? location.id : -1;
}

static inline bool vp_location_is_host(CUmemLocation location)
{
    return location.type == CU_MEM_LOCATION_TYPE_HOST ||
           location.type == CU_MEM_LOCATION_TYPE_HOST_NUMA ||
           location.type == CU_MEM_LOCATION_TYPE_HOST_NUMA_CURRENT;
}

static inline CUmemLocation vp_location_of(CUdevice ordinal)
{
    return (CUmemLocation){.type = CU_MEM_LOCATION_TYPE_DEVICE, .id = ordinal};
}

#endif
