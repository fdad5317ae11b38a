/* trim, sleep and wake: one request each to a running process's control socket. */
#include "base/control_protocol.h"
#include "base/quantity.h"
#include "base/text.h"
#include "cli/common/flags.h"
#include "cli/control/target.h"

#include <errno.h>
#include <inttypes.h>
#include <limits.h>
#include <poll.h>
#include <stdlib.h>
#include <unistd.h>

#define LOOK_MS 50
#define LEAST_WAIT (5 * VP_SECOND)
/* Time for a process whose program closed the socket to open another. */
#define REOPENING (500 * VP_MS)

struct answer {
    size_t length;
    char text[VP_CONTROL_REPORT_BYTES + 64];
};

/* Once the process has begun to answer, there is no limit: moving memory takes what it takes.
 * Returns 0 or an errno value. */
static int receive(int fd, pid_t pid, int64_t start, int64_t wait_ns, struct answer *answer)
{
    for (int stopped_looks = 0; answer->length < sizeof answer->text - 1;) {
        if (poll(&(struct pollfd){.fd = fd, .events = POLLIN}, 1, LOOK_MS) > 0) {
            size_t room = sizeof answer->text - 1 - answer->length;
            ssize_t got = recv(fd, answer->text + answer->length, room, 0);
            if (got <= 0)
                break;
            answer->length += (size_t)got;
            continue;
        }
        /* A tracer stops a process for moments at a time. */
        stopped_looks = vp_target_can_answer(pid) ? 0 : stopped_looks + 1;
        if (stopped_looks > 10 || (!answer->length && vp_clock_now() - start > wait_ns))
            return EAGAIN;
    }
    return answer->length ? 0 : ECONNRESET;
}

/* Returns 0 or an errno value. It asks again only while nothing has been taken up. */
static int exchange(pid_t pid, const char *request, int64_t wait_ns, struct answer *answer)
{
    int64_t start = vp_clock_now(), last_seen = start;
    while (vp_target_can_answer(pid)) {
        int fd = vp_target_connect(pid);
        int error = -fd;
        if (fd >= 0) {
            /* If this fails, a refusal may be waiting to be read. */
            send(fd, request, strlen(request), MSG_NOSIGNAL);
            error = receive(fd, pid, start, wait_ns, answer);
            close(fd);
            last_seen = vp_clock_now();
        }
        bool may_pass = error == ENOENT
                            ? vp_clock_now() - last_seen < REOPENING && vp_target_has_library(pid)
                            : error == EAGAIN || error == ECONNRESET;
        if (!may_pass || answer->length || vp_clock_now() - start > wait_ns)
            return error;
        vp_clock_sleep(LOOK_MS * VP_MS);
    }
    return EAGAIN;
}

static void print_line(pid_t pid, const char *line)
{
    char safe[4096];
    struct vp_text text = vp_text_over(safe, sizeof safe);
    vp_text_printable(&text, line, sizeof safe / 5);
    printf("%d: %s\n", pid, safe);
}

static bool show(const char *verb, pid_t pid, char *answer)
{
    char *rest = NULL;
    const char *version = strtok_r(answer, "\n", &rest);
    if (!version || strcmp(version, VP_CONTROL_VERSION) != 0) {
        vp_tell("process %d speaks another protocol; use the command that came with its library",
                pid);
        return false;
    }
    const char *status = strtok_r(NULL, "\n", &rest);
    if (!status) {
        vp_tell("process %d hung up before it had finished", pid);
        return false;
    }
    bool is_done = strcmp(status, "ok") == 0;
    const char *line = strtok_r(NULL, "\n", &rest);
    for (line = line ? line : status; line; line = strtok_r(NULL, "\n", &rest)) {
        if (is_done)
            print_line(pid, line);
        else
            vp_tell("%s %d: %s", verb, pid, line);
    }
    return is_done;
}

static bool ask(const char *verb, pid_t pid, int64_t timeout_ns)
{
    char request[VP_CONTROL_REQUEST_BYTES];
    snprintf(request, sizeof request, VP_CONTROL_VERSION " %s %" PRId64 "ms\n", verb,
             timeout_ns / VP_MS);
    struct answer answer = {0};
    int error = exchange(pid, request, timeout_ns > LEAST_WAIT ? timeout_ns : LEAST_WAIT, &answer);
    if (!error)
        return show(verb, pid, answer.text);
    vp_target_explain(pid, error);
    if (answer.length)
        vp_tell("process %d had begun the %s, and finishes it if it continues", pid, verb);
    return false;
}

/* Returns 0 if it is none. */
static pid_t parse_pid(const char *text)
{
    long number = text[strspn(text, "0123456789")] ? 0 : strtol(text, NULL, 10);
    return number <= INT_MAX ? (pid_t)number : 0;
}

static int control(const struct vp_command *command, int argc, char **argv)
{
    int64_t timeout_ns = VP_CONTROL_TIMEOUT;
    struct vp_operands pids;
    int status = vp_flags_read(command, argc, argv, &timeout_ns, &pids);
    if (status != VP_GO_ON)
        return status;
    if (!pids.count)
        return vp_usage_error(command, "name a process by its PID");
    for (int at = 0; at < pids.count; at++) {
        if (!parse_pid(pids.words[at]))
            return vp_usage_error(command, "'%s' is not a PID", pids.words[at]);
    }
    status = VP_EXIT_OK;
    for (int at = 0; at < pids.count; at++) {
        if (!ask(command->name, parse_pid(pids.words[at]), timeout_ns))
            status = VP_EXIT_FAILURE;
    }
    return status;
}

#define WHO_MAY_ASK "Only the process's own user or root may ask."

static const struct vp_flag trim_flags[] = {
    {"timeout", "TIME", "how long to wait for a moment without running work; default 60s",
     .take = vp_take_time},
    {0},
};

const struct vp_command vp_trim_command = {
    .name = "trim",
    .summary = "make a process give idle memory back",
    .usage = "[FLAG...] PID...",
    .operands = VP_OPERANDS_PROCESSES,
    .about = "Makes each process give its pool's idle memory back to the driver.\n" WHO_MAY_ASK,
    .flags = trim_flags,
    .main = control,
};

static const struct vp_flag sleep_flags[] = {
    {"timeout", "TIME", "how long to wait for running work to end; default 60s",
     .take = vp_take_time},
    {0},
};

const struct vp_command vp_sleep_command = {
    .name = "sleep",
    .summary = "move a process's device memory to the host",
    .usage = "[FLAG...] PID...",
    .operands = VP_OPERANDS_PROCESSES,
    .about = "Moves each process's device memory to the host. Its CUDA calls then wait until\n"
             "'vrampool wake'. The program must run with VRAMPOOL_POOL=vmm.\n" WHO_MAY_ASK,
    .flags = sleep_flags,
    .main = control,
};

static const struct vp_flag wake_flags[] = {
    {"timeout", "TIME", "how long to wait for the process to take the request; default 60s",
     .take = vp_take_time},
    {0},
};

const struct vp_command vp_wake_command = {
    .name = "wake",
    .summary = "bring that memory back",
    .usage = "[FLAG...] PID...",
    .operands = VP_OPERANDS_PROCESSES,
    .about = "Brings each sleeping process's memory back to the device.\n" WHO_MAY_ASK,
    .flags = wake_flags,
    .main = control,
};
