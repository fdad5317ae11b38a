/* For commands that look again and again until they are told to stop. */
#ifndef VP_CLI_COMMON_PACE_H
#define VP_CLI_COMMON_PACE_H

#include "cli/common/flags.h"

#include <stdint.h>

/* The value of --interval: an int64_t, in nanoseconds. */
vp_take_flag_fn vp_take_interval;

/* From here on, signals that ask us to stop are taken only while we wait. */
void vp_pace_begin(void);

/* Returns false at such a signal, or at a `q` from the descriptor, which may be -1. */
bool vp_pace_wait(int64_t ns, int keys);

#endif
