/* Ranked mutexes, and condition variables on the monotonic clock. docs/internals/architecture.md
 * says what each lock guards. Builds without optimization or with a sanitizer check the order. */
#ifndef VP_BASE_LOCK_H
#define VP_BASE_LOCK_H

#include "base/hot.h"

#include <assert.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>

/* A preloaded library is in the static block, where access needs no call and cannot fail. */
#define VP_THREAD_LOCAL _Thread_local __attribute__((tls_model("initial-exec")))

/* Acquire top to bottom, one of each at most. */
enum vp_lock_rank {
    /* These put whole operations in order, and are held across calls to the driver. */
    VP_RANK_SLEEP,
    VP_RANK_CONTEXT,
    VP_RANK_BACKEND,

    /* These guard tables, and are never held across a call to the driver or the loader. */
    VP_RANK_SETUP,
    VP_RANK_SAMPLES,
    VP_RANK_CAPTURES,
    VP_RANK_HANDLES,
    VP_RANK_UNPOOLED,
    VP_RANK_CODE,
    VP_RANK_DRIVER_POOLS,
    VP_RANK_DEVICE,
    VP_RANK_STACKS, /* any one of the tables of frames and stacks */
    VP_RANK_TRACE,
    VP_RANK_TRACE_FILE,
    VP_RANK_LOG,
    VP_RANK_WAKE_UP, /* only pairs a flag with a condition variable */
};

struct vp_lock {
    pthread_mutex_t mutex;
    unsigned rank_bit;
};

/* clang-format off */
#define VP_LOCK_INIT(rank) {PTHREAD_MUTEX_INITIALIZER, 1U << (rank)}
/* clang-format on */

/* One bit for each rank that this thread holds. */
extern VP_THREAD_LOCAL volatile unsigned vp_locks_held;

/* If this is true at exit, a signal handler has called exit, and a table may be half changed. */
static inline bool vp_holds_table_lock(void)
{
    return vp_locks_held >> VP_RANK_SETUP;
}

static inline void vp_lock(struct vp_lock *lock)
{
#if !defined(__OPTIMIZE__) || defined(__SANITIZE_ADDRESS__) || defined(__SANITIZE_THREAD__)
    assert(vp_locks_held < lock->rank_bit);
#endif
    vp_locks_held += lock->rank_bit;
    pthread_mutex_lock(&lock->mutex);
}

static inline void vp_unlock(struct vp_lock *lock)
{
    pthread_mutex_unlock(&lock->mutex);
    vp_locks_held -= lock->rank_bit;
}

/* Returns whether it got the lock within so many nanoseconds, which may be 0. */
bool vp_try_lock(struct vp_lock *lock, int64_t timeout_ns);

/* It starts as zeroes, and always goes with the same lock, which the caller holds. */
struct vp_condition {
    pthread_cond_t variable;
    bool is_initialized;
};

#define VP_NO_DEADLINE INT64_MAX

/* The deadline is a time of vp_clock_now. Returns false once it has passed. A thread that the
 * program cancels does not end here, with our lock in its hands. */
bool vp_wait_until(struct vp_condition *condition, struct vp_lock *lock, int64_t deadline);

static inline void vp_wait(struct vp_condition *condition, struct vp_lock *lock)
{
    vp_wait_until(condition, lock, VP_NO_DEADLINE);
}

static inline void vp_wake_all(struct vp_condition *condition)
{
    if (condition->is_initialized)
        pthread_cond_broadcast(&condition->variable);
}

#endif
