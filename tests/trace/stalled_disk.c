/* Preloaded, it makes a background thread's first write to a trace hang, and says so. */
#include <dlfcn.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

static int is_trace(long fd)
{
    char link[64], path[4096] = "";
    snprintf(link, sizeof link, "/proc/self/fd/%d", (int)fd);
    return readlink(link, path, sizeof path - 1) > 0 && strstr(path, ".trace");
}

__attribute__((no_sanitize("address"))) long syscall(long number, ...)
{
    long (*real)(long, ...) = dlsym(RTLD_NEXT, "syscall");
    long with[6];
    va_list arguments;
    va_start(arguments, number);
    for (int at = 0; at < 6; at++)
        with[at] = va_arg(arguments, long);
    va_end(arguments);
    if (number == SYS_write && real(SYS_gettid) != getpid() && is_trace(with[0])) {
        dprintf(STDERR_FILENO, "stalled\n");
        pause();
    }
    return real(number, with[0], with[1], with[2], with[3], with[4], with[5]);
}
