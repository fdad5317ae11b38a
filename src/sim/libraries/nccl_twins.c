/* What each call does to this rank's buffers, given that the other ranks are its twins. */
#include "sim/libraries/nccl.h"

#include "base/quantity.h"

/* Sizes and control flow come from integers and from small floats. Larger pieces are weights and
 * gradients, which were never computed, and moving them would only cost host memory. */
#define MOST_INTEGER_BYTES (32 * VP_MIB)
#define MOST_FLOAT_BYTES VP_MIB

static _Thread_local bool rooted;

/* PyTorch builds gather and scatter from sends and receives, which look like a pipeline's. While
 * this is set they pass on this thread, and the caller fills in what it gathers. */
SIM_API(void, vpsim_nccl_expect_rooted, int expected)
{
    rooted = expected;
}

static size_t piece_bytes(const struct nccl_call *call)
{
    return call->count * nccl_type_bytes(call->type);
}

static bool holds_integers(const struct nccl_call *call)
{
    return call->type < NCCL_FLOAT16;
}

static bool is_moved(const struct nccl_call *call)
{
    return call->count &&
           piece_bytes(call) <= (holds_integers(call) ? MOST_INTEGER_BYTES : MOST_FLOAT_BYTES);
}

static int copy(const struct nccl_call *call, CUdeviceptr to, CUdeviceptr from, size_t bytes)
{
    if (!is_moved(call) || to == from || !bytes)
        return NCCL_SUCCESS;
    return nccl_driver.cuMemcpyDtoDAsync_v2(to, from, bytes, call->stream) ? NCCL_CUDA_ERROR
                                                                           : NCCL_SUCCESS;
}

/* Fills every rank's slot of the output with one piece, by doubling what is there. */
static int replicate(const struct nccl_call *call, CUdeviceptr piece)
{
    size_t done = piece_bytes(call), all = done * (size_t)call->comm->size;
    int result = copy(call, call->to, piece, done);
    for (; !result && done < all; done *= 2)
        result = copy(call, call->to + done, call->to, done < all - done ? done : all - done);
    return result;
}

static bool is_captured(CUstream stream)
{
    CUstreamCaptureStatus status;
    return nccl_driver.cuStreamIsCapturing(stream, &status) ||
           status != CU_STREAM_CAPTURE_STATUS_NONE;
}

/* Equal values are their own maximum, minimum and mean. A scaled sum is taken for a mean, which
 * is its use. In a capture the host cannot read, and no kernel computes anything either. */
static int reduce(const struct nccl_call *call, CUdeviceptr piece)
{
    size_t bytes = piece_bytes(call);
    if (call->op > NCCL_PRODUCT || !is_moved(call) || is_captured(call->stream))
        return copy(call, call->to, piece, bytes);
    void *elements = malloc(bytes);
    if (!elements)
        return NCCL_SYSTEM_ERROR;
    bool failed = nccl_driver.cuMemcpyDtoHAsync_v2(elements, piece, bytes, call->stream);
    if (!failed) {
        nccl_reduce_twins(elements, call->count, call->type, call->op, call->comm->size);
        failed = nccl_driver.cuMemcpyHtoDAsync_v2(call->to, elements, bytes, call->stream);
    }
    free(elements);
    return failed ? NCCL_CUDA_ERROR : NCCL_SUCCESS;
}

/* A twin's floats are as good as ours. Its integers may be sizes, and we have none to offer. */
static int take_from_other_root(const struct nccl_call *call, const char *collective)
{
    if (!holds_integers(call) || !call->count)
        return NCCL_SUCCESS;
    return nccl_refuse("The job takes a %s of integers or objects from rank %d of a group, and "
                       "only that rank has the data.",
                       collective, call->peer);
}

struct group {
    const struct nccl_call *calls, *end;
};

static bool is_alike(const struct nccl_call *call, const struct nccl_call *other)
{
    return other->kind == call->kind && other->comm == call->comm && other->peer == call->peer;
}

/* A group may hold several gathers or exchanges, whose calls pair up in order. */
static size_t alike_before(struct group group, const struct nccl_call *call)
{
    size_t count = 0;
    for (const struct nccl_call *other = group.calls; other < call; other++)
        count += is_alike(call, other);
    return count;
}

/* The call in the group that gives what this one takes. For a receive it is our send to
 * ourselves, since a twin sends us the same slot. For a broadcast it is the root's, if that is in
 * this process, or else the one that we are root of: a gather can be a broadcast from each rank. */
static const struct nccl_call *source_of(struct group group, const struct nccl_call *call)
{
    enum nccl_kind kind = call->kind == NCCL_RECEIVE ? NCCL_SEND : NCCL_BROADCAST;
    size_t skip = alike_before(group, call);
    for (const struct nccl_call *other = group.calls; other < group.end; other++)
        if (other->kind == kind && other->peer == other->comm->rank &&
            other->comm->clique == call->comm->clique &&
            (other->comm == call->comm || other->peer == call->peer) && !skip--)
            return other;
    return NULL;
}

