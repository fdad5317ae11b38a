/* What cuda.h has gained since 13.0, the oldest that we build with. */
#ifndef VP_SIM_DRIVER_NEWER_H
#define VP_SIM_DRIVER_NEWER_H

#include <cuda.h>

#define SIM_LOCALITY_DOMAINS_SINCE 13040
#define SIM_LOCATION_TYPE_LOCALITY_DOMAIN ((CUmemLocationType)6)
#define SIM_ATTRIBUTE_LOCALITY_DOMAIN_COUNT 149
#define SIM_ATTRIBUTE_LOCALITY_DOMAIN_MULTIPROCESSORS 157
#define SIM_POINTER_ATTRIBUTE_LOCALITY_DOMAIN 22

/* The union's other member, in place of a CUmemLocation's id. */
struct sim_localized {
    unsigned char device, domain;
};

#define SIM_ENDPOINT_UNICAST 1
#define SIM_ENDPOINT_MULTICAST 2

typedef struct CUlogicalEndpointProp_struct CUlogicalEndpointProp;

/* Its layout. */
struct sim_endpoint_properties {
    unsigned type;
    CUdevice device;
    unsigned long long size;
    unsigned handle_types, flags;
};

#endif
