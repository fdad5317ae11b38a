/* Another process, as /proc shows it, and the way to its control socket. */
#ifndef VP_CLI_CONTROL_TARGET_H
#define VP_CLI_CONTROL_TARGET_H

#include <stdbool.h>
#include <sys/types.h>

/* Whether the process exists and is not stopped. */
bool vp_target_can_answer(pid_t pid);

/* A connected socket that does not block, whose listener is that process itself; or minus an errno
 * value: EAGAIN if its queue is full, ENOENT if it has no socket. */
int vp_target_connect(pid_t pid);

/* Whether the process has the library, so that a socket may yet appear. */
bool vp_target_has_library(pid_t pid);

/* Says why it cannot answer; or else why the connection failed with that errno value. */
void vp_target_explain(pid_t pid, int error);

#endif
