#ifndef VP_TESTS_FAULTS_WORKLOAD_H
#define VP_TESTS_FAULTS_WORKLOAD_H

#include "support/program.h"

#define BLOCK_BYTES ((size_t)2 << 20)

/* Ends the program if a block is dirty or shared. Each round makes misses or hits, and frees. */
static inline void work(int rounds)
{
    for (int round = 0; round < rounds; round++) {
        CUdeviceptr blocks[3];
        for (uint32_t index = 0; index < 3; index++) {
            blocks[index] = vp_alloc(BLOCK_BYTES);
            if (vp_word_at(blocks[index]) != 0)
                abort();
            VP_CHECK(cuMemsetD32(blocks[index], index + 1, index ? 1 : BLOCK_BYTES / 4));
        }
        for (uint32_t index = 0; index < 3; index++) {
            if (vp_word_at(blocks[index]) != index + 1)
                abort();
            VP_CHECK(cuMemFree(blocks[index]));
        }
    }
}

#endif