static int copy_from(const struct nccl_call *call, const struct nccl_call *source)
{
    size_t bytes = piece_bytes(call), given = piece_bytes(source);
    if (source->stream != call->stream && is_moved(call) && !is_captured(source->stream) &&
        nccl_driver.cuStreamSynchronize(source->stream))
        return NCCL_CUDA_ERROR;
    return copy(call, call->to, source->from, bytes < given ? bytes : given);
}

static bool is_transfer(const struct nccl_call *call)
{
    return call->kind == NCCL_SEND || call->kind == NCCL_RECEIVE;
}

/* Sends and receives pass only as an even all-to-all: each rank, this one too, is sent and sends
 * the same amounts. Anything else gives the ranks different parts to play. */
static int check_transfers(struct group group, const struct nccl_comm *comm)
{
    struct traffic {
        size_t calls, bytes;
    }(*peers)[2] = calloc((size_t)comm->size, sizeof *peers);
    if (!peers)
        return NCCL_SYSTEM_ERROR;
    for (const struct nccl_call *call = group.calls; call < group.end; call++) {
        if (is_transfer(call) && call->comm == comm) {
            peers[call->peer][call->kind == NCCL_SEND].calls++;
            peers[call->peer][call->kind == NCCL_SEND].bytes += piece_bytes(call);
        }
    }
    struct traffic own = peers[comm->rank][0];
    bool even = true, with_self = own.calls || peers[comm->rank][1].calls;
    for (int peer = 0; peer < comm->size; peer++)
        for (int way = 0; way < 2; way++)
            even &= peers[peer][way].calls == own.calls && peers[peer][way].bytes == own.bytes;
    free(peers);

    if (even) {
        nccl_tell(NCCL_EVENT_ALL_TO_ALL, comm->size);
        return NCCL_SUCCESS;
    }
    if (with_self)
        return nccl_refuse("The job makes an uneven all-to-all, as expert parallelism does, and "
                           "one rank cannot tell how much the others receive.");
    return nccl_refuse("The job sends or receives point-to-point, as pipeline parallelism does, "
                       "so its ranks differ and one cannot stand for the others.");
}

static int apply(struct group group, const struct nccl_call *call)
{
    size_t bytes = piece_bytes(call);
    CUdeviceptr own_slot = call->from + bytes * (size_t)call->comm->rank;
    bool is_root = call->peer == call->comm->rank;
    const struct nccl_call *source;
    switch (call->kind) {
    case NCCL_ALL_REDUCE:
        return reduce(call, call->from);
    case NCCL_REDUCE:
        return is_root ? reduce(call, call->from) : NCCL_SUCCESS;
    case NCCL_REDUCE_SCATTER:
        return reduce(call, own_slot);
    case NCCL_ALL_GATHER:
        return replicate(call, call->from);
    case NCCL_GATHER:
        return is_root ? replicate(call, call->from) : NCCL_SUCCESS;
    case NCCL_SCATTER:
        return is_root ? copy(call, call->to, own_slot, bytes)
                       : take_from_other_root(call, "scatter");
    case NCCL_ALL_TO_ALL:
        nccl_tell(NCCL_EVENT_ALL_TO_ALL, call->comm->size);
        return replicate(call, own_slot);
    case NCCL_BROADCAST:
        if (is_root)
            return copy(call, call->to, call->from, bytes);
        source = source_of(group, call);
        return source ? copy_from(call, source) : take_from_other_root(call, "broadcast");
    case NCCL_RECEIVE:
        source = rooted ? NULL : source_of(group, call);
        return source ? copy_from(call, source) : NCCL_SUCCESS;
    case NCCL_SEND:
        break;
    }
    return NCCL_SUCCESS;
}

int nccl_run_group(const struct nccl_call *calls, size_t count)
{
    if (!count)
        return NCCL_SUCCESS;
    struct group group = {calls, calls + count};
    const struct nccl_call *checked = NULL;
    int result = NCCL_SUCCESS;
    for (const struct nccl_call *call = calls; !result && call < group.end; call++) {
        if (is_transfer(call) && !rooted && (!checked || call->comm != checked->comm)) {
            result = check_transfers(group, call->comm);
            checked = call;
        }
    }

    for (const struct nccl_call *call = calls; !result && call < group.end; call++) {
        CUcontext context = call->comm->context;
        if (nccl_driver.cuCtxPushCurrent_v2(context))
            return NCCL_CUDA_ERROR;
        result = apply(group, call);
        /* NCCL fuses a group into one kernel in each stream. */
        bool is_last = call + 1 == group.end || call[1].stream != call->stream ||
                       call[1].comm->context != context;
        if (!result && is_last && sim_stream_work(call->stream))
            result = NCCL_CUDA_ERROR;
        nccl_driver.cuCtxPopCurrent_v2(&context);
    }
    return result;
}
