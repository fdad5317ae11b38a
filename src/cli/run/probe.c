#include "cli/run/probe.h"

#include "analyze/files/sources.h"
#include "analyze/model/labels.h"
#include "base/clock.h"
#include "base/quantity.h"
#include "cli/common/command.h"
#include "cli/common/scratch.h"
#include "cli/run/launch.h"
#include "cli/run/simulation.h"

#include <errno.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#define DEFAULT_TIMEOUT_NS (60 * VP_SECOND)
#define POLL_NS (5 * VP_MS)
#define DYING_NS (2 * VP_SECOND)

struct request {
    bool json;
    int64_t timeout_ns;
    struct vp_simulation simulation;
};

struct supervisor {
    struct vp_probe *probe;
    int memory; /* the descriptor behind it */
    int64_t timeout_ns;
    char scratch[PATH_MAX];
};

static const char crash_advice[] = "Run nvidia-smi, look for Xid errors in dmesg, and check that "
                                   "LD_LIBRARY_PATH leads to the right driver.";
static const char library_advice[] = "Run a program with 'vrampool run --verbosity debug', and "
                                     "check that LD_PRELOAD names a libvrampool.so that exists.";

static void become_worker(const struct supervisor *supervisor)
{
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    setrlimit(RLIMIT_CORE, &(struct rlimit){0, 0});
    /* What a driver prints must not get into the JSON. */
    dup2(STDERR_FILENO, STDOUT_FILENO);
    dup2(supervisor->memory, STDIN_FILENO);
    execl("/proc/self/exe", "vrampool", vp_probe_worker_command.name, NULL);
    _exit(VP_EXIT_FAILURE);
}

/* False if the worker has made no progress for `timeout_ns`. */
static bool await_worker(const struct vp_probe *probe, pid_t worker, int64_t timeout_ns,
                         int *status)
{
    int progress = probe->progress;
    for (int64_t since = vp_clock_now(); waitpid(worker, status, WNOHANG) == 0;) {
        if (probe->progress != progress) {
            progress = probe->progress;
            since = vp_clock_now();
        } else if (vp_clock_now() - since > timeout_ns) {
            return false;
        }
        vp_clock_sleep(POLL_NS);
    }
    return true;
}

static bool run_worker(const struct supervisor *supervisor, int task)
{
    struct vp_probe *probe = supervisor->probe;
    probe->task = task;
    probe->finished = false;
    snprintf(probe->step, sizeof probe->step, "the start of the probe");
    struct vp_outcome *outcome = vp_probe_outcome(probe);

    pid_t worker = fork();
    if (worker == 0)
        become_worker(supervisor);
    if (worker < 0)
        return vp_outcome_fail(outcome, VP_VERDICT_FAULT, "Check 'ulimit -u' and free memory.",
                               "cannot start a process: %s", strerror(errno));
    int status = 0;
    if (!await_worker(probe, worker, supervisor->timeout_ns, &status)) {
        kill(worker, SIGKILL);
        await_worker(probe, worker, DYING_NS, &status); /* one stuck in the kernel never dies */
        return vp_outcome_fail(outcome, VP_VERDICT_FAULT, crash_advice,
                               "%s hung: no answer in %s (see --timeout)", probe->step,
                               vp_label_seconds((double)supervisor->timeout_ns / VP_SECOND).text);
    }
    if (WIFSIGNALED(status))
        return vp_outcome_fail(outcome, VP_VERDICT_FAULT, crash_advice, "%s crashed: %s",
                               probe->step, strsignal(WTERMSIG(status)));
    if (WEXITSTATUS(status) != 0 || !probe->finished)
        return vp_outcome_fail(outcome, VP_VERDICT_FAULT, crash_advice,
                               "%s ended the process with status %d", probe->step,
                               WEXITSTATUS(status));
    return outcome->verdict == VP_VERDICT_OK;
}

static void check_pool(const char *logs, struct vp_probe_device *device)
{
    struct vp_model model = {0};
    vp_sources_read(logs, NULL, &model);
    const struct vp_model_device *logged = model.processes ? model.processes->devices : NULL;
    if (!logged)
        vp_outcome_fail(&device->outcome, VP_VERDICT_FAULT, library_advice,
                        "the library logged none of the calls");
    else if (strstr(logged->figures.pool_off_reason, VP_POOL_WOULD_WAIT))
        snprintf(device->pool_off_reason, sizeof device->pool_off_reason, "%s",
                 logged->figures.pool_off_reason);
    else if (logged->figures.pool_hits < 1)
        vp_outcome_fail(&device->outcome, VP_VERDICT_FAULT, library_advice,
                        "the pool did not reuse a freed block%s%s",
                        *logged->figures.pool_off_reason ? ": " : "",
                        logged->figures.pool_off_reason);
    else
        device->checks_passed++;
    vp_model_free(&model);
}

