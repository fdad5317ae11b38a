#include "base/clock.h"

#include <errno.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

int64_t vp_clock_now(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * VP_SECOND + now.tv_nsec;
}

void vp_clock_sleep(int64_t ns)
{
    int saved_errno = errno;
    struct timespec span = {ns / VP_SECOND, ns % VP_SECOND};
    syscall(SYS_nanosleep, &span, NULL);
    errno = saved_errno;
}
