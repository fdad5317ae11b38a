/* What the subcommands share: their table entry, exit statuses and messages. */
#ifndef VP_CLI_COMMON_COMMAND_H
#define VP_CLI_COMMON_COMMAND_H

#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>

enum vp_exit {
    VP_EXIT_OK,
    VP_EXIT_FAILURE,
    VP_EXIT_USAGE
};

/* What follows the flags, which is what the shells complete there. */
enum vp_operand_kind {
    VP_OPERANDS_NONE,
    VP_OPERANDS_FILES,
    VP_OPERANDS_PROGRAM, /* with its arguments, so the flags end at its name */
    VP_OPERANDS_PROCESSES,
    VP_OPERANDS_COMMANDS
};

struct vp_flag;

struct vp_command {
    const char *name;    /* NULL for vrampool itself */
    const char *summary; /* NULL: for the command's own use, and not listed */
    const char *usage;   /* what follows the name */
    enum vp_operand_kind operands;
    /* The help's text above and below the flags, in lines of at most 80 columns. `notes` may be
     * NULL. */
    const char *about, *notes;
    const struct vp_flag *flags; /* see flags.h; may be NULL */
    bool has_settings;           /* each VRAMPOOL_* variable has a flag that sets it */
    const struct vp_command *const *subcommands;
    int (*main)(const struct vp_command *command, int argc, char **argv); /* argv[0] is the name */
};

extern const struct vp_command vp_run_command, vp_report_command, vp_top_command, vp_diff_command,
    vp_export_command, vp_replay_command, vp_plan_command, vp_trim_command, vp_sleep_command,
    vp_wake_command, vp_probe_command, vp_probe_worker_command, vp_explain_command, vp_fit_command;

/* One line on standard error. Users' text in it is made safe for the terminal. */
void vp_tell(const char *format, ...) __attribute__((format(printf, 1, 2)));

/* Says what is wrong and where help is. Returns VP_EXIT_USAGE. */
int vp_usage_error(const struct vp_command *command, const char *format, ...)
    __attribute__((format(printf, 2, 3)));

#endif
