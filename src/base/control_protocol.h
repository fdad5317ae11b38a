/* What the two ends of the control socket agree on.
 *
 * Each process listens on the abstract Unix stream socket @vrampool.PID.RANDOM, which
 * /proc/net/unix lists. Anyone can take a name of that form, so a client must check the
 * listener's PID by SO_PEERCRED. A connection carries one request:
 *
 *     vrampool 1 trim 60s    the request: version, verb and an optional timeout
 *     vrampool 1             sent when the request is taken up
 *     ok                     the status, sent when the request has ended
 *     device 0: ...          lines for a person, to the end of the stream
 *
 * The statuses busy, refused and no-memory are those of vrampool.h. `denied` means that the
 * client is neither the process's user nor the root of its user namespace. `invalid` means an
 * unknown version or verb, a bad time, or no newline in 128 bytes.
 *
 * A process serves one request at a time. It drops one whose client has closed the connection
 * before it is taken up. A client that has sent no whole line is dropped after 5 to 7 s, or when
 * seven newer ones wait.
 *
 * The descriptors are close-on-exec and numbered from 512, or from half the descriptor limit if
 * that is lower. If the program closes the socket, another opens under a new name in about 2 s.
 * A forked child has none. */
#ifndef VP_BASE_CONTROL_PROTOCOL_H
#define VP_BASE_CONTROL_PROTOCOL_H

#include "base/clock.h"

#include <stddef.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/un.h>

/* The name goes on with the PID, as the process itself sees it, a dot and hexadecimal digits. */
#define VP_CONTROL_NAME "vrampool."

/* Opens each request, and is the first line of each answer. */
#define VP_CONTROL_VERSION "vrampool 1"

/* How long running work is waited for, unless the request says. */
#define VP_CONTROL_TIMEOUT (60 * VP_SECOND)

#define VP_CONTROL_REQUEST_BYTES 128
#define VP_CONTROL_REPORT_BYTES 16384

/* For a name in the abstract namespace. Returns the address's length. */
static inline socklen_t vp_control_address(const char *name, struct sockaddr_un *address)
{
    size_t length = strnlen(name, sizeof address->sun_path - 1);
    *address = (struct sockaddr_un){.sun_family = AF_UNIX};
    memcpy(address->sun_path + 1, name, length);
    return (socklen_t)(offsetof(struct sockaddr_un, sun_path) + 1 + length);
}

#endif
