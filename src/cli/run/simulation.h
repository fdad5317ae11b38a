/* The flags that choose the simulator, which `run` and `probe` share. */
#ifndef VP_CLI_RUN_SIMULATION_H
#define VP_CLI_RUN_SIMULATION_H

#include "cli/common/command.h"

#include <stdbool.h>

struct vp_simulation {
    bool wanted;
    const char *model;   /* NULL: VPSIM_MODEL, else the simulator's default */
    const char *devices; /* likewise VPSIM_DEVICES */
};

void vp_simulation_help(void);

/* Call when getopt has found --simulate. Takes "--simulate t4" as well as "--simulate=t4". */
void vp_simulation_take_flag(char **argv, struct vp_simulation *simulation);

/* Explains a bad choice as a usage error of `command`. */
bool vp_simulation_check(const struct vp_command *command, const struct vp_simulation *simulation);

/* Sets the environment for what this process executes. `machine` is an empty folder. */
bool vp_simulation_enter(const struct vp_simulation *simulation, const char *machine);

#endif
