/* gpu-check preloads this into every program, so that a crash or a hang leaves a native stack on
 * standard error. Nobody will be there with a debugger. */
#include <execinfo.h>
#include <signal.h>
#include <unistd.h>

#define MOST_FRAMES 48

static void print_stack(int number)
{
    void *frames[MOST_FRAMES];
    /* This loads the unwinder, and so could hang. Loading it earlier would force the system's
     * libgcc on a Python that has its own. */
    alarm(5);
    /* NOLINTBEGIN(bugprone-signal-handler): the process is lost anyway */
    backtrace_symbols_fd(frames, backtrace(frames, MOST_FRAMES), STDERR_FILENO);
    /* NOLINTEND(bugprone-signal-handler) */
    raise(number);
}

__attribute__((constructor)) static void catch_crashes(void)
{
    struct sigaction action = {.sa_handler = print_stack, .sa_flags = SA_RESETHAND | SA_NODEFER};
    sigaction(SIGSEGV, &action, NULL);
    sigaction(SIGBUS, &action, NULL);
    sigaction(SIGABRT, &action, NULL);
}
