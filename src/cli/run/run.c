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

#define EXIT_CANNOT_EXECUTE 126
#define EXIT_NOT_FOUND 127
#define MOST_RANKS 65536

struct request {
    struct vp_simulation simulation;
    int ranks; /* 0 unless given */
};

static bool take_ranks(const struct vp_given_flag *given, void *field)
{
    char *end;
    long count = strtol(given->value, &end, 10);
    if (*end || count < 1 || count > MOST_RANKS)
        return vp_flag_refuse(given, "a whole number from 1 to %d", MOST_RANKS);
    *(int *)field = (int)count;
    return true;
}

static const struct vp_flag flags[] = {
    {.include = vp_simulation_flags, .offset = offsetof(struct request, simulation)},
    {"ranks", "N", "simulate rank 0 of a job of N; by default as many as the launcher starts",
     take_ranks, .offset = offsetof(struct request, ranks)},
    {0},
};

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

static int run(const struct vp_command *command, int argc, char **argv)
{
    struct request request = {0};
    struct vp_operands program;
    int status = vp_flags_read(command, argc, argv, &request, &program);
    if (status != VP_GO_ON)
        return status;
    if (!program.count)
        return vp_usage_error(command, "name a program to run");
    if (request.ranks && !request.simulation.wanted)
        return vp_usage_error(
            command, "--ranks needs --simulate; on real GPUs the launcher starts the ranks");
    struct vp_settings settings;
    if (!vp_simulation_check(command, &request.simulation) || !vp_launch_read_settings(&settings))
        return VP_EXIT_USAGE;
    if (!fix_log_folder(settings.dir) || !name_run(&settings) || !vp_launch_preload())
        return VP_EXIT_FAILURE;

    if (request.simulation.wanted) {
        char machine[PATH_MAX];
        if (!vp_scratch_make(machine) || !vp_simulation_enter(&request.simulation, machine) ||
            (request.ranks && !vp_launch_setenv("VPSIM_RANKS", "%d", request.ranks)))
            return VP_EXIT_FAILURE;
        vp_tell(
            "this run is simulated: no GPU is used, and kernels compute nothing. Memory figures "
            "leave out the context, and cuDNN's and NCCL's workspaces");
        vp_tell("warning: files that the program writes, such as checkpoints, will hold garbage. "
                "'vrampool fit' keeps it from saving");
    }
    vp_last_run_note(settings.dir, program.words[0],
                     *settings.run_id ? NULL : getenv("VRAMPOOL_RUN_ID"));
    return execute(program.words);
}

const struct vp_command vp_run_command = {
    .name = "run",
    .summary = "run a program with the pool, the ledger and the log",
    .usage = "[FLAG...] [--] PROGRAM [ARGUMENT...]",
    .operands = VP_OPERANDS_PROGRAM,
    .about = "Runs PROGRAM with libvrampool.so preloaded, in it and in its children. The exit\n"
             "status and signals are the program's own; 127 means that it was not found, and\n"
             "126 that it could not be run. 'vrampool report' then shows what happened.",
    .notes = "A SIZE is 512M, 8G, 1.5GiB or a number of bytes; units are powers of 1024.\n"
             "A TIME is 250ms, 1.5s, 2m, 1h or a number of seconds.",
    .flags = flags,
    .has_settings = true,
    .main = run,
};
