#include "base/lock.h"

#include "base/futex.h"

#define SPINS 400
/* An unlock has no barrier, which would double a lock's cost, so it could miss a new sleeper. */
#define LONGEST_SLEEP (2 * VP_MS)

VP_THREAD_LOCAL volatile unsigned vp_locks_held;

void vp_lock_contend(struct vp_lock *lock)
{
    for (int left = SPINS; left--;) {
        if (!atomic_load_explicit(&lock->is_taken, memory_order_relaxed) &&
            !atomic_exchange(&lock->is_taken, true))
            return;
    }
    /* Set also by a thread that then gets the lock, since others may still sleep. */
    for (lock->has_sleepers = true; atomic_exchange(&lock->is_taken, true);
         lock->has_sleepers = true)
        vp_futex(&lock->is_taken, FUTEX_WAIT_PRIVATE, true,
                 &(struct timespec){.tv_nsec = LONGEST_SLEEP});
}

void vp_lock_hand_over(struct vp_lock *lock)
{
    if (atomic_exchange(&lock->has_sleepers, false))
        vp_futex(&lock->is_taken, FUTEX_WAKE_PRIVATE, 1, NULL);
}
