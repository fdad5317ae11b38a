/* The job is the child of a keeper process, which adopts every orphan of the job and in the end
 * kills them all. The keeper has a session of its own. So the terminal's Ctrl-C reaches only the
 * command, and never a handler of the job's that might save a checkpoint, and the keeper outlives
 * even a SIGKILL to the command's process group. */
#include "cli/fit/job.h"

#include "base/clock.h"
#include "base/fit_protocol.h"
#include "cli/common/command.h"
#include "cli/common/scratch.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/signalfd.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

static sigset_t held_signals, users_mask;

void vp_job_hold_signals(void)
{
    static const int fatal[] = {SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGPIPE};
    sigemptyset(&held_signals);
    for (size_t at = 0; at < sizeof fatal / sizeof *fatal; at++) {
        struct sigaction action;
        if (sigaction(fatal[at], NULL, &action) == 0 && action.sa_handler != SIG_IGN)
            sigaddset(&held_signals, fatal[at]);
    }
    signal(SIGCHLD, SIG_DFL);
    sigaddset(&held_signals, SIGCHLD);
    sigprocmask(SIG_BLOCK, &held_signals, &users_mask);
}

void vp_job_release_signals(void)
{
    sigprocmask(SIG_SETMASK, &users_mask, NULL);
}

static _Noreturn void become_program(const struct vp_job *job, struct vp_job_outcome *outcome)
{
    setpgid(0, 0);
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    setrlimit(RLIMIT_CORE, &(struct rlimit){0, 0});
    /* The simulator keeps loaded weights in the host's memory. If that runs out, the kernel is to
     * kill this job, and not the user's other work. */
    FILE *score = fopen("/proc/self/oom_score_adj", "we");
    if (score) {
        fputs("1000", score);
        fclose(score);
    }
    dup2(job->output, STDOUT_FILENO);
    dup2(job->errors, STDERR_FILENO);
    vp_job_release_signals();
    execvp(job->argv[0], job->argv);
    outcome->number = errno;
    outcome->ending = VP_JOB_NOT_STARTED;
    _exit(VP_EXIT_FAILURE);
}

static pid_t parent_of(pid_t pid)
{
    char path[32], line[256] = "";
    snprintf(path, sizeof path, "/proc/%d/stat", pid);
    FILE *file = fopen(path, "re");
    if (!file)
        return 0;
    size_t length = fread(line, 1, sizeof line - 1, file);
    fclose(file);
    /* The line is "PID (NAME) STATE PARENT ...", and the name may hold anything. */
    const char *end = memrchr(line, ')', length);
    return end && strlen(end) > 4 ? (pid_t)strtol(end + 4, NULL, 10) : 0;
}

/* Returns how many it killed. A child's PID cannot pass to another process until we reap it. */
static int kill_children(struct vp_job_outcome *outcome)
{
    int count = 0;
    DIR *processes = opendir("/proc");
    for (const struct dirent *entry; processes && (entry = readdir(processes));) {
        pid_t pid = (pid_t)strtol(entry->d_name, NULL, 10);
        if (pid <= 0 || parent_of(pid) != getpid() || waitpid(pid, NULL, WNOHANG) != 0 ||
            kill(pid, SIGKILL) != 0)
            continue;
        count++;
        if (outcome->straggler_count < VP_MOST_STRAGGLERS)
            outcome->stragglers[outcome->straggler_count++] = pid;
    }
    if (processes)
        closedir(processes);
    return count;
}

/* Parents die before their children, so none sees a child end and goes on to its next command. */
static void kill_descendants(struct vp_job_outcome *outcome)
{
    for (int idle_rounds = 0; idle_rounds < 2;) {
        int count = kill_children(outcome);
        idle_rounds = count ? 0 : idle_rounds + 1;
        while (count--)
            wait(NULL);
    }
}

