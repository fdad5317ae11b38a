/* Waits on a flag without a lock, which a fork could inherit. All keep errno. */
#ifndef VP_BASE_FUTEX_H
#define VP_BASE_FUTEX_H

#include "base/clock.h"

#include <errno.h>
#include <linux/futex.h>
#include <stdatomic.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

static inline void vp_futex(atomic_int *flag, int operation, int value, const struct timespec *span)
{
    int saved_errno = errno;
    syscall(SYS_futex, flag, operation, value, span, NULL, 0);
    errno = saved_errno;
}

static inline void vp_wait_while(atomic_int *flag, int value, int64_t deadline)
{
    for (int64_t left; *flag == value && (left = deadline - vp_clock_now()) > 0;)
        vp_futex(flag, FUTEX_WAIT_PRIVATE, value,
                 &(struct timespec){left / VP_SECOND, left % VP_SECOND});
}

static inline void vp_set_and_wake(atomic_int *flag, int value)
{
    *flag = value;
    vp_futex(flag, FUTEX_WAKE_PRIVATE, INT32_MAX, NULL);
}

#endif
