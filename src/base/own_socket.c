/* System calls are made directly, so that no other interposer sees sockets that are not the
 * program's. */
#include "base/own_socket.h"

#include "base/control_protocol.h"
#include "base/quiet_io.h"

#include <errno.h>
#include <sys/syscall.h>
#include <unistd.h>

#define FLAGS (SOCK_CLOEXEC | SOCK_NONBLOCK)
#define BACKLOG 128

static ino_t inode_of(int fd)
{
    struct stat now;
    return vp_quiet_stat(fd, &now) && S_ISSOCK(now.st_mode) ? now.st_ino : 0;
}

int vp_own_socket_fd(const struct vp_own_socket *socket)
{
    ino_t inode = socket->inode;
    int fd = socket->fd;
    return inode && inode_of(fd) == inode ? fd : -1;
}

/* Takes the result of the call that made it. No socket is better than one on a low number. */
static int adopt(struct vp_own_socket *socket, long result)
{
    if (result < 0)
        return errno;
    int fd = (int)result;
    ino_t inode = inode_of(fd);
    if (!inode)
        return EBADF;
    int high = vp_quiet_move_high(fd);
    if (high < 0) {
        vp_quiet_close(fd);
        return -high;
    }
    socket->fd = high;
    socket->inode = inode;
    return 0;
}

int vp_own_socket_listen(struct vp_own_socket *listener, const char *name)
{
    struct sockaddr_un address;
    socklen_t length = vp_control_address(name, &address);
    int error = adopt(listener, syscall(SYS_socket, AF_UNIX, SOCK_STREAM | FLAGS, 0));
    if (!error && (syscall(SYS_bind, vp_own_socket_fd(listener), &address, length) != 0 ||
                   syscall(SYS_listen, vp_own_socket_fd(listener), BACKLOG) != 0)) {
        error = errno;
        vp_own_socket_close(listener);
    }
    return error;
}

int vp_own_socket_accept(struct vp_own_socket *listener, struct vp_own_socket *client)
{
    /* An accept that blocks would keep the lowest free number reserved all the while. */
    return adopt(client, syscall(SYS_accept4, vp_own_socket_fd(listener), NULL, NULL, FLAGS));
}

bool vp_own_socket_peer(const struct vp_own_socket *socket, uid_t *user)
{
    struct ucred peer = {0};
    socklen_t length = sizeof peer;
    int fd = vp_own_socket_fd(socket);
    if (syscall(SYS_getsockopt, fd, SOL_SOCKET, SO_PEERCRED, &peer, &length) != 0)
        return false;
    *user = peer.uid;
    return true;
}

long vp_own_socket_receive(const struct vp_own_socket *socket, char *buffer, size_t capacity)
{
    int fd = vp_own_socket_fd(socket);
    long got = syscall(SYS_recvfrom, fd, buffer, capacity, MSG_DONTWAIT, NULL, NULL);
    if (got < 0 && errno == EAGAIN)
        return 0;
    return got > 0 ? got : -1;
}

bool vp_own_socket_send(const struct vp_own_socket *socket, const char *data, size_t length)
{
    int fd = vp_own_socket_fd(socket);
    return syscall(SYS_sendto, fd, data, length, MSG_DONTWAIT | MSG_NOSIGNAL, NULL, 0) ==
           (long)length;
}

void vp_own_socket_shut(const struct vp_own_socket *socket)
{
    int fd = vp_own_socket_fd(socket);
    if (fd >= 0)
        syscall(SYS_shutdown, fd, SHUT_RDWR);
}

void vp_own_socket_close(struct vp_own_socket *socket)
{
    int fd = vp_own_socket_fd(socket);
    if (fd >= 0)
        vp_quiet_close(fd);
    socket->inode = 0;
}
