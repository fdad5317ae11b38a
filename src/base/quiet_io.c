#include "base/quiet_io.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

#define HIGH_DESCRIPTOR 512

/* The result of a raw call as a value or minus errno, with errno put back. */
static long outcome(long result, int saved_errno)
{
    result = result < 0 ? -errno : result;
    errno = saved_errno;
    return result;
}

static void discard_signal(int number)
{
    sigset_t only;
    sigemptyset(&only);
    sigaddset(&only, number);
    struct timespec no_wait = {0};
    syscall(SYS_rt_sigtimedwait, &only, NULL, &no_wait, _NSIG / 8);
}

int vp_quiet_write(int fd, const char *data, size_t length, size_t *written)
{
    int saved_errno = errno;
    sigset_t raised_by_write, old_mask, already_pending;
    sigemptyset(&raised_by_write);
    sigaddset(&raised_by_write, SIGPIPE);
    sigaddset(&raised_by_write, SIGXFSZ);
    sigprocmask(SIG_BLOCK, &raised_by_write, &old_mask);
    sigpending(&already_pending);

    int error = 0;
    for (*written = 0; *written < length && !error;) {
        long result = syscall(SYS_write, fd, data + *written, length - *written);
        if (result > 0)
            *written += (size_t)result;
        else if (result == 0)
            error = EIO;
        else if (errno != EINTR)
            error = errno;
    }

    int raised = error == EPIPE ? SIGPIPE : SIGXFSZ;
    if ((error == EPIPE || error == EFBIG) && !sigismember(&already_pending, raised))
        discard_signal(raised);
    sigprocmask(SIG_SETMASK, &old_mask, NULL);
    errno = saved_errno;
    return error;
}

int vp_quiet_open(const char *path, int flags)
{
    int saved_errno = errno;
    return (int)outcome(syscall(SYS_openat, AT_FDCWD, path, flags | O_CLOEXEC, 0600), saved_errno);
}

void vp_quiet_close(int fd)
{
    int saved_errno = errno;
    outcome(syscall(SYS_close, fd), saved_errno);
}

int vp_quiet_move_high(int fd)
{
    int saved_errno = errno;
    struct rlimit limit = {.rlim_cur = RLIM_INFINITY};
    getrlimit(RLIMIT_NOFILE, &limit);
    long lowest = limit.rlim_cur / 2 < HIGH_DESCRIPTOR ? (long)limit.rlim_cur / 2 : HIGH_DESCRIPTOR;
    int high = (int)outcome(syscall(SYS_fcntl, fd, F_DUPFD_CLOEXEC, lowest), saved_errno);
    if (high >= 0)
        vp_quiet_close(fd);
    return high;
}

size_t vp_quiet_read_file(const char *path, char *buffer, size_t capacity)
{
    int saved_errno = errno;
    size_t length = 0;
    int fd = vp_quiet_open(path, O_RDONLY);
    for (long got = fd >= 0; got > 0 && length + 1 < capacity;) {
        got = outcome(syscall(SYS_read, fd, buffer + length, capacity - 1 - length), saved_errno);
        length += got > 0 ? (size_t)got : 0;
    }
    if (fd >= 0)
        vp_quiet_close(fd);
    buffer[length] = '\0';
    return length;
}

bool vp_quiet_stat(int fd, struct stat *out)
{
    /* glibc has had an fstat symbol only since 2.33. */
    int saved_errno = errno;
    *out = (struct stat){0};
    return outcome(syscall(SYS_fstat, fd, out), saved_errno) == 0;
}

bool vp_quiet_stat_path(const char *path, struct stat *out)
{
    int saved_errno = errno;
    *out = (struct stat){0};
    long result = syscall(SYS_newfstatat, AT_FDCWD, path, out, AT_SYMLINK_NOFOLLOW);
    return outcome(result, saved_errno) == 0;
}
