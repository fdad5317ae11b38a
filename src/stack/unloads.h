/* Says when an address may have come to hold other code, without asking the loader.
 *
 * An epoch is a time in which no dlclose runs. What is learned about code is stamped with the epoch
 * that was read before it was looked at, and is trusted only in that epoch. The code is on the
 * learner's own stack, so a dlclose that unloads it begins later, and ends the epoch before the
 * address is free. While any dlclose runs there is no epoch, and nothing is stamped or trusted. */
#ifndef VP_STACK_UNLOADS_H
#define VP_STACK_UNLOADS_H

#include <stdatomic.h>
#include <stdint.h>

#define VP_NO_EPOCH UINT64_MAX
#define VP_UNLOAD_FINISHED ((uint64_t)1 << 24)

/* The low bits count the calls under way, and the rest those that have returned, plus one. */
extern _Atomic uint64_t vp_unloads;

static inline void vp_unload_begin(void)
{
    vp_unloads++;
}

static inline void vp_unload_end(void)
{
    vp_unloads += VP_UNLOAD_FINISHED - 1;
}

/* Never 0, which so stands for no stamp. */
static inline uint64_t vp_unload_epoch(void)
{
    uint64_t unloads = vp_unloads;
    return unloads % VP_UNLOAD_FINISHED ? VP_NO_EPOCH : unloads;
}

#endif
