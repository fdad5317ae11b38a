/* Renders the subcommands' tables: as help pages, and as JSON for the build's manual/render.py. */
#ifndef VP_CLI_COMMON_HELP_H
#define VP_CLI_COMMON_HELP_H

#include "cli/common/command.h"

void vp_help_print(const struct vp_command *command, FILE *out);

/* The same page in parts, with what the shells need to complete each flag. */
void vp_help_print_json(const struct vp_command *command, FILE *out);

#endif
