/* Repeats a call that failed for memory, after idle blocks have gone back:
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
    uint64_t bytes;
    uint64_t given_back;
    int attempts_left;
    bool despite_capture;
};

/* For a call that is not known to be safe to repeat more than once, or in a capture. */
static inline struct vp_retry vp_retry_call(uint64_t devices)
{
    return (struct vp_retry){devices, 0, vp_release_count, 1, false};
}

/* Other threads can fill the pool again between two attempts. */
static inline struct vp_retry vp_retry_allocation(uint64_t devices, uint64_t bytes)
{
    return (struct vp_retry){devices, bytes, vp_release_count, 8, true};
}

bool vp_retry_again(struct vp_retry *retry, CUresult result);

#endif
