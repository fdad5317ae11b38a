/* Repeats a call that failed for memory, after idle memory has been reclaimed:
 *
 *     struct vp_retry retry = vp_retry_call(devices);
 *     do
 *         result = call();
 *     while (vp_retry_again(&retry, result));
 */
#ifndef VP_RUNTIME_ALLOC_RETRY_H
#define VP_RUNTIME_ALLOC_RETRY_H

#include "runtime/alloc/reclaim.h"

struct vp_retry {
    uint64_t devices; /* that may need the memory; VP_ALL_DEVICES stands for the current one */
    uint64_t bytes;   /* 0 if they are not known */
    uint64_t release_count;
    int attempts_left;
    bool has_retried;
};

/* For a call that is not known to be safe to repeat more than once. */
static inline struct vp_retry vp_retry_call(uint64_t devices)
{
    return (struct vp_retry){devices, 0, vp_release_count, .attempts_left = 1};
}

/* Other threads can fill the pool again between two attempts. */
static inline struct vp_retry vp_retry_allocation(uint64_t devices, uint64_t bytes)
{
    return (struct vp_retry){devices, bytes, vp_release_count, .attempts_left = 8};
}

VP_RARE bool vp_retry_after_reclaim(struct vp_retry *retry);

static inline bool vp_retry_again(struct vp_retry *retry, CUresult result)
{
    return !VP_LIKELY(result != CUDA_ERROR_OUT_OF_MEMORY) && vp_retry_after_reclaim(retry);
}

#endif
