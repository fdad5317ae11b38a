#include "cli/common/command.h"
#include "cli/common/last_run.h"
#include "cli/common/scratch.h"
#include "cli/run/executable.h"
#include "cli/run/launch.h"
#include "cli/run/simulation.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/random.h>
#include <time.h>
#include <unistd.h>

#define MOST_FLAGS 64
#define EXIT_CANNOT_EXECUTE 126
#define EXIT_NOT_FOUND 127
#define GO_ON (-1)

enum {
    FLAG_SIMULATE = 0x100,
    FLAG_DEVICES,
    FLAG_FIRST_SETTING
};

static bool is_switch(const struct vp_option *option)
{
    return strcmp(option->argument, "0|1") == 0;
}

static void help(void)
{
    puts("Usage: vrampool run [FLAG...] [--] PROGRAM [ARGUMENT...]\n\n"
         "Runs PROGRAM with libvrampool.so preloaded, in it and in its children. The exit\n"
         "status and signals are the program's own; 127 means that it was not found, and\n"
         "126 that it could not be run. 'vrampool report' then shows what happened.\n\n"
         "Flags:");
    vp_simulation_help();
    vp_help_entry("-h, --help", "show this page");
    puts("\nSettings; a flag overrides its variable:");
    for (const struct vp_option *option = vp_options; option->name; option++) {
        char flag[128];
        char meaning[512];
        snprintf(flag, sizeof flag, "--%s%s%s%s", option->flag, is_switch(option) ? "[=" : " ",
                 option->argument, is_switch(option) ? "]" : "");
        snprintf(meaning, sizeof meaning, "%s\n[%s%s%s]", option->help, option->name,
                 *option->fallback ? ", default " : "", option->fallback);
        vp_help_entry(flag, meaning);
    }
    puts("\nA SIZE is 512M, 8G, 1.5GiB or a number of bytes; units are powers of 1024.\n"
         "A TIME is 250ms, 1.5s, 2m, 1h or a number of seconds.");
}

static void list_flags(struct option flags[static MOST_FLAGS])
{
    int count = 0;
    flags[count++] = (struct option){"help", no_argument, NULL, 'h'};
    flags[count++] = (struct option){"simulate", optional_argument, NULL, FLAG_SIMULATE};
    flags[count++] = (struct option){"devices", required_argument, NULL, FLAG_DEVICES};
    for (int i = 0; vp_options[i].name && count < MOST_FLAGS - 1; i++) {
        int argument = is_switch(&vp_options[i]) ? optional_argument : required_argument;
        flags[count++] =
            (struct option){vp_options[i].flag, argument, NULL, FLAG_FIRST_SETTING + i};
    }
    flags[count] = (struct option){0};
}

static int take_setting(const struct vp_option *option, char **argv)
{
    const char *value = optarg;
    if (!value) {
        const char *next = argv[optind];
        bool given_apart = next && (strcmp(next, "0") == 0 || strcmp(next, "1") == 0);
        value = given_apart ? argv[optind++] : "1";
    }
    char buffer[1024];
    struct vp_text complaint = vp_text_over(buffer, sizeof buffer);
    struct vp_settings unused;
    if (strncmp(value, "--", 2) == 0 && value == argv[optind - 1])
        return vp_usage_error(&vp_run_command, "--%s needs a value", option->flag);
    if (!vp_option_set(option, value, &unused, &complaint))
        return vp_usage_error(&vp_run_command, "--%s: %s", option->flag, buffer);
    return vp_launch_setenv(option->name, "%s", value) ? GO_ON : VP_EXIT_FAILURE;
}

static int read_flags(int argc, char **argv, struct vp_simulation *simulation)
{
    struct option flags[MOST_FLAGS];
    list_flags(flags);
    for (int flag; (flag = vp_next_flag(&vp_run_command, argc, argv, flags, true)) != -1;) {
        int status = GO_ON;
        if (flag == FLAG_SIMULATE) {
            vp_simulation_take_flag(argv, simulation);
        } else if (flag == FLAG_DEVICES) {
            simulation->devices = optarg;
        } else if (flag >= FLAG_FIRST_SETTING) {
            status = take_setting(&vp_options[flag - FLAG_FIRST_SETTING], argv);
        } else {
            status = vp_help_or_refuse(&vp_run_command, flag);
        }
        if (status != GO_ON)
            return status;
    }
    return optind < argc ? GO_ON : vp_usage_error(&vp_run_command, "name a program to run");
}

/* Children that change folder must still write beside their parent. */
static bool fix_log_folder(const char *folder)
{
    char here[PATH_MAX];
    if (folder[0] == '/')
        return true;
    if (!getcwd(here, sizeof here)) {
        vp_tell("cannot place the logs in the current folder: %s. Give --dir an absolute path.",
                strerror(errno));
        return false;
    }
    struct vp_settings reread;
    return vp_launch_setenv("VRAMPOOL_DIR", "%s/%s", here[1] ? here : "", folder) &&
           vp_launch_read_settings(&reread);
}

static bool name_run(const struct vp_settings *settings)
{
    /* torchrun passes "none" when it was given no id. */
    const char *torchrun = vp_launch_getenv("TORCHELASTIC_RUN_ID");
    if (*settings->run_id || vp_launch_getenv("SLURM_JOB_ID") ||
        (torchrun && strcmp(torchrun, "none") != 0))
        return true;

    char stamp[32] = "";
    struct tm utc;
    time_t now = time(NULL);
    if (gmtime_r(&now, &utc))
        strftime(stamp, sizeof stamp, "%Y%m%d-%H%M%S", &utc);
    uint32_t salt;
    if (getrandom(&salt, sizeof salt, GRND_NONBLOCK) != sizeof salt)
        salt = (uint32_t)getpid();
    return vp_launch_setenv("VRAMPOOL_RUN_ID", "%s-%08x", stamp, salt);
}

static int execute(char **argv)
{
    const char *reason = vp_executable_why_no_preload(argv[0]);
    if (reason)
        vp_tell("warning: %s %s, so the library is not loaded into it and its CUDA calls go unseen",
                argv[0], reason);
    execvp(argv[0], argv);
    int error = errno;
    bool searched = error == ENOENT && !strchr(argv[0], '/');
    vp_tell("cannot run %s: %s", argv[0], searched ? "command not found" : strerror(error));
    return error == ENOENT ? EXIT_NOT_FOUND : EXIT_CANNOT_EXECUTE;
}

static int run(int argc, char **argv)
{
    struct vp_simulation simulation = {0};
    int status = read_flags(argc, argv, &simulation);
    if (status != GO_ON)
        return status;
    struct vp_settings settings;
    if (!vp_simulation_check(&vp_run_command, &simulation) || !vp_launch_read_settings(&settings))
        return VP_EXIT_USAGE;
    if (!fix_log_folder(settings.dir) || !name_run(&settings) || !vp_launch_preload())
        return VP_EXIT_FAILURE;

    if (simulation.wanted) {
        char machine[PATH_MAX];
        if (!vp_scratch_make(machine) || !vp_simulation_enter(&simulation, machine))
            return VP_EXIT_FAILURE;
        vp_tell(
            "this run is simulated: no GPU is used, and kernels compute nothing. Memory figures "
            "leave out the context, and cuDNN's and NCCL's workspaces");
    }
    vp_last_run_note(settings.dir, argv[optind],
                     *settings.run_id ? NULL : getenv("VRAMPOOL_RUN_ID"));
    return execute(argv + optind);
}

const struct vp_command vp_run_command = {
    "run", "run a program with the pool, the ledger and the log", help, run};
