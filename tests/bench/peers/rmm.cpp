/* RMM's pool, with half the card taken at the start. */
#include "peer.h"

#include <rmm/mr/cuda_memory_resource.hpp>
#include <rmm/mr/pool_memory_resource.hpp>

/* librmm.so would answer these two through a static runtime, which the simulator cannot serve.
 * Neither is on the warm path. */
rmm::cuda_device_id rmm::get_current_cuda_device()
{
    int device = 0;
    RMM_CUDA_TRY(cudaGetDevice(&device));
    return cuda_device_id{device};
}

std::pair<size_t, size_t> rmm::available_device_memory()
{
    size_t free = 0, total = 0;
    RMM_CUDA_TRY(cudaMemGetInfo(&free, &total));
    return {free, total};
}

using pool_type = rmm::mr::pool_memory_resource<rmm::mr::cuda_memory_resource>;
static pool_type *pool;

void *peer_alloc(size_t bytes)
{
    if (!pool)
        pool = new pool_type(new rmm::mr::cuda_memory_resource,
                             rmm::available_device_memory().second / 2);
    return pool->allocate(cuda::stream_ref{cudaStreamLegacy}, bytes);
}

void peer_free(void *block, size_t bytes)
{
    pool->deallocate(cuda::stream_ref{cudaStreamLegacy}, block, bytes);
}
