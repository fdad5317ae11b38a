/* A cache that vrampool knows by name, and cannot see into. */
#ifndef VP_TESTS_CLOSED_CACHE_H
#define VP_TESTS_CLOSED_CACHE_H

#include <cuda.h>

/* Asks for the first size and, if that is refused, for the second. */
CUresult closed_cache_grow(size_t bytes, size_t fewer_bytes);

#endif
