/* Keeps the programs that the job starts on the simulator and under the guard. */
#include "base/fit_protocol.h"
#include "sim/guard/guard.h"

#include <alloca.h>
#include <stdlib.h>
#include <string.h>
#include <sys/auxv.h>
#include <unistd.h>

#define PRELOAD "LD_PRELOAD="
#define LIBRARY_PATH "LD_LIBRARY_PATH="
#define GUARD_FILE "/libvrampool-guard.so"
#define MOST_VARIABLES 64

/* What these start is no child of the job's, or loses the preload, so it would be the real job. */
static const char *const launchers[] = {
    /* Other hosts. */
    "ssh", "rsh", "pdsh", "clush", "mpirun", "mpiexec", "mpiexec.hydra", "orterun", "prterun",
    /* Schedulers. */
    "srun", "sbatch", "salloc", "qsub", "bsub", "jsrun", "aprun", "condor_submit", "ray", "kubectl",
    "sky", "modal",
    /* Containers, servers and other users on this host. */
    "docker", "podman", "apptainer", "singularity", "enroot", "tmux", "screen", "systemd-run",
    "sudo", NULL};

/* The starts of the other variables without which a program is not simulated. */
static const char *const needed[] = {"VPSIM_",
                                     "VRAMPOOL_",
                                     "TORCH_CUDNN_",
                                     "USE_PYTORCH_KERNEL_CACHE=",
                                     "TORCHINDUCTOR_CACHE_DIR=",
                                     "TRITON_CACHE_DIR=",
                                     NULL};

/* Copies, since a program may change its environment. There is no preload outside a job. */
static struct {
    char *preload, *simulator;
    char *variables[MOST_VARIABLES];
    size_t count;
} inherited;

static bool starts_with(const char *text, const char *start)
{
    return strncmp(text, start, strlen(start)) == 0;
}

static const char *value_in(char *const *environment, const char *name)
{
    for (; environment && *environment; environment++) {
        if (starts_with(*environment, name))
            return *environment + strlen(name);
    }
    return "";
}

static void refuse_launcher(const char *path, bool is_searched_for)
{
    const char *const *launcher = launchers, *name = basename(path);
    while (*launcher && strcmp(*launcher, name) != 0)
        launcher++;
    /* Python and shells try each folder of PATH in turn, and the program may be in none. */
    if (*launcher && ((is_searched_for && name == path) || access(path, X_OK) == 0))
        guard_refuse_launcher(*launcher);
}

void guard_watch_programs(void)
{
    /* No hook sees the job's first program start, nor one that execl() or Go has started. */
    const char *self = (const char *)getauxval(AT_EXECFN); // NOLINT(performance-no-int-to-ptr)
    if (self)
        refuse_launcher(self, true);

    const char *folders = value_in(environ, LIBRARY_PATH);
    inherited.simulator = strndup(folders, strcspn(folders, ":"));
    inherited.preload = inherited.simulator ? strdup(value_in(environ, PRELOAD)) : NULL;
    for (char **entry = environ; *entry && inherited.count < MOST_VARIABLES; entry++) {
        const char *const *start = needed;
        while (*start && !starts_with(*entry, *start))
            start++;
        if (*start && (inherited.variables[inherited.count] = strdup(*entry)))
            inherited.count++;
    }
}

static char *join(char *out, const char *name, const char *first, const char *second)
{
    stpcpy(stpcpy(stpcpy(stpcpy(out, name), first), *first && *second ? ":" : ""), second);
    return out;
}

/* This may run between vfork() and exec, so all that it makes is on the stack. */
int guard_start(const struct guard_program *program, char *const *environment)
{
    if (!inherited.preload)
        return program->start(program, environment);
    refuse_launcher(program->path, program->is_searched_for);

    /* Launch scripts set both afresh, as for tcmalloc or for a CUDA toolkit. */
    const char *preload = value_in(environment, PRELOAD);
    const char *folders = value_in(environment, LIBRARY_PATH);
    size_t length = strlen(inherited.simulator);
    bool has_simulator =
        strcspn(folders, ":") == length && starts_with(folders, inherited.simulator);
    char *new_preload = alloca(sizeof PRELOAD + strlen(preload) + 1 + strlen(inherited.preload));
    char *new_folders = alloca(sizeof LIBRARY_PATH + length + 1 + strlen(folders));

    size_t given = 0, count = 0;
    while (environment && environment[given])
        given++;
    char **whole = alloca((given + inherited.count + 3) * sizeof *whole);
    for (size_t at = 0; at < given; at++) {
        if (!starts_with(environment[at], PRELOAD) && !starts_with(environment[at], LIBRARY_PATH))
            whole[count++] = environment[at];
    }
    whole[count++] =
        join(new_preload, PRELOAD, preload, strstr(preload, GUARD_FILE) ? "" : inherited.preload);
    whole[count++] =
        join(new_folders, LIBRARY_PATH, has_simulator ? "" : inherited.simulator, folders);
    bool was_cleared = !*value_in(environment, VPSIM_FIT_FOLDER "=");
    for (size_t at = 0; was_cleared && at < inherited.count; at++)
        whole[count++] = inherited.variables[at];
    whole[count] = NULL;
    return program->start(program, whole);
}
