/* Each unit test file defines its suite; main.c runs it. */
#ifndef VP_TESTS_SUITE_H
#define VP_TESTS_SUITE_H

#include <check.h>
#include <stdint.h>

#define VP_TEST_COUNT(array) ((int)(sizeof(array) / sizeof *(array)))

void vp_test_add(TCase *tests);

/* A seeded generator, so that a failure repeats. */
static inline uint64_t vp_test_random(uint64_t *seed, uint64_t below)
{
    uint64_t x = *seed += UINT64_C(0x9e3779b97f4a7c15);
    x = (x ^ x >> 30) * UINT64_C(0xbf58476d1ce4e5b9);
    x = (x ^ x >> 27) * UINT64_C(0x94d049bb133111eb);
    return (x ^ x >> 31) % below;
}

#endif
