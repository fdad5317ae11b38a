/* Ranked locks. None is held across a driver call or a call to the loader. */
#ifndef VP_BASE_LOCK_H
#define VP_BASE_LOCK_H

#include "base/hot.h"

#include <assert.h>
#include <stdatomic.h>
#include <stdbool.h>

/* A preloaded library is in the static block, where access needs no call and cannot fail. */
#define VP_THREAD_LOCAL _Thread_local __attribute__((tls_model("initial-exec")))

/* Acquire top to bottom, one of each at most. */
enum vp_lock_rank {
    VP_RANK_SETUP,
    VP_RANK_WINDOWS,
    VP_RANK_CAPTURES,
    VP_RANK_HANDLES,
    VP_RANK_UNPOOLED,
    VP_RANK_DRIVER_POOLS,
    VP_RANK_DEVICE,
    VP_RANK_SOLE_CONTEXT,
    VP_RANK_STACKS, /* any one of the tables of frames and stacks */
    VP_RANK_TRACE,
    VP_RANK_TRACE_FILE,
    VP_RANK_LOG,
};

struct vp_lock {
    atomic_int is_taken;
    atomic_bool has_sleepers;
    unsigned bit; /* of its rank */
};

#define VP_LOCK_INIT(rank)                                                                         \
    {                                                                                              \
        false, false, 1U << (rank)                                                                 \
    }

/* One bit a rank. Not 0 at exit means that a signal handler called exit under a lock. */
extern VP_THREAD_LOCAL volatile unsigned vp_locks_held;

VP_RARE void vp_lock_contend(struct vp_lock *lock);
VP_RARE void vp_lock_hand_over(struct vp_lock *lock);

__attribute__((always_inline)) static inline void vp_lock(struct vp_lock *lock)
{
#ifndef __OPTIMIZE__
    assert(vp_locks_held < lock->bit);
#endif
    vp_locks_held += lock->bit;
    if (atomic_exchange(&lock->is_taken, true))
        vp_lock_contend(lock);
}

static inline bool vp_try_lock(struct vp_lock *lock)
{
    vp_locks_held += lock->bit;
    if (!atomic_exchange(&lock->is_taken, true))
        return true;
    vp_locks_held -= lock->bit;
    return false;
}

__attribute__((always_inline)) static inline void vp_unlock(struct vp_lock *lock)
{
    atomic_store_explicit(&lock->is_taken, false, memory_order_release);
    if (atomic_load_explicit(&lock->has_sleepers, memory_order_relaxed))
        vp_lock_hand_over(lock);
    vp_locks_held -= lock->bit;
}

#endif
