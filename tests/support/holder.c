/* A library that allocates for its caller. */
#include <cuda.h>

CUdeviceptr holder_take(size_t bytes);

static inline __attribute__((always_inline)) CUdeviceptr inlined_take(size_t bytes)
{
    CUdeviceptr block = 0;
    cuMemAlloc(&block, bytes);
    return block;
}

CUdeviceptr holder_take(size_t bytes)
{
    return inlined_take(bytes);
}