/* Returns whether the program has ended. */
static bool reap(pid_t program, struct vp_job_outcome *outcome)
{
    int status;
    for (pid_t pid; (pid = waitpid(-1, &status, WNOHANG)) > 0;) {
        if (pid != program)
            continue;
        if (outcome->ending != VP_JOB_NOT_STARTED) {
            outcome->ending = WIFEXITED(status) ? VP_JOB_EXITED : VP_JOB_SIGNALED;
            outcome->number = WIFEXITED(status) ? WEXITSTATUS(status) : WTERMSIG(status);
        }
        return true;
    }
    return false;
}

/* Returns false if the keeper was told to stop. */
static bool watch(const struct vp_job *job, pid_t program, struct pollfd events[static 2],
                  struct vp_job_outcome *outcome)
{
    int64_t start = vp_clock_now();
    struct signalfd_siginfo received = {.ssi_signo = SIGCHLD};
    while (received.ssi_signo == SIGCHLD) {
        outcome->duration_ns = vp_clock_now() - start;
        if (reap(program, outcome))
            return true;
        int64_t left = job->timeout_ns - outcome->duration_ns;
        if (left <= 0 || events[1].revents) {
            if (events[1].revents)
                outcome->ending = VP_JOB_ASKED_TO_END;
            break;
        }
        ppoll(events, 2, &(struct timespec){left / VP_SECOND, left % VP_SECOND}, NULL);
        if (events[0].revents && read(events[0].fd, &received, sizeof received) < 0)
            break;
    }
    kill(-program, SIGKILL);
    return received.ssi_signo == SIGCHLD;
}

static int keep(const struct vp_job *job, pid_t command, struct vp_job_outcome *outcome)
{
    char pipe[PATH_MAX];
    snprintf(pipe, sizeof pipe, "%s/" VPSIM_FIT_PIPE, job->folder);
    sigaddset(&held_signals, SIGTERM);
    sigprocmask(SIG_BLOCK, &held_signals, NULL);
    setsid();
    prctl(PR_SET_PDEATHSIG, SIGTERM);
    mkfifo(pipe, 0600);
    struct pollfd events[] = {{signalfd(-1, &held_signals, SFD_CLOEXEC), POLLIN, 0},
                              {open(pipe, O_RDWR | O_CLOEXEC), POLLIN, 0}};
    bool is_ready = getppid() == command && events[0].fd >= 0 && events[1].fd >= 0 &&
                    prctl(PR_SET_CHILD_SUBREAPER, 1) == 0;
    pid_t program = is_ready ? fork() : -1;
    if (program == 0)
        become_program(job, outcome);
    if (program < 0) {
        vp_tell("cannot start the job: %s", strerror(errno));
        return VP_EXIT_FAILURE;
    }
    setpgid(program, program);
    bool has_ended = watch(job, program, events, outcome);
    kill_descendants(outcome);
    if (getppid() != command)
        vp_scratch_remove(job->folder);
    return has_ended ? VP_EXIT_OK : VP_EXIT_FAILURE;
}

static bool wait_for(pid_t keeper)
{
    int status, fatal = 0;
    while (waitpid(keeper, &status, WNOHANG) == 0) {
        int received = sigwaitinfo(&held_signals, NULL);
        if (received > 0 && received != SIGCHLD) {
            fatal = received;
            kill(keeper, SIGTERM);
        }
    }
    if (fatal)
        raise(fatal); /* it waits for vp_job_release_signals */
    return !fatal && status == 0;
}

bool vp_job_run(const struct vp_job *job, struct vp_job_outcome *outcome)
{
    struct vp_job_outcome *shared =
        mmap(NULL, sizeof *shared, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    if (shared == MAP_FAILED) {
        vp_tell("cannot start the job: %s", strerror(errno));
        return false;
    }
    shared->ending = VP_JOB_TIMED_OUT;
    fflush(NULL);
    pid_t command = getpid(), keeper = fork();
    if (keeper == 0)
        _exit(keep(job, command, shared));
    if (keeper < 0)
        vp_tell("cannot start the job: %s", strerror(errno));
    bool has_ended = keeper > 0 && wait_for(keeper);
    *outcome = *shared;
    munmap(shared, sizeof *shared);
    return has_ended;
}
