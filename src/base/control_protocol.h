/* What the two ends of the control socket agree on. docs/command.md describes the exchange. */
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
