/* Preloaded, it refuses file leases as gVisor does, and says how many positioned writes it saw. */
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <stdarg.h>
#include <stdatomic.h>
#include <stdio.h>
#include <sys/syscall.h>
#include <unistd.h>

static atomic_long writes;

__attribute__((no_sanitize("address"))) long syscall(long number, ...)
{
    long (*real)(long, ...) = dlsym(RTLD_NEXT, "syscall");
    long with[6];
    va_list arguments;
    va_start(arguments, number);
    for (int at = 0; at < 6; at++)
        with[at] = va_arg(arguments, long);
    va_end(arguments);
    writes += number == SYS_pwrite64;
    if (number == SYS_fcntl && ((int)with[1] == F_SETLEASE || (int)with[1] == F_GETLEASE)) {
        errno = EINVAL;
        return -1;
    }
    return real(number, with[0], with[1], with[2], with[3], with[4], with[5]);
}

__attribute__((destructor)) static void say_writes(void)
{
    dprintf(STDERR_FILENO, "%ld\n", (long)writes);
}
