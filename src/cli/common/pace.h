/* For commands that look again and again until they are told to stop. */
#ifndef VP_CLI_COMMON_PACE_H
#define VP_CLI_COMMON_PACE_H

#include "cli/common/command.h"

#include <stdint.h>

/* The value of --interval. Explains a bad one. */
bool vp_pace_parse(const struct vp_command *command, const char *text, int64_t *ns);

/* From here on, signals that ask us to stop are taken only while we wait. */
void vp_pace_begin(void);

/* Returns false at such a signal, or at a `q` from the descriptor, which may be -1. */
bool vp_pace_wait(int64_t ns, int keys);

#endif
