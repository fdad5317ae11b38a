/* The diagnosis needs the whole trace and its symbols, so the command makes it.
 *
 * The program must not notice. A child that execs sends SIGCHLD and shows in wait(), so we clone a
 * go-between that does neither: it has no exit signal and never execs. It shares our memory while
 * this thread is suspended, but has descriptors and signal handlers of its own. It starts the
 * command and collects its output, and an alarm ends it if that takes too long. */
#include "runtime/service/oom_summary.h"

#include "base/message.h"
#include "base/quantity.h"
#include "library_layout.h"
#include "runtime/service/oom.h"

#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <sched.h>
#include <signal.h>
#include <spawn.h>
#include <stdio.h>
#include <sys/auxv.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#define DEADLINE_S 10
#define STACK_BYTES (256 << 10)
#define OUTPUT_BYTES 8192

/* glibc's clone by its other name. ThreadSanitizer's wrapper would take it for a fork. */
extern __typeof__(clone) plain_clone __asm__("__clone");

struct job {
    char stack[STACK_BYTES];
    char command[PATH_MAX];
    const char *log;
    bool succeeded;
    char output[OUTPUT_BYTES];
};

/* The command that was installed or built with this library. A relative path to us would lead
 * elsewhere after a chdir. */
static bool find_command(char command[static PATH_MAX])
{
    static const char *const folders[] = {VP_LIB_TO_BIN, "../cli"};
    Dl_info self;
    if (getauxval(AT_SECURE) || !dladdr(folders, &self) || self.dli_fname[0] != '/')
        return false;
    int length = (int)(strrchr(self.dli_fname, '/') - self.dli_fname);
    for (size_t at = 0; at < sizeof folders / sizeof *folders; at++) {
        struct vp_text path = vp_text_over(command, PATH_MAX);
        vp_text_add(&path, "%.*s/%s/vrampool", length, self.dli_fname, folders[at]);
        if (!path.overflowed && access(command, X_OK) == 0)
            return true;
    }
    return false;
}

/* Gives the end to read from. Nothing of the program's stays open. These are raw system calls, as
 * a sanitizer's wrappers would take our descriptors for the program's. */
static long redirect(void)
{
    int ends[2];
    for (int descriptor = STDIN_FILENO; descriptor <= STDERR_FILENO; descriptor++)
        syscall(SYS_close, descriptor);
#ifdef SYS_close_range
    syscall(SYS_close_range, 0U, ~0U, 0U);
#endif
    /* Each call takes the lowest free descriptors, so the pipe is 0 and 1. */
    if (syscall(SYS_pipe2, ends, 0) != 0 ||
        syscall(SYS_openat, AT_FDCWD, "/dev/null", O_RDWR) != STDERR_FILENO)
        return -1;
    long output = syscall(SYS_fcntl, STDIN_FILENO, F_DUPFD_CLOEXEC, 0);
    return syscall(SYS_dup3, STDERR_FILENO, STDIN_FILENO, 0) < 0 ? -1 : output;
}

static int go_between(void *argument)
{
    struct job *job = argument;
    sigset_t others;
    sigfillset(&others);
    sigdelset(&others, SIGALRM);
    signal(SIGALRM, SIG_DFL);
    signal(SIGCHLD, SIG_DFL);
    sigprocmask(SIG_SETMASK, &others, NULL);
    alarm(DEADLINE_S);

    char *arguments[] = {"vrampool", "explain", "--", (char *)job->log, NULL}, *nothing[] = {NULL};
    pid_t child;
    int status;
    long output = redirect();
    if (output < 0 || posix_spawn(&child, job->command, NULL, NULL, arguments, nothing) != 0)
        return 0;
    syscall(SYS_close, STDOUT_FILENO);
    size_t length = 0;
    for (ssize_t got;
         (got = syscall(SYS_read, output, job->output + length, OUTPUT_BYTES - 1 - length)) > 0;)
        length += (size_t)got;
    syscall(SYS_close, output);
    job->succeeded = waitpid(child, &status, 0) == child && status == 0 && length;
    return 0;
}

static void run(struct job *job)
{
    sigset_t all, old_mask;
    sigfillset(&all);
    sigprocmask(SIG_SETMASK, &all, &old_mask);
    int child = plain_clone(go_between, job->stack + STACK_BYTES, CLONE_VM | CLONE_VFORK, job);
    if (child > 0)
        waitpid(child, NULL, __WCLONE);
    sigprocmask(SIG_SETMASK, &old_mask, NULL);
}

static bool say_diagnosis(const char *log)
{
    struct job *job =
        mmap(NULL, sizeof *job, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (job == MAP_FAILED)
        return false;
    job->log = log;
    if (find_command(job->command))
        run(job);
    bool succeeded = job->succeeded;
    for (char *rest = job->output, *line; succeeded && (line = strsep(&rest, "\n")) && *line;)
        vp_say("%s", line);
    munmap(job, sizeof *job);
    return succeeded;
}

static void say_figures(const struct vp_oom_record *error)
{
    bool knows_free = error->free_bytes != VP_UNMEASURED;
    vp_say("device %d: out of memory: %s was refused%s, with %s owned%s%s%s; 'vrampool report' "
           "says why",
           error->device, error->call ? error->call : vp_size_label(error->requested_bytes).text,
           error->cause == VP_BY_LIMIT ? " by the limit" : "",
           vp_size_label(error->gauges.owned).text, knows_free ? " and " : "",
           knows_free ? vp_size_label(error->free_bytes).text : "", knows_free ? " free" : "");
}

void vp_oom_say_summary(const char *log, int exit_status)
{
    int saved_errno = errno;
    struct vp_oom_record error;
    bool went_on;
    uint64_t fatal = 0;
    VP_EACH_DEVICE (device, VP_ALL_DEVICES) {
        uint64_t errors = vp_oom_last_error(device, &error, &went_on);
        if (errors && (exit_status > 0 || !went_on))
            fatal |= device->bit;
        if (errors && went_on)
            vp_say("device %d: %" PRIu64 " out-of-memory error%s, after which the program went on",
                   device->facts.ordinal, errors, errors == 1 ? "" : "s");
    }
    if (fatal && log && say_diagnosis(log))
        fatal = 0;
    VP_EACH_DEVICE (device, fatal) {
        vp_oom_last_error(device, &error, &went_on);
        say_figures(&error);
    }
    errno = saved_errno;
}
