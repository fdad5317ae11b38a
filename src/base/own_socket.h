/* A local socket inside a host that may close its descriptor and use the number again. Every call
 * first checks that the number is still ours. None blocks or raises a signal; all may set errno. */
#ifndef VP_BASE_OWN_SOCKET_H
#define VP_BASE_OWN_SOCKET_H

#include <stdatomic.h>
#include <stdbool.h>
#include <stddef.h>
#include <sys/types.h>

/* All zeros is a closed one. One thread opens it; exit and fork handlers may look from another. */
struct vp_own_socket {
    atomic_int fd;
    _Atomic ino_t inode;
};

/* On an abstract name. Each returns 0 or an errno value. */
int vp_own_socket_listen(struct vp_own_socket *listener, const char *name);
int vp_own_socket_accept(struct vp_own_socket *listener, struct vp_own_socket *client);

/* Returns -1 if it is closed, by us or by the program. */
int vp_own_socket_fd(const struct vp_own_socket *socket);

bool vp_own_socket_peer(const struct vp_own_socket *socket, uid_t *user);

/* Returns how many bytes had come, which may be 0; or -1 if no more can. */
long vp_own_socket_receive(const struct vp_own_socket *socket, char *buffer, size_t capacity);

/* Returns whether all of it went. */
bool vp_own_socket_send(const struct vp_own_socket *socket, const char *data, size_t length);

/* Ends it for every process that holds a copy, and wakes a poll. */
void vp_own_socket_shut(const struct vp_own_socket *socket);

/* Only this process's copy. Safe in a forked child. */
void vp_own_socket_close(struct vp_own_socket *socket);

#endif
