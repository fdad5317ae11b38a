/* The flags that choose the simulator, which `run` and `probe` share. */
#ifndef VP_CLI_RUN_SIMULATION_H
#define VP_CLI_RUN_SIMULATION_H

#include "cli/common/flags.h"

#include <stdbool.h>

struct vp_simulation {
    bool wanted;
    const char *model;   /* NULL: VPSIM_MODEL, else the simulator's default */
    const char *devices; /* likewise VPSIM_DEVICES */
};

/* --simulate and --devices, which fill a struct vp_simulation. */
extern const struct vp_flag vp_simulation_flags[];

/* Explains a bad choice as a usage error of `command`. */
bool vp_simulation_check(const struct vp_command *command, const struct vp_simulation *simulation);

/* Sets the environment for what this process executes. `machine` is an empty folder. */
bool vp_simulation_enter(const struct vp_simulation *simulation, const char *machine);

#endif
