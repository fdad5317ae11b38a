/* A second process, for the cases that need two. */
#include "conformance/conformance.h"

#include <err.h>
#include <signal.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

static int channel;
static pid_t child;

int become_two_processes(void)
{
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_SEQPACKET, 0, ends) != 0 || (child = fork()) < 0)
        err(EXIT_FAILURE, "cannot start a partner");
    int rank = child == 0;
    if (rank)
        prctl(PR_SET_PDEATHSIG, SIGKILL);
    close(ends[!rank]);
    channel = ends[rank];
    return rank;
}

struct envelope {
    struct iovec data;
    _Alignas(struct cmsghdr) char control[CMSG_SPACE(sizeof(int))];
};

static struct msghdr message_in(struct envelope *envelope, bool with_descriptor)
{
    return (struct msghdr){.msg_iov = &envelope->data,
                           .msg_iovlen = 1,
                           .msg_control = envelope->control,
                           .msg_controllen = with_descriptor ? sizeof envelope->control : 0};
}

void send_to_partner(const void *data, size_t bytes, int descriptor)
{
    struct envelope envelope = {.data = {(void *)data, bytes}};
    struct msghdr message = message_in(&envelope, descriptor >= 0);
    struct cmsghdr *header = CMSG_FIRSTHDR(&message);
    if (header) {
        header->cmsg_len = CMSG_LEN(sizeof descriptor);
        header->cmsg_level = SOL_SOCKET;
        header->cmsg_type = SCM_RIGHTS;
        memcpy(CMSG_DATA(header), &descriptor, sizeof descriptor);
    }
    if (sendmsg(channel, &message, MSG_NOSIGNAL) < 0)
        err(EXIT_FAILURE, "the partner has gone");
}

int receive_from_partner(void *data, size_t bytes)
{
    int descriptor = -1;
    struct envelope envelope = {.data = {data, bytes}};
    struct msghdr message = message_in(&envelope, true);
    if (recvmsg(channel, &message, 0) != (ssize_t)bytes)
        errx(EXIT_FAILURE, "the partner has gone");
    struct cmsghdr *header = CMSG_FIRSTHDR(&message);
    if (header)
        memcpy(&descriptor, CMSG_DATA(header), sizeof descriptor);
    return descriptor;
}

void meet_partner(void)
{
    char token = 0;
    send_to_partner(&token, 1, -1);
    receive_from_partner(&token, 1);
}

void part_from_partner(void)
{
    int status = 0;
    meet_partner();
    if (child && (waitpid(child, &status, 0) < 0 || status != 0))
        errx(EXIT_FAILURE, "the partner ended with status %#x", (unsigned)status);
}
