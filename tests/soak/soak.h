#ifndef VP_TESTS_SOAK_H
#define VP_TESTS_SOAK_H

#include "support/program.h"

#include <stdatomic.h>
#include <stdbool.h>

#define REQUIRE(condition) VP_CHECK((condition) ? CUDA_SUCCESS : CUDA_ERROR_ASSERT)
#define SLOTS 32

struct worker;

struct slot {
    void (*give_up)(struct worker *worker, struct slot *slot); /* NULL while it is empty */
    CUdeviceptr address;
    size_t bytes;
};

/* For one thread at a time. */
struct worker {
    unsigned seed;
    int device;
    uint64_t operations, captures;
    CUstream stream;
    CUfunction fill, spin;
    CUdeviceptr scratch, keepsake;
    uint32_t keepsake_word, *pinned;
    struct slot slots[SLOTS];
};

/* Makes the device's primary context current, and what the worker needs in it. */
void worker_start(struct worker *worker);

/* The library keeps as many events as it ever needed between two samples, up to a bound. Reaching
 * that at once keeps a later change of pace from looking like a leak. */
void worker_exhaust_timers(struct worker *worker);

/* Does something at random, and counts its allocations, frees, launches and copies. */
void worker_step(struct worker *worker);

/* Frees what a reset of the context would not, and forgets the rest. */
void worker_abandon(struct worker *worker);

#endif
