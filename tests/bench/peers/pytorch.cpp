/* PyTorch's caching allocator, called below the tensors and without Python. */
#include "peer.h"

#include <c10/cuda/CUDACachingAllocator.h>

static c10::cuda::CUDACachingAllocator::CUDAAllocator *allocator;

void *peer_alloc(size_t bytes)
{
    if (!allocator) {
        allocator = c10::cuda::CUDACachingAllocator::get();
        allocator->init(c10::cuda::device_count());
    }
    return allocator->raw_alloc(bytes);
}

void peer_free(void *block, size_t)
{
    allocator->raw_delete(block);
}
