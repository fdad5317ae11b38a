/* trouble KIND [ARGUMENT]: works, makes one kind of trouble for the library, works on, and prints
 * "done". */
#include "faults/workload.h"

#include <err.h>
#include <errno.h>
#include <fcntl.h>
#include <link.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <stddef.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

enum {
    MOST_DESCRIPTORS = 700,
    SEVERAL_SAMPLES_US = 30000
};

static const char *self, *argument;

static void none(void)
{
}

static void run_command(void)
{
    if (system(argument) != 0) /* NOLINT(cert-env33-c): the test's own command */
        errx(EXIT_FAILURE, "%s failed", argument);
}

/* The kernel refuses every write but those to the standard streams. */
static void fill_disk(void)
{
    struct sock_filter rules[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_write, 0, 3),
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, args)),
        BPF_JUMP(BPF_JMP | BPF_JGT | BPF_K, 100, 0, 1),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | ENOSPC),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
    };
    struct sock_fprog filter = {sizeof rules / sizeof *rules, rules};
    if (prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) != 0 ||
        syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, SECCOMP_FILTER_FLAG_TSYNC, &filter) != 0)
        err(EXIT_FAILURE, "seccomp");
}

static void limit_file_size(void)
{
    rlim_t bytes = strtoul(argument, NULL, 10);
    signal(SIGXFSZ, SIG_DFL);
    if (setrlimit(RLIMIT_FSIZE, &(struct rlimit){bytes, bytes}) != 0)
        err(EXIT_FAILURE, "setrlimit");
}

/* As a daemon does. Every number, that of standard error too, then becomes the file "data". */
static void close_descriptors(void)
{
    for (int fd = STDERR_FILENO; fd < MOST_DESCRIPTORS; fd++)
        syscall(SYS_close, fd);
    usleep((useconds_t)strtoul(argument, NULL, 10));
    int data = open("data", O_WRONLY | O_CREAT, 0600);
    for (int fd = STDERR_FILENO; fd < MOST_DESCRIPTORS; fd++)
        syscall(SYS_dup3, data, fd, 0);
}

static void lose_stderr_reader(void)
{
    signal(SIGPIPE, SIG_DFL);
}

/* A thread of ours that let the signal in would end the process. */
static void wait_for_signals(void)
{
    sigset_t wanted;
    sigemptyset(&wanted);
    sigaddset(&wanted, SIGTERM);
    pthread_sigmask(SIG_BLOCK, &wanted, NULL);
    for (int round = 0, number = 0; round < 20; round++) {
        kill(getpid(), SIGTERM);
        usleep(1000);
        sigwait(&wanted, &number);
    }
}

static atomic_int turns;

/* Errors are not checked: the process may be ending. */
static void *allocate_for_ever(void *context)
{
    cuCtxSetCurrent(context);
    for (CUdeviceptr block = 0;; turns++) {
        if (cuMemAlloc(&block, BLOCK_BYTES << turns % 3) == CUDA_SUCCESS) {
            cuMemsetD8Async(block, 0, BLOCK_BYTES, NULL);
            cuMemFree(block);
        }
    }
    return NULL;
}

static void start_allocating_threads(void)
{
    CUcontext context = vp_use_device(0);
    for (int count = 0; count < 3; count++) {
        pthread_t thread;
        if (pthread_create(&thread, NULL, allocate_for_ever, context) != 0)
            errx(EXIT_FAILURE, "cannot start a thread");
        pthread_detach(thread);
    }
    while (turns < 30)
        usleep(1000);
}

static void exec_beside_threads(void)
{
    start_allocating_threads();
    execl(self, self, "none", NULL);
    err(EXIT_FAILURE, "exec");
}

static void fork_beside_threads(void)
{
    start_allocating_threads();
    for (int count = 0, status = 0; count < 20; count++) {
        if (fork() == 0) {
            VP_EXPECT(CUDA_ERROR_NOT_INITIALIZED, cuMemAlloc(&(CUdeviceptr){0}, BLOCK_BYTES));
            exit(0);
        }
        if (wait(&status) < 0 || status != 0)
            errx(EXIT_FAILURE, "a child ended with status %#x", (unsigned)status);
    }
}

static int allocate_on_another_thread(struct dl_phdr_info *object, size_t size, void *unused)
{
    (void)object, (void)size, (void)unused;
    for (int seen = turns; turns < seen + 30;)
        usleep(1000);
    return 1;
}

/* A fork can inherit this lock, and Python can hold it while it waits for another thread. */
static void hold_loader_lock(void)
{
    start_allocating_threads();
    dl_iterate_phdr(allocate_on_another_thread, NULL);
}

static const struct kind {
    const char *name;
    void (*make)(void);
} kinds[] = {
    {"none", none},
    {"command", run_command},
    {"full_disk", fill_disk},
    {"size_limit", limit_file_size},
    {"close_all", close_descriptors},
    {"broken_pipe", lose_stderr_reader},
    {"signals", wait_for_signals},
    {"exit", start_allocating_threads},
    {"exec", exec_beside_threads},
    {"fork", fork_beside_threads},
    {"loader", hold_loader_lock},
};

int main(int argc, char **argv)
{
    const struct kind *kind = kinds, *end = kinds + sizeof kinds / sizeof *kinds;
    while (argc > 1 && kind < end && strcmp(argv[1], kind->name) != 0)
        kind++;
    if (argc < 2 || kind == end)
        errx(2, "Usage: trouble KIND [ARGUMENT]");
    self = argv[0];
    argument = argv[2];

    if (getenv("TROUBLE_FIRST"))
        kind->make();
    vp_use_device(0);
    work(2);
    if (!getenv("TROUBLE_FIRST"))
        kind->make();
    usleep(SEVERAL_SAMPLES_US);
    work(2);
    puts("done");
    return 0;
}
