#ifndef VP_TESTS_CHURN_H
#define VP_TESTS_CHURN_H

#include <cuda.h>
#include <pthread.h>
#include <stdbool.h>

#define DEVICES 2
#define SHARED_BLOCKS 4
#define MIB ((size_t)1 << 20)
#define COUNT(array) (sizeof(array) / sizeof *(array))
#define MUST(call) must(call, #call)

struct worker {
    CUstream streams[DEVICES];
    unsigned seed;
    int device; /* current */
};

struct slot {
    pthread_mutex_t lock;
    void (*give_up)(struct slot *, struct worker *); /* NULL: empty */
    int device;
    size_t live_bytes;
    CUdeviceptr address;
    void *object;
    CUmemGenericAllocationHandle handle;
};

typedef void take_fn(struct slot *, struct worker *);

/* The first `exact_kinds` are those for which a limit is exact. */
extern take_fn *const kinds[];
extern const size_t exact_kinds, all_kinds;
extern bool frees_cross_kinds;

/* Another process's blocks: block N lies on device N % DEVICES. */
extern CUipcMemHandle shared_blocks[SHARED_BLOCKS];

void must(CUresult result, const char *call);
size_t below(size_t bound, struct worker *worker);

#endif
