#include "base/clock.h"

#include <errno.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

static int64_t read_clock(clockid_t clock)
{
    struct timespec now;
    clock_gettime(clock, &now);
    return now.tv_sec * VP_SECOND + now.tv_nsec;
}

int64_t vp_clock_now(void)
{
    return read_clock(CLOCK_MONOTONIC);
}

int64_t vp_clock_coarse(void)
{
    return read_clock(CLOCK_MONOTONIC_COARSE);
}

void vp_clock_sleep(int64_t ns)
{
    int saved_errno = errno;
    struct timespec span = {ns / VP_SECOND, ns % VP_SECOND};
    syscall(SYS_nanosleep, &span, NULL);
    errno = saved_errno;
}
