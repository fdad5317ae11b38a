/* What the subcommands share: their table entry, exit statuses and messages. */
#ifndef VP_CLI_COMMON_COMMAND_H
#define VP_CLI_COMMON_COMMAND_H

#include <getopt.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>

enum vp_exit {
    VP_EXIT_OK,
    VP_EXIT_FAILURE,
    VP_EXIT_USAGE
};

struct vp_command {
    const char *name;
    const char *summary; /* NULL: for the command's own use, and not listed */
    void (*help)(void);
    int (*main)(int argc, char **argv); /* argv[0] is the name */
};

extern const struct vp_command vp_run_command, vp_report_command, vp_top_command, vp_diff_command,
    vp_export_command, vp_replay_command, vp_plan_command, vp_trim_command, vp_sleep_command,
    vp_wake_command, vp_probe_command, vp_probe_worker_command, vp_explain_command;

/* One line on standard error. Users' text in it is made safe for the terminal. */
void vp_tell(const char *format, ...) __attribute__((format(printf, 1, 2)));

/* Says what is wrong and where help is. Returns VP_EXIT_USAGE. */
int vp_usage_error(const struct vp_command *command, const char *format, ...)
    __attribute__((format(printf, 2, 3)));

/* getopt_long that stops at the first operand if `in_order`, takes a flag whose value is a letter
 * by that too, and explains a bad flag before it returns '?'. */
int vp_next_flag(const struct vp_command *command, int argc, char **argv,
                 const struct option *flags, bool in_order);

/* The flag's value, in optarg, as a whole number. If it is none, they say so. */
bool vp_take_number(const struct vp_command *command, const char *flag, uint64_t most,
                    uint64_t *number);
bool vp_take_device(const struct vp_command *command, int *device);

/* The exit status for 'h', whose page it prints, or for '?'. */
int vp_help_or_refuse(const struct vp_command *command, int flag);

/* One entry of a help page: the flag, then its meaning wrapped beside it. */
void vp_help_entry(const char *flag, const char *meaning);

#endif