/* The user's settings could turn off the very things that are tried. */
static void forget_settings(void)
{
    for (const struct vp_option *option = vp_options; option->name; option++)
        unsetenv(option->name);
}

static bool try_devices(const struct supervisor *supervisor)
{
    struct vp_probe *probe = supervisor->probe;
    forget_settings();
    if (!vp_launch_preload() || !vp_launch_setenv("VRAMPOOL_VERBOSITY", "quiet") ||
        !vp_launch_setenv("VRAMPOOL_DECAY", "1h"))
        return false;
    for (int ordinal = 0; ordinal < probe->device_count; ordinal++) {
        struct vp_probe_device *device = &probe->devices[ordinal];
        char logs[PATH_MAX + 32];
        snprintf(logs, sizeof logs, "%s/logs-%d", supervisor->scratch, ordinal);
        if (!vp_launch_setenv("VRAMPOOL_DIR", "%s", logs))
            return false;
        if (run_worker(supervisor, ordinal))
            check_pool(logs, device);
        if (device->outcome.verdict != VP_VERDICT_OK)
            vp_outcome_fail(&probe->outcome, VP_VERDICT_FAULT, device->outcome.advice,
                            "on GPU %d, %s", ordinal, device->outcome.problem);
    }
    return true;
}

/* The survey goes without the library, so that a fault in it is the driver's alone. */
static bool investigate(struct supervisor *supervisor, const struct vp_simulation *simulation)
{
    if (!vp_scratch_make(supervisor->scratch))
        return false;
    bool done = (!simulation->wanted || vp_simulation_enter(simulation, supervisor->scratch)) &&
                vp_launch_setenv("VRAMPOOL_DISABLE", "1") &&
                (!run_worker(supervisor, VP_PROBE_SURVEY) || try_devices(supervisor));
    vp_scratch_remove(supervisor->scratch);
    return done;
}

static bool share_memory(struct supervisor *supervisor)
{
    supervisor->memory = memfd_create("vrampool-probe", 0);
    supervisor->probe = MAP_FAILED;
    if (supervisor->memory >= 0 && ftruncate(supervisor->memory, sizeof *supervisor->probe) == 0)
        supervisor->probe = mmap(NULL, sizeof *supervisor->probe, PROT_READ | PROT_WRITE,
                                 MAP_SHARED, supervisor->memory, 0);
    if (supervisor->probe == MAP_FAILED)
        vp_tell("cannot make shared memory: %s", strerror(errno));
    return supervisor->probe != MAP_FAILED;
}

static int probe_main(const struct vp_command *command, int argc, char **argv)
{
    struct request request = {.timeout_ns = DEFAULT_TIMEOUT_NS};
    struct vp_operands operands;
    int status = vp_flags_read(command, argc, argv, &request, &operands);
    if (status != VP_GO_ON)
        return status;
    if (operands.count)
        return vp_usage_error(command, "unexpected argument '%s'", operands.words[0]);
    if (!vp_simulation_check(command, &request.simulation))
        return VP_EXIT_USAGE;

    struct supervisor supervisor = {.timeout_ns = request.timeout_ns};
    signal(SIGCHLD, SIG_DFL); /* if the parent ignored it, a worker's status would be lost */
    if (!share_memory(&supervisor) || !investigate(&supervisor, &request.simulation))
        return VP_EXIT_FAILURE;
    if (request.json)
        vp_probe_print_json(supervisor.probe);
    else
        vp_probe_print_text(supervisor.probe);
    return supervisor.probe->outcome.verdict == VP_VERDICT_OK ? VP_EXIT_OK : VP_EXIT_FAILURE;
}

static bool take_timeout(const struct vp_given_flag *given, void *field)
{
    int64_t *ns = field;
    return (vp_parse_time(given->value, ns) && *ns > 0) ||
           vp_flag_refuse(given, "a time above 0, such as 30s");
}

#define FIELD(name) offsetof(struct request, name)

static const struct vp_flag flags[] = {
    {"json", NULL, "print JSON", vp_take_switch, .offset = FIELD(json)},
    {"timeout", "TIME", "give up on a driver call after this long; default 60s", take_timeout,
     .offset = FIELD(timeout_ns)},
    {.include = vp_simulation_flags, .offset = FIELD(simulation)},
    {0},
};

const struct vp_command vp_probe_command = {
    .name = "probe",
    .summary = "check the driver, the devices and the library",
    .usage = "[FLAG...]",
    .about = "Describes the driver and its devices. On each it tries a context, a stream and a\n"
             "pooled copy through the preloaded library. It leaves no log.",
    .notes = "The exit status is 0 when every device works, and 1 for no driver, no device or\n"
             "a fault.",
    .flags = flags,
    .main = probe_main,
};
