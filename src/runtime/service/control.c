#include "runtime/service/control.h"

#include "base/clock.h"
#include "base/control_protocol.h"
#include "base/own_socket.h"
#include "base/quiet_io.h"
#include "runtime/core/process.h"
#include "runtime/core/worker.h"
#include "runtime/service/control_request.h"

#include <errno.h>
#include <inttypes.h>
#include <poll.h>
#include <pthread.h>
#include <stdio.h>
#include <sys/random.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

#define MOST_CLIENTS 8
#define CLIENT_TIMEOUT (5 * VP_SECOND)
#define CHECK_SECONDS 2 /* poll does not wake when the program closes a descriptor */
#define BACK_OFF (100 * VP_MS)
#define UNMAPPED_USER 65534

struct client {
    struct vp_own_socket socket;
    int64_t since; /* 0 in a free place */
    size_t length;
    char request[VP_CONTROL_REQUEST_BYTES];
};

static struct vp_own_socket listener;
static struct client clients[MOST_CLIENTS];
static bool knows_every_user;

static int listen_afresh(void)
{
    uint64_t random = (uint64_t)vp_clock_now();
    syscall(SYS_getrandom, &random, sizeof random, GRND_NONBLOCK);
    char name[64];
    snprintf(name, sizeof name, VP_CONTROL_NAME "%d.%016" PRIx64, (int)getpid(), random);
    return vp_own_socket_listen(&listener, name);
}

static void drop(struct client *client)
{
    vp_own_socket_shut(&client->socket);
    vp_own_socket_close(&client->socket);
    client->since = 0;
    client->length = 0;
}

/* Fails if the client has gone. */
static bool greet(const struct client *client)
{
    static const char line[] = VP_CONTROL_VERSION "\n";
    return vp_own_socket_send(&client->socket, line, sizeof line - 1);
}

static void answer(struct client *client, const char *status, const char *report)
{
    char line[32];
    int length = snprintf(line, sizeof line, "%s\n", status);
    if (vp_own_socket_send(&client->socket, line, (size_t)length))
        vp_own_socket_send(&client->socket, report, strlen(report));
    drop(client);
}

static void hear(struct client *client)
{
    static char buffer[VP_CONTROL_REPORT_BYTES];
    long got = vp_own_socket_receive(&client->socket, client->request + client->length,
                                     sizeof client->request - client->length);
    client->length += got > 0 ? (size_t)got : 0;
    bool is_whole =
        memchr(client->request, '\n', client->length) || client->length == sizeof client->request;
    /* A request whose sender gave up must not put the program to sleep later. */
    if (got < 0 || (is_whole && !greet(client))) {
        drop(client);
    } else if (is_whole) {
        struct vp_text report = vp_text_over(buffer, sizeof buffer);
        answer(client, vp_control_perform(client->request, client->length, &report), buffer);
    }
}

static bool is_trusted(const struct client *client)
{
    uid_t user;
    if (!vp_own_socket_peer(&client->socket, &user))
        return false;
    /* In a user namespace, all users from outside it show as one. */
    return user == 0 || (user == geteuid() && (user != UNMAPPED_USER || knows_every_user));
}

static struct client *oldest_or_free(void)
{
    struct client *oldest = clients;
    for (struct client *client = clients; client < clients + MOST_CLIENTS; client++)
        oldest = client->since < oldest->since ? client : oldest;
    return oldest;
}

/* Returns false if trying again at once would spin. */
static bool admit(void)
{
    struct client *client = oldest_or_free();
    if (vp_own_socket_accept(&listener, &client->socket) != 0)
        return false;
    if (is_trusted(client)) {
        client->since = vp_clock_now();
        /* One place stays free, so that a stranger pushes nobody out. */
        drop(oldest_or_free());
    } else {
        greet(client);
        answer(client, "denied", "only the process's own user or root may control it\n");
    }
    return true;
}

/* Returns false if trying again at once would spin. */
static bool serve_once(int listening)
{
    struct pollfd watched[1 + MOST_CLIENTS] = {{.fd = listening, .events = POLLIN}};
    nfds_t count = 1;
    for (struct client *client = clients; client < clients + MOST_CLIENTS; client++) {
        int fd = vp_own_socket_fd(&client->socket);
        if (fd >= 0)
            watched[count++] = (struct pollfd){.fd = fd, .events = POLLIN};
    }
    struct timespec span = {.tv_sec = CHECK_SECONDS};
    if (syscall(SYS_ppoll, watched, count, &span, NULL, 0) < 0)
        return false;
    for (struct client *client = clients; client < clients + MOST_CLIENTS; client++) {
        if (client->since)
            hear(client);
        if (client->since && vp_clock_now() - client->since > CLIENT_TIMEOUT)
            drop(client);
    }
    return !watched[0].revents || admit();
}

static void serve(struct vp_worker *self)
{
    while (!self->stopping) {
        int listening = vp_own_socket_fd(&listener);
        if (listening >= 0 && serve_once(listening))
            continue;
        /* This also lets a program finish rearranging its descriptors before we take one. */
        if (vp_worker_sleep_until(self, vp_clock_now() + BACK_OFF) && listening < 0 &&
            listen_afresh() != 0)
            vp_worker_sleep_until(self, vp_clock_now() + CHECK_SECONDS * VP_SECOND);
    }
}

static struct vp_worker server = {.name = "vrampool-ctl", .run = serve};

static void close_in_child(void)
{
    vp_own_socket_close(&listener);
    for (struct client *client = clients; client < clients + MOST_CLIENTS; client++)
        vp_own_socket_close(&client->socket);
}

void vp_control_start(void)
{
    int saved_errno = errno;
    char text[256];
    size_t length = vp_quiet_read_file("/proc/self/uid_map", text, sizeof text);
    knows_every_user = !length || strstr(text, " 4294967295");
    int error = listen_afresh();
    if (error)
        VP_DEBUG_SAY("no control socket for now: %s", strerror_r(error, text, sizeof text));
    if (pthread_atfork(NULL, NULL, close_in_child) != 0 || !vp_worker_start(&server)) {
        vp_own_socket_close(&listener);
        VP_DEBUG_SAY("no control socket: cannot start its thread");
    }
    errno = saved_errno;
}

void vp_control_stop(void)
{
    int saved_errno = errno;
    vp_worker_ask_to_stop(&server);
    /* A child of a raw clone has run no fork handler, and may still hold a copy. */
    vp_own_socket_shut(&listener);
    errno = saved_errno;
}
