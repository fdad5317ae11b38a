#include "bench/steps.h"

#include <err.h>
#include <pthread.h>
#include <signal.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/ptrace.h>
#include <sys/wait.h>
#include <unistd.h>

/* The parent is a fork, so this and the functions have the same addresses in both. */
static volatile long batch_operations;

struct tally {
    long instructions, locks, atomics;
};

static bool takes_lock(const void *code)
{
    return code == pthread_mutex_lock || code == pthread_mutex_trylock ||
           code == pthread_rwlock_rdlock || code == pthread_rwlock_wrlock ||
           code == pthread_spin_lock;
}

enum atomic {
    NOT_ATOMIC,
    UPDATES,  /* by a LOCK prefix */
    EXCHANGES /* as taking one of the library's own locks does */
};

static enum atomic atomic_at(pid_t child, void *code)
{
#ifdef __x86_64__
    unsigned long bytes = (unsigned long)ptrace(PTRACE_PEEKTEXT, child, code, NULL);
    while ((bytes & 0xf0) == 0x40 || (bytes & 0xfc) == 0x64) /* REX, segment and size prefixes */
        bytes >>= 8;
    if ((bytes & 0xfe) == 0x86 && (bytes & 0xc000) != 0xc000)
        return EXCHANGES;
    return (bytes & 0xff) == 0xf0 ? UPDATES : NOT_ATOMIC;
#else
    (void)child, (void)code;
    return NOT_ATOMIC;
#endif
}

static void count_step(pid_t child, struct tally *tally)
{
    siginfo_t trap = {0};
    ptrace(PTRACE_GETSIGINFO, child, NULL, &trap);
    tally->instructions++;
    enum atomic atomic = atomic_at(child, trap.si_addr);
    tally->locks += takes_lock(trap.si_addr) || atomic == EXCHANGES;
    tally->atomics += atomic != NOT_ATOMIC;
}

/* A batch without operations shows what the marks themselves take. */
static void end_batch(pid_t child, struct tally tally)
{
    static struct tally marks;
    double operations = (double)ptrace(PTRACE_PEEKDATA, child, &batch_operations, NULL);
    if (operations == 0) {
        marks = tally;
        return;
    }
    printf("instructions %.1f\nlocks %.2f\natomics %.2f\n",
           (double)(tally.instructions - marks.instructions) / operations,
           (double)(tally.locks - marks.locks) / operations,
           (double)(tally.atomics - marks.atomics) / operations);
}

static _Noreturn void follow(pid_t child)
{
    struct tally tally = {0};
    bool is_counting = false;
    int status = 0;
    while (waitpid(child, &status, 0) == child && WIFSTOPPED(status)) {
        long signal = WSTOPSIG(status);
        if (signal == SIGTRAP)
            count_step(child, &tally);
        if (signal == SIGUSR1 && is_counting) {
            end_batch(child, tally);
            tally = (struct tally){0};
        }
        is_counting ^= signal == SIGUSR1;
        ptrace(is_counting ? PTRACE_SINGLESTEP : PTRACE_CONT, child, NULL,
               (void *)(signal == SIGUSR1 || signal == SIGTRAP ? 0 : signal));
    }
    exit(WIFEXITED(status) ? WEXITSTATUS(status) : EXIT_FAILURE);
}

void steps_watch(void)
{
    pid_t child = fork();
    if (child < 0 || (!child && ptrace(PTRACE_TRACEME, 0, NULL, NULL) != 0))
        err(EXIT_FAILURE, "cannot trace a child");
    if (child)
        follow(child);
    steps_begin();
    steps_end(0);
}

void steps_begin(void)
{
    raise(SIGUSR1);
}

void steps_end(long operations)
{
    batch_operations = operations;
    raise(SIGUSR1);
}
