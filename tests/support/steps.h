/* For programs whose arguments are steps: each a name from a table, with =NUMBER if it takes one.
 */
#ifndef VP_TESTS_TRACE_STEPS_H
#define VP_TESTS_TRACE_STEPS_H

#include <signal.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define SCENARIO __attribute__((noinline)) static void
/* clang-format off */
#define STEP(name) {#name, name}
/* clang-format on */

struct step {
    const char *name;
    void (*run)(long);
};

SCENARIO sleep_ms(long ms)
{
    usleep((useconds_t)ms * 1000);
}

SCENARIO die(long unused)
{
    (void)unused;
    raise(SIGKILL);
}

/* A macro, so that main is each step's caller in the stacks. Other arguments are ignored. */
#define RUN_STEPS(steps, argc, argv)                                                               \
    for (int at = 1; at < (argc); at++)                                                            \
        for (size_t step = 0; step < sizeof(steps) / sizeof *(steps); step++)                      \
            if (names_step((argv)[at], &(steps)[step]))                                            \
    (steps)[step].run(number_in((argv)[at]))

static bool names_step(const char *argument, const struct step *step)
{
    size_t length = strcspn(argument, "=");
    return strlen(step->name) == length && !strncmp(step->name, argument, length);
}

static long number_in(const char *argument)
{
    const char *equals = strchr(argument, '=');
    return equals ? strtol(equals + 1, NULL, 10) : 0;
}

#endif
