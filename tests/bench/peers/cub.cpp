/* CUB's CachingDeviceAllocator, with a bin for each power of two from 256 B and no cap. */
#include "peer.h"

#include <cstdlib>
#include <cub/util_allocator.cuh>
#include <cuda_runtime_api.h>

static auto &allocator = *new cub::CachingDeviceAllocator(2U, 8U);

void *peer_alloc(size_t bytes)
{
    void *block = nullptr;
    if (allocator.DeviceAllocate(&block, bytes) != cudaSuccess)
        abort();
    return block;
}

void peer_free(void *block, size_t)
{
    if (allocator.DeviceFree(block) != cudaSuccess)
        abort();
}
