/* What `pairs --peer` loads. A plug-in ends the process when it cannot allocate. */
#ifndef VP_TESTS_BENCH_PEERS_PEER_H
#define VP_TESTS_BENCH_PEERS_PEER_H

#include <stddef.h>

extern "C" {
void *peer_alloc(size_t bytes);
void peer_free(void *block, size_t bytes);
}

#endif
