/* Host memory, for heaptrack to trace. */
#include "peer.h"

#include <cstdlib>

void *peer_alloc(size_t bytes)
{
    void *block = malloc(bytes);
    if (!block)
        abort();
    return block;
}

void peer_free(void *block, size_t)
{
    free(block);
}
