#include "bench/steps.h"

#include <err.h>
#include <signal.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/ptrace.h>
#include <sys/wait.h>
#include <unistd.h>

void steps_watch(double divisor)
{
    pid_t child = fork();
    if (child < 0 || (!child && ptrace(PTRACE_TRACEME, 0, NULL, NULL) != 0))
        err(EXIT_FAILURE, "cannot trace a child");
    if (!child)
        return;
    bool is_counting = false;
    long steps = 0;
    int status = 0;
    while (waitpid(child, &status, 0) == child && WIFSTOPPED(status)) {
        long signal = WSTOPSIG(status);
        is_counting ^= signal == SIGUSR1;
        steps += signal == SIGTRAP;
        ptrace(is_counting ? PTRACE_SINGLESTEP : PTRACE_CONT, child, NULL,
               (void *)(signal == SIGUSR1 || signal == SIGTRAP ? 0 : signal));
    }
    printf("instructions %.1f\n", (double)steps / divisor);
    exit(WIFEXITED(status) ? WEXITSTATUS(status) : EXIT_FAILURE);
}

void steps_mark(void)
{
    raise(SIGUSR1);
}
