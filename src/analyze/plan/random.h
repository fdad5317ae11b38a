#ifndef VP_ANALYZE_PLAN_RANDOM_H
#define VP_ANALYZE_PLAN_RANDOM_H

#include <stdint.h>

/* SplitMix64, so that a seed means the same with any C library. */
static inline uint32_t vp_random_below(uint64_t *state, uint32_t limit)
{
    uint64_t bits = *state += UINT64_C(0x9e3779b97f4a7c15);
    bits = (bits ^ bits >> 30) * UINT64_C(0xbf58476d1ce4e5b9);
    bits = (bits ^ bits >> 27) * UINT64_C(0x94d049bb133111eb);
    return (uint32_t)(((bits ^ bits >> 31) >> 32) * limit >> 32);
}

#endif
