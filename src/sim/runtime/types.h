/* The runtime's structures, as CUDA SIM_CUDA_MAJOR lays them out. They are declared here because
 * one build serves two majors, and NVIDIA's header needs its compiler's. Handles, flags and error
 * codes are the driver's own. tests/frameworks checks all this against NVIDIA's headers. */
#ifndef VP_SIM_RUNTIME_TYPES_H
#define VP_SIM_RUNTIME_TYPES_H

#include <stddef.h>

struct rt_dim3 {
    unsigned x, y, z;
};

#define INT(field, attribute) int field;
#define SIZE(field, attribute) size_t field;
#define TRIPLE(field, attribute) int field[3];
#if SIM_CUDA_MAJOR == 12
#define OLD INT
#define TEXTURE_LIMITS int texture_limits[40];
#else
#define OLD(field, attribute)
#define TEXTURE_LIMITS int texture_limits[39];
#endif

struct rt_device_properties {
    char name[256];
    char uuid[16];
    char luid[12];
    size_t totalGlobalMem;
#include "sim/runtime/properties.def"
    int reserved[64];
};

#undef INT
#undef SIZE
#undef TRIPLE
#undef OLD
#undef TEXTURE_LIMITS

struct rt_function_attributes {
    size_t sharedSizeBytes, constSizeBytes, localSizeBytes;
    int maxThreadsPerBlock, numRegs, ptxVersion, binaryVersion, cacheModeCA;
    int maxDynamicSharedSizeBytes, preferredShmemCarveout;
    int reserved[22];
};

struct rt_pointer_attributes {
    int type, device;
    void *devicePointer, *hostPointer;
#if SIM_CUDA_MAJOR > 12
    long reserved[8];
#endif
};

struct rt_launch_config {
    struct rt_dim3 gridDim, blockDim;
    size_t dynamicSmemBytes;
    void *stream;
    void *attrs;
    unsigned numAttrs;
};

#endif
