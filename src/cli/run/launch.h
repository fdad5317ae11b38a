/* Prepares this process's environment, so that what it executes gets the library or the simulator.
 * Each function says what went wrong before it returns false. */
#ifndef VP_CLI_RUN_LAUNCH_H
#define VP_CLI_RUN_LAUNCH_H

#include "base/options.h"

#include <stdbool.h>

/* Reads the VRAMPOOL_* variables; fails on a bad value or an unknown name. */
bool vp_launch_read_settings(struct vp_settings *settings);

/* Adds the library to the end of LD_PRELOAD, unless a copy of it is there. */
bool vp_launch_preload(void);

/* Prints the library's path, in a form that LD_PRELOAD can take. */
bool vp_launch_print_library(void);

/* Puts the simulated driver first in LD_LIBRARY_PATH. Its cards are shared through `machine`,
 * unless the user has chosen a folder. */
bool vp_launch_simulate(const char *machine);

/* Preloads the guard of `vrampool fit`, which keeps the job from changing the user's files. */
bool vp_launch_guard(void);

/* The variable's value, or NULL when it is unset or blank. */
const char *vp_launch_getenv(const char *name);

bool vp_launch_setenv(const char *name, const char *format, ...)
    __attribute__((format(printf, 2, 3)));

#endif
