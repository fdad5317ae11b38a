#include "base/lock.h"

#include "base/clock.h"

#include <time.h>

VP_THREAD_LOCAL volatile unsigned vp_locks_held;

static struct timespec timespec_of(int64_t ns)
{
    return (struct timespec){ns / VP_SECOND, ns % VP_SECOND};
}

bool vp_try_lock(struct vp_lock *lock, int64_t timeout_ns)
{
    vp_locks_held += lock->rank_bit;
    bool is_taken = pthread_mutex_trylock(&lock->mutex) == 0;
    if (!is_taken && timeout_ns) {
        struct timespec now;
        clock_gettime(CLOCK_REALTIME, &now); /* the only clock for a mutex before glibc 2.30 */
        struct timespec deadline = timespec_of(now.tv_sec * VP_SECOND + now.tv_nsec + timeout_ns);
        is_taken = pthread_mutex_timedlock(&lock->mutex, &deadline) == 0;
    }
    if (!is_taken)
        vp_locks_held -= lock->rank_bit;
    return is_taken;
}

static void initialize(struct vp_condition *condition)
{
    pthread_condattr_t attributes;
    pthread_condattr_init(&attributes);
    pthread_condattr_setclock(&attributes, CLOCK_MONOTONIC);
    pthread_cond_init(&condition->variable, &attributes);
    pthread_condattr_destroy(&attributes);
    condition->is_initialized = true;
}

bool vp_wait_until(struct vp_condition *condition, struct vp_lock *lock, int64_t deadline)
{
    if (!condition->is_initialized)
        initialize(condition);
    int cancel_state;
    struct timespec end = timespec_of(deadline);
    pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancel_state);
    int error = deadline == VP_NO_DEADLINE
                    ? pthread_cond_wait(&condition->variable, &lock->mutex)
                    : pthread_cond_timedwait(&condition->variable, &lock->mutex, &end);
    pthread_setcancelstate(cancel_state, NULL);
    return error == 0;
}
