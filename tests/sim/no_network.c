/* A preload that refuses every socket but a Unix one, and says so. */
#include <errno.h>
#include <stdio.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <unistd.h>

__attribute__((visibility("default"))) int socket(int domain, int type, int protocol)
{
    if (domain == AF_UNIX)
        return (int)syscall(SYS_socket, domain, type, protocol);
    fputs("a network socket was asked for\n", stderr);
    errno = EACCES;
    return -1;
}
