#include "closed_cache.h"

CUresult closed_cache_grow(size_t bytes, size_t fewer_bytes)
{
    CUdeviceptr block;
    CUresult result = cuMemAlloc(&block, bytes);
    return result == CUDA_SUCCESS ? result : cuMemAlloc(&block, fewer_bytes);
}
