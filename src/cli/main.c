#include "cli/common/command.h"
#include "cli/common/flags.h"
#include "cli/common/help.h"
#include "cli/run/launch.h"

#include <errno.h>
#include <stdbool.h>
#include <string.h>

static int help(const struct vp_command *command, int argc, char **argv);
static int describe(const struct vp_command *command, int argc, char **argv);

static const struct vp_command help_command = {
    .name = "help",
    .summary = "explain a command, as in 'vrampool help run'",
    .usage = "[COMMAND]",
    .operands = VP_OPERANDS_COMMANDS,
    .about = "Explains a command, or lists them all.",
    .main = help,
};

static const struct vp_command describe_command = {
    .name = "describe-commands",
    .usage = "",
    .about = "Prints the help as JSON, from which the build makes the man page.",
    .main = describe,
};

static const struct vp_command *const commands[] = {
    &vp_run_command,
    &vp_report_command,
    &vp_top_command,
    &vp_diff_command,
    &vp_export_command,
    &vp_fit_command,
    &vp_replay_command,
    &vp_plan_command,
    &vp_trim_command,
    &vp_sleep_command,
    &vp_wake_command,
    &vp_probe_command,
    &help_command,
    /* These are not listed. */
    &vp_probe_worker_command,
    &vp_explain_command,
    &describe_command,
    NULL,
};

static bool print_library(const struct vp_given_flag *given, void *field)
{
    (void)given, (void)field;
    return vp_launch_print_library();
}

static bool print_version(const struct vp_given_flag *given, void *field)
{
    (void)given, (void)field;
    puts("vrampool " VP_VERSION);
    return true;
}

/* Each of these stands in the place of a command, and is the whole job. */
static const struct vp_flag flags[] = {
    {"library", .help = "print the library's path, for LD_PRELOAD", .take = print_library},
    {"version", .help = "show the version", .take = print_version},
    {0},
};

static const struct vp_command vrampool = {
    .usage = "COMMAND [ARGUMENT...]",
    .operands = VP_OPERANDS_COMMANDS,
    .about = "Pools and accounts for the GPU memory of unmodified CUDA programs.",
    .notes = "Example:\n"
             "  vrampool run -- python train.py\n"
             "  vrampool report\n\n"
             "Exit status: 0 for success, 1 for a failure, 2 for wrong usage.",
    .flags = flags,
    .subcommands = commands,
};

static const struct vp_command *find_command(const char *name)
{
    for (const struct vp_command *const *command = commands; *command; command++) {
        if (strcmp((*command)->name, name) == 0)
            return *command;
    }
    vp_usage_error(NULL, "unknown %s '%s'", name[0] == '-' ? "flag" : "command", name);
    return NULL;
}

static bool asks_for_help(const char *word)
{
    return strcmp(word, "help") == 0 || strcmp(word, "--help") == 0 || strcmp(word, "-h") == 0;
}

static int help(const struct vp_command *command, int argc, char **argv)
{
    command = argc < 2 || asks_for_help(argv[1]) ? &vrampool : find_command(argv[1]);
    if (!command)
        return VP_EXIT_USAGE;
    vp_help_print(command, stdout);
    return VP_EXIT_OK;
}

static int describe(const struct vp_command *command, int argc, char **argv)
{
    (void)command, (void)argc, (void)argv;
    vp_help_print_json(&vrampool, stdout);
    return VP_EXIT_OK;
}

static int dispatch(int argc, char **argv)
{
    if (argc < 2) {
        vp_help_print(&vrampool, stderr);
        return VP_EXIT_USAGE;
    }
    for (const struct vp_flag *flag = flags; flag->name; flag++) {
        if (strncmp(argv[1], "--", 2) == 0 && strcmp(argv[1] + 2, flag->name) == 0)
            return flag->take(NULL, NULL) ? VP_EXIT_OK : VP_EXIT_FAILURE;
    }
    const struct vp_command *command =
        asks_for_help(argv[1]) ? &help_command : find_command(argv[1]);
    return command ? command->main(command, argc - 1, argv + 1) : VP_EXIT_USAGE;
}

int main(int argc, char **argv)
{
    int status = dispatch(argc, argv);
    if (fflush(stdout) == 0 && !ferror(stdout))
        return status;
    vp_tell("cannot write the output: %s", strerror(errno));
    return VP_EXIT_FAILURE;
}
