#include "cli/control/target.h"

#include "base/control_protocol.h"
#include "base/quiet_io.h"
#include "cli/common/command.h"

#include <errno.h>
#include <stdlib.h>
#include <unistd.h>

/* The flags and type of a stream listener in /proc/net/unix. Its connections bear its name too. */
#define LISTENING " 00010000 0001 "

struct status {
    char state; /* 0 if there is no such process */
    long threads;
    long leader;
    long inner_pid; /* in its own PID namespace */
};

struct path {
    char text[64];
};

static struct path path_of(pid_t pid, const char *entry)
{
    struct path path;
    snprintf(path.text, sizeof path.text, "/proc/%d/%s", (int)pid, entry);
    return path;
}

static void read_last_number(const char *line, const char *key, long *number)
{
    const char *tab = strrchr(line, '\t');
    if (tab && strncmp(line, key, strlen(key)) == 0)
        *number = strtol(tab, NULL, 10);
}

static struct status status_of(pid_t pid)
{
    struct status status = {.leader = pid, .inner_pid = pid};
    FILE *file = fopen(path_of(pid, "status").text, "re");
    if (!file)
        return status;
    for (char line[512]; fgets(line, sizeof line, file);) {
        sscanf(line, "State: %c", &status.state);
        read_last_number(line, "Threads:", &status.threads);
        read_last_number(line, "Tgid:", &status.leader);
        read_last_number(line, "NSpid:", &status.inner_pid);
    }
    fclose(file);
    return status;
}

/* A process whose main thread alone has ended shows as a zombie too. */
static bool has_ended(const struct status *status)
{
    return !status->state || (strchr("ZX", status->state) && status->threads <= 1);
}

static bool is_stopped(const struct status *status)
{
    return status->state == 'T' || status->state == 't';
}

bool vp_target_can_answer(pid_t pid)
{
    struct status status = status_of(pid);
    return !has_ended(&status) && !is_stopped(&status) && status.leader == pid;
}

/* Anyone can listen on a name of this form, so only the kernel's word counts. */
static int connect_if_owner(const char *name, pid_t pid)
{
    struct sockaddr_un address;
    socklen_t length = vp_control_address(name, &address);
    struct ucred peer = {0};
    socklen_t size = sizeof peer;
    int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    if (fd < 0)
        return -errno;
    int error = 0;
    if (connect(fd, (const struct sockaddr *)&address, length) != 0)
        error = errno == ECONNREFUSED ? ENOENT : errno;
    else if (getsockopt(fd, SOL_SOCKET, SO_PEERCRED, &peer, &size) != 0 || peer.pid != pid)
        error = ENOENT;
    if (error)
        close(fd);
    return error ? -error : fd;
}

int vp_target_connect(pid_t pid)
{
    char prefix[48];
    snprintf(prefix, sizeof prefix, " @" VP_CONTROL_NAME "%ld.", status_of(pid).inner_pid);
    /* An abstract name can be reached only from its own network namespace. */
    FILE *sockets = fopen("/proc/net/unix", "re");
    if (!sockets)
        return -errno;
    int result = -ENOENT;
    for (char line[512]; result < 0 && fgets(line, sizeof line, sockets);) {
        line[strcspn(line, "\n")] = '\0';
        const char *found = strstr(line, LISTENING) ? strstr(line, prefix) : NULL;
        int fd = found ? connect_if_owner(found + strlen(" @"), pid) : -ENOENT;
        result = fd == -ENOENT ? result : fd;
    }
    fclose(sockets);
    return result;
}

/* Returns 0 if it does, ENOENT if not, or what kept us from reading it. */
static int find_in(struct path path, const char *text)
{
    FILE *file = fopen(path.text, "re");
    if (!file)
        return errno;
    char *line = NULL;
    size_t capacity = 0;
    bool found = false;
    while (!found && getline(&line, &capacity, file) >= 0)
        found = strstr(line, text);
    free(line);
    fclose(file);
    return found ? 0 : ENOENT;
}

static int find_library(pid_t pid)
{
    return find_in(path_of(pid, "maps"), "/libvrampool.so");
}

bool vp_target_has_library(pid_t pid)
{
    return find_library(pid) == 0;
}

static bool is_on_another_network(pid_t pid)
{
    struct stat ours, theirs;
    return stat("/proc/self/ns/net", &ours) == 0 &&
           stat(path_of(pid, "ns/net").text, &theirs) == 0 && !vp_same_file(&ours, &theirs);
}

static void explain_no_socket(pid_t pid)
{
    int error = find_library(pid);
    if (error == EACCES || error == EPERM)
        vp_tell("process %d is another user's, or protected, and shows no control socket", pid);
    else if (error)
        vp_tell("process %d does not run under vrampool; start it with 'vrampool run'", pid);
    else if (is_on_another_network(pid))
        vp_tell("process %d is in another network namespace; run the command inside its container, "
                "or under 'nsenter --net --target %d'",
                pid, pid);
    else
        vp_tell(
            "process %d has no control socket: it has not used CUDA yet, is a forked child, has "
            "VRAMPOOL_DISABLE set, or could not open one",
            pid);
}

void vp_target_explain(pid_t pid, int error)
{
    struct status status = status_of(pid);
    if (!status.state)
        vp_tell("there is no process %d", pid);
    else if (has_ended(&status))
        vp_tell("process %d has ended", pid);
    else if (status.leader != pid)
        vp_tell("%d is a thread; its process is %ld", pid, status.leader);
    else if (is_stopped(&status))
        vp_tell("process %d is stopped; let it continue first", pid);
    else if (error == ENOENT)
        explain_no_socket(pid);
    else if (error == EAGAIN)
        vp_tell("process %d did not take the request in time: it is serving another, or has no "
                "descriptor to spare",
                pid);
    else if (error == ECONNRESET)
        vp_tell("process %d hung up without an answer", pid);
    else
        vp_tell("cannot reach process %d: %s", pid, strerror(error));
}
