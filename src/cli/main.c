#include "cli/common/command.h"
#include "cli/run/launch.h"

#include <errno.h>
#include <stdbool.h>
#include <string.h>

static const struct vp_command *const commands[] = {
    &vp_run_command,     &vp_report_command,
    &vp_top_command,     &vp_diff_command,
    &vp_export_command,  &vp_replay_command,
    &vp_plan_command,    &vp_trim_command,
    &vp_sleep_command,   &vp_wake_command,
    &vp_probe_command,   &vp_probe_worker_command,
    &vp_explain_command, NULL,
};

static void overview(FILE *out)
{
    fputs("Usage: vrampool COMMAND [ARGUMENT...]\n\n"
          "Pools and accounts for the GPU memory of unmodified CUDA programs.\n\n"
          "Commands:\n",
          out);
    for (const struct vp_command *const *command = commands; *command; command++) {
        if ((*command)->summary)
            fprintf(out, "  %-8s %s\n", (*command)->name, (*command)->summary);
    }
    fputs("  help     explain a command, as in 'vrampool help run'\n\n"
          "Flags:\n"
          "  -h, --help   show this page\n"
          "  --library    print the library's path, for LD_PRELOAD\n"
          "  --version    show the version\n\n"
          "Example:\n"
          "  vrampool run -- python train.py\n"
          "  vrampool report\n\n"
          "Exit status: 0 for success, 1 for a failure, 2 for wrong usage.\n",
          out);
}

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

static int help(const char *topic)
{
    if (!topic || asks_for_help(topic)) {
        overview(stdout);
        return VP_EXIT_OK;
    }
    const struct vp_command *command = find_command(topic);
    if (!command)
        return VP_EXIT_USAGE;
    command->help();
    return VP_EXIT_OK;
}

static int dispatch(int argc, char **argv)
{
    if (argc < 2) {
        overview(stderr);
        return VP_EXIT_USAGE;
    }
    if (asks_for_help(argv[1]))
        return help(argv[2]);
    if (strcmp(argv[1], "--version") == 0) {
        puts("vrampool " VP_VERSION);
        return VP_EXIT_OK;
    }
    if (strcmp(argv[1], "--library") == 0)
        return vp_launch_print_library() ? VP_EXIT_OK : VP_EXIT_FAILURE;
    const struct vp_command *command = find_command(argv[1]);
    return command ? command->main(argc - 1, argv + 1) : VP_EXIT_USAGE;
}

int main(int argc, char **argv)
{
    int status = dispatch(argc, argv);
    if (fflush(stdout) == 0 && !ferror(stdout))
        return status;
    vp_tell("cannot write the output: %s", strerror(errno));
    return VP_EXIT_FAILURE;
}
