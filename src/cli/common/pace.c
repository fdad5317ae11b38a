#include "cli/common/pace.h"

#include "base/clock.h"
#include "base/quantity.h"

#include <poll.h>
#include <signal.h>
#include <unistd.h>

#define SHORTEST_INTERVAL (10 * VP_MS)

static volatile sig_atomic_t stopping;
static sigset_t while_waiting;

bool vp_take_interval(const struct vp_given_flag *given, void *field)
{
    int64_t *ns = field;
    return (vp_parse_time(given->value, ns) && *ns >= SHORTEST_INTERVAL) ||
           vp_flag_refuse(given, "a time from 10ms up, such as 500ms or 5s");
}

static void stop(int number)
{
    (void)number;
    stopping = true;
}

void vp_pace_begin(void)
{
    static const int numbers[] = {SIGINT, SIGTERM, SIGHUP, SIGQUIT};
    sigset_t held;
    sigemptyset(&held);
    for (size_t at = 0; at < sizeof numbers / sizeof *numbers; at++) {
        sigaddset(&held, numbers[at]);
        if (signal(numbers[at], stop) == SIG_IGN) /* as under nohup */
            signal(numbers[at], SIG_IGN);
    }
    sigprocmask(SIG_BLOCK, &held, &while_waiting);
}

bool vp_pace_wait(int64_t ns, int keys)
{
    struct pollfd input = {.fd = keys, .events = POLLIN};
    struct timespec span = {ns / VP_SECOND, ns % VP_SECOND};
    char key = 'q';
    if (!stopping && ppoll(&input, 1, &span, &while_waiting) > 0)
        return read(keys, &key, 1) == 1 && key != 'q';
    return !stopping;
}
