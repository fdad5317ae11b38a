/* Ranked locks. None is held across a driver call or a call to the loader. */
#ifndef VP_BASE_LOCK_H
#define VP_BASE_LOCK_H

#include <assert.h>
#include <pthread.h>
#include <stdbool.h>

/* A preloaded library is in the static block, where access needs no call and cannot fail. */
#define VP_THREAD_LOCAL _Thread_local __attribute__((tls_model("initial-exec")))

/* Acquire top to bottom, one of each at most. */
enum vp_lock_rank {
    VP_RANK_SETUP,
    VP_RANK_WINDOWS,
    VP_RANK_CAPTURES,
    VP_RANK_HANDLES,
    VP_RANK_HOLDINGS,
    VP_RANK_DRIVER_POOLS,
    VP_RANK_DEVICE,
    VP_RANK_STACKS, /* any one of the tables of frames and stacks */
    VP_RANK_TRACE,
    VP_RANK_TRACE_FILE,
    VP_RANK_LOG,
};

struct vp_lock {
    pthread_mutex_t mutex;
    enum vp_lock_rank rank;
};

#define VP_LOCK_INIT(rank)                                                                         \
    {                                                                                              \
        PTHREAD_MUTEX_INITIALIZER, rank                                                            \
    }

/* One bit a rank. Not 0 at exit means that a signal handler called exit under a lock. */
extern VP_THREAD_LOCAL volatile unsigned vp_locks_held;

static inline void vp_lock(struct vp_lock *lock)
{
#ifndef __OPTIMIZE__
    assert(vp_locks_held >> lock->rank == 0);
#endif
    vp_locks_held |= 1U << lock->rank;
    pthread_mutex_lock(&lock->mutex);
}

static inline void vp_unlock(struct vp_lock *lock)
{
    pthread_mutex_unlock(&lock->mutex);
    vp_locks_held &= ~(1U << lock->rank);
}

#endif
