/* A hash of 64 bits that stands for a whole stack. Two stacks are taken to be the same if theirs
 * are, so every bit of each word must count. This is the step of wyhash. */
#ifndef VP_STACK_FINGERPRINT_H
#define VP_STACK_FINGERPRINT_H

#include <stdint.h>

#define VP_EMPTY_FINGERPRINT UINT64_C(0xa0761d6478bd642f)

static inline uint64_t vp_fingerprint_add(uint64_t fingerprint, uint64_t first, uint64_t second)
{
    __uint128_t product =
        (__uint128_t)(first ^ UINT64_C(0xe7037ed1a0b428db)) * (second ^ fingerprint);
    return (uint64_t)product ^ (uint64_t)(product >> 64);
}

#endif
