/* Prints the name of each file that is opened by syscall(), as the library opens its own. */
#include <dlfcn.h>
#include <stdarg.h>
#include <stdio.h>
#include <sys/syscall.h>
#include <unistd.h>

static long (*real)(long, ...);

long syscall(long number, ...) /* NOLINT(readability-inconsistent-declaration-parameter-name) */
{
    if (!real)
        real = dlsym(RTLD_NEXT, "syscall");
    long words[6];
    va_list list;
    va_start(list, number);
    for (int i = 0; i < 6; i++)
        words[i] = va_arg(list, long);
    va_end(list);
    if (number == SYS_openat)
        dprintf(STDOUT_FILENO, "%s\n", (const char *)words[1]);
    return real(number, words[0], words[1], words[2], words[3], words[4], words[5]);
}
