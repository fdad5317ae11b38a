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

/* Holds back the signals that a failed write raises. */
struct hush {
    int saved_errno;
    sigset_t old_mask, already_pending;
};

static void begin_hush(struct hush *hush)
{
    hush->saved_errno = errno;
    sigset_t *raised = &hush->already_pending;
    sigemptyset(raised);
    sigaddset(raised, SIGPIPE);
    sigaddset(raised, SIGXFSZ);
    sigprocmask(SIG_BLOCK, raised, &hush->old_mask);
    sigemptyset(&hush->already_pending);
    if (sigismember(&hush->old_mask, SIGPIPE) || sigismember(&hush->old_mask, SIGXFSZ))
        sigpending(&hush->already_pending);
}

static int end_hush(const struct hush *hush, int error)
{
    int raised = error == EPIPE ? SIGPIPE : SIGXFSZ;
    if ((error == EPIPE || error == EFBIG) && !sigismember(&hush->already_pending, raised))
        discard_signal(raised);
    sigprocmask(SIG_SETMASK, &hush->old_mask, NULL);
    errno = hush->saved_errno;
    return error;
}

/* `call` is SYS_write, which ignores the offset, or SYS_pwrite64. */
static int write_all(long call, int fd, const char *data, size_t length, uint64_t offset,
                     size_t *written)
{
    struct hush hush;
    begin_hush(&hush);
    int error = 0;
    for (*written = 0; *written < length && !error;) {
        long result = syscall(call, fd, data + *written, length - *written, offset + *written);
        if (result > 0)
            *written += (size_t)result;
        else if (result == 0)
            error = EIO;
        else if (errno != EINTR)
            error = errno;
    }
    return end_hush(&hush, error);
}

int vp_quiet_write(int fd, const char *data, size_t length, size_t *written)
{
    return write_all(SYS_write, fd, data, length, 0, written);
}

int vp_quiet_write_at(int fd, const void *data, size_t length, uint64_t offset)
{
    size_t written;
    return write_all(SYS_pwrite64, fd, data, length, offset, &written);
}

int vp_quiet_allocate(int fd, int mode, uint64_t offset, uint64_t length)
{
    struct hush hush;
    begin_hush(&hush);
    long result;
    do
        result = syscall(SYS_fallocate, fd, mode, offset, length);
    while (result != 0 && errno == EINTR);
    return end_hush(&hush, result == 0 ? 0 : errno);
}

int vp_quiet_truncate(int fd, uint64_t size)
{
    struct hush hush;
    begin_hush(&hush);
    return end_hush(&hush, syscall(SYS_ftruncate, fd, size) == 0 ? 0 : errno);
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

int vp_quiet_move_aside(int fd)
{
    int high = vp_quiet_move_high(fd);
    return high < 0 ? fd : high;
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
