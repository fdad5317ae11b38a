/* NCCL's entry points: communicators, and the groups in which calls wait for their effect. */
#include "sim/libraries/nccl.h"

#include "sim/settings.h"

#include <dlfcn.h>
#include <pthread.h>
#include <stdarg.h>
#include <stdatomic.h>
#include <stdio.h>
#include <string.h>

#define VERSION 23203 /* 2.32.3, the newest whose functions are all here */
#define NO_COLOR (-1)

struct unique_id {
    char bytes[128];
};

struct nccl_driver nccl_driver;
static nccl_listener *_Atomic listener;
static _Atomic uint64_t cliques;

static _Thread_local char last_error[320];
static _Thread_local struct {
    int size, rank;
} next_split;
static _Thread_local struct {
    int depth;
    struct nccl_call *calls;
    size_t count, capacity;
} group;

SIM_API(void, vpsim_nccl_listen, nccl_listener *callback)
{
    listener = callback;
}

/* Only the other ranks' colours give a split's size, so the caller must say it beforehand. It
 * holds for this thread's splits until it is set to 0. */
SIM_API(void, vpsim_nccl_expect_split, int size, int rank)
{
    next_split.size = size;
    next_split.rank = rank;
}

void nccl_tell(enum nccl_event event, int size)
{
    nccl_listener *callback = listener;
    if (callback)
        callback(event, size, "");
}

int nccl_refuse(const char *format, ...)
{
    va_list args;
    va_start(args, format);
    vsnprintf(last_error, sizeof last_error, format, args);
    va_end(args);
    nccl_listener *callback = listener;
    if (callback)
        callback(NCCL_EVENT_REFUSAL, 0, last_error);
    else
        sim_say("%s", last_error);
    return NCCL_INVALID_USAGE;
}

static void find_driver_calls(void)
{
    void *driver = sim_library_driver();
    if (!driver)
        return;
#define FIND(name) nccl_driver.name = dlsym(driver, #name);
    NCCL_DRIVER_CALLS(FIND)
}

static bool start_driver(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, find_driver_calls);
    return nccl_driver.cuInit && nccl_driver.cuInit(0) == CUDA_SUCCESS;
}

/* As in the runtime, a thread that has chosen no device has the first. */
static CUdevice current_device(void)
{
    CUdevice device;
    return start_driver() && nccl_driver.cuCtxGetDevice(&device) == CUDA_SUCCESS ? device : 0;
}

static int make_comm(struct nccl_comm comm, struct nccl_comm **out)
{
    if (!out || comm.rank < 0 || comm.rank >= comm.size)
        return NCCL_INVALID_ARGUMENT;
    *out = NULL;
    if (!start_driver() || nccl_driver.cuDevicePrimaryCtxRetain(&comm.context, comm.device))
        return NCCL_CUDA_ERROR;
    if (!(*out = malloc(sizeof comm))) {
        nccl_driver.cuDevicePrimaryCtxRelease_v2(comm.device);
        return NCCL_SYSTEM_ERROR;
    }
    **out = comm;
    return NCCL_SUCCESS;
}

static int join(int size, int rank, CUdevice device, struct nccl_comm **out)
{
    int result = make_comm(
        (struct nccl_comm){.size = size, .rank = rank, .device = device, .clique = ++cliques}, out);
    if (!result)
        nccl_tell(NCCL_EVENT_COMMUNICATOR, size);
    return result;
}

static int stored(int status)
{
    return status ? NCCL_INVALID_ARGUMENT : NCCL_SUCCESS;
}

SIM_API(int, ncclGetVersion, int *version)
{
    return stored(SIM_STORE(version, VERSION));
}

SIM_API(int, ncclGetUniqueId, struct unique_id *id)
{
    return stored(SIM_STORE(id, (struct unique_id){"simulated"}));
}

SIM_API(const char *, ncclGetErrorString, int result)
{
    static const char *const texts[] = {"no error",       "unhandled cuda error", "system error",
                                        "internal error", "invalid argument",     "invalid usage"};
    return result >= 0 && result <= NCCL_INVALID_USAGE ? texts[result] : "unknown result code";
}

SIM_API(const char *, ncclGetLastError, SIM_IGNORED(comm))
{
    return last_error;
}

SIM_API(int, ncclCommInitRank, struct nccl_comm **out, int size, struct unique_id id SIM_UNUSED,
        int rank)
{
    return join(size, rank, current_device(), out);
}

SIM_API(int, ncclCommInitRankConfig, struct nccl_comm **out, int size,
        struct unique_id id SIM_UNUSED, int rank, SIM_IGNORED(config))
{
    return join(size, rank, current_device(), out);
}

SIM_API(int, ncclCommInitRankScalable, struct nccl_comm **out, int size, int rank,
        int id_count SIM_UNUSED, SIM_IGNORED(ids), SIM_IGNORED(config))
{
    return join(size, rank, current_device(), out);
}

SIM_API(int, ncclCommDestroy, struct nccl_comm *comm)
{
    if (comm)
        nccl_driver.cuDevicePrimaryCtxRelease_v2(comm->device);
    free(comm);
    return NCCL_SUCCESS;
}

SIM_API(int, ncclCommAbort, struct nccl_comm *comm)
{
    return ncclCommDestroy(comm);
}

SIM_API(int, ncclCommInitAll, struct nccl_comm **out, int size, const int *devices)
{
    if (!out || size < 1)
        return NCCL_INVALID_ARGUMENT;
    struct nccl_comm comm = {.size = size, .clique = ++cliques};
    for (; comm.rank < size; comm.rank++) {
        comm.device = devices ? devices[comm.rank] : comm.rank;
        int result = make_comm(comm, &out[comm.rank]);
        if (result) {
            while (comm.rank--)
                ncclCommDestroy(out[comm.rank]);
            return result;
        }
    }
    nccl_tell(NCCL_EVENT_COMMUNICATOR, size);
    return NCCL_SUCCESS;
}

SIM_API(int, ncclCommSplit, struct nccl_comm *comm, int color, int key SIM_UNUSED,
        struct nccl_comm **out, SIM_IGNORED(config))
{
    if (!comm || !out)
        return NCCL_INVALID_ARGUMENT;
    *out = NULL;
    if (color == NO_COLOR)
        return NCCL_SUCCESS;
    if (comm->size == 1)
        return join(1, 0, comm->device, out);
    if (!next_split.size)
        return nccl_refuse("The job calls ncclCommSplit, and one rank cannot tell how many others "
                           "have chosen its colour.");
    return join(next_split.size, next_split.rank, comm->device, out);
}

SIM_API(int, ncclCommCount, const struct nccl_comm *comm, int *size)
{
    return stored(!comm || SIM_STORE(size, comm->size));
}

SIM_API(int, ncclCommUserRank, const struct nccl_comm *comm, int *rank)
{
    return stored(!comm || SIM_STORE(rank, comm->rank));
}

SIM_API(int, ncclCommCuDevice, const struct nccl_comm *comm, int *device)
{
    return stored(!comm || SIM_STORE(device, comm->device));
}

SIM_API(int, ncclCommGetAsyncError, const struct nccl_comm *comm, int *error)
{
    return stored(!comm || SIM_STORE(error, NCCL_SUCCESS));
}

SIM_API(int, ncclCommRegister, const struct nccl_comm *comm, void *buffer, size_t bytes SIM_UNUSED,
        void **handle)
{
    return stored(!comm || SIM_STORE(handle, buffer));
}

SIM_API(int, ncclRedOpCreatePreMulSum, int *op, SIM_IGNORED(scalar), int type SIM_UNUSED,
        int residence SIM_UNUSED, const struct nccl_comm *comm)
{
    return stored(!comm || SIM_STORE(op, NCCL_SCALED_SUM));
}

SIM_API(int, ncclRedOpDestroy, int op, const struct nccl_comm *comm)
{
    return stored(!comm || op != NCCL_SCALED_SUM);
}

SIM_API(int, ncclMemAlloc, CUdeviceptr *out, size_t bytes)
{
    return start_driver() && !nccl_driver.cuMemAlloc_v2(out, bytes) ? NCCL_SUCCESS
                                                                    : NCCL_CUDA_ERROR;
}

SIM_API(int, ncclMemFree, CUdeviceptr block)
{
    return start_driver() && !nccl_driver.cuMemFree_v2(block) ? NCCL_SUCCESS : NCCL_CUDA_ERROR;
}

SIM_API(int, ncclGroupStart, void)
{
    group.depth++;
    return NCCL_SUCCESS;
}

SIM_API(int, ncclGroupEnd, void)
{
    if (!group.depth)
        return NCCL_INVALID_USAGE;
    if (--group.depth)
        return NCCL_SUCCESS;
    int result = nccl_run_group(group.calls, group.count);
    free(group.calls);
    memset(&group, 0, sizeof group);
    return result;
}

static int submit(struct nccl_call call)
{
    if (!call.comm || call.type < 0 || call.type >= NCCL_TYPES || call.op < 0 ||
        call.op > NCCL_SCALED_SUM || call.peer < 0 || call.peer >= call.comm->size)
        return NCCL_INVALID_ARGUMENT;
    if (!group.depth)
        return nccl_run_group(&call, 1);
    if (group.count == group.capacity) {
        size_t capacity = group.capacity ? 2 * group.capacity : 16;
        struct nccl_call *calls = reallocarray(group.calls, capacity, sizeof *calls);
        if (!calls)
            return NCCL_SYSTEM_ERROR;
        group.calls = calls;
        group.capacity = capacity;
    }
    group.calls[group.count++] = call;
    return NCCL_SUCCESS;
}

/* Each collective has a variant with one more argument, which tunes it and is ignored. */
#define BUFFERS CUdeviceptr from, CUdeviceptr to, size_t count, int type
#define PLACE struct nccl_comm *comm, CUstream stream
#define COLLECTIVE(name, kind, op, root, ...)                                                      \
    SIM_API(int, name, __VA_ARGS__)                                                                \
    {                                                                                              \
        return submit((struct nccl_call){kind, from, to, count, type, op, root, comm, stream});    \
    }                                                                                              \
    SIM_API(int, name##Config, __VA_ARGS__, SIM_IGNORED(config))                                   \
    {                                                                                              \
        return submit((struct nccl_call){kind, from, to, count, type, op, root, comm, stream});    \
    }

/* clang-format off */
COLLECTIVE(ncclAllReduce, NCCL_ALL_REDUCE, op, 0, BUFFERS, int op, PLACE)
COLLECTIVE(ncclReduce, NCCL_REDUCE, op, root, BUFFERS, int op, int root, PLACE)
COLLECTIVE(ncclReduceScatter, NCCL_REDUCE_SCATTER, op, 0, BUFFERS, int op, PLACE)
COLLECTIVE(ncclBroadcast, NCCL_BROADCAST, 0, root, BUFFERS, int root, PLACE)
COLLECTIVE(ncclAllGather, NCCL_ALL_GATHER, 0, 0, BUFFERS, PLACE)
COLLECTIVE(ncclGather, NCCL_GATHER, 0, root, BUFFERS, int root, PLACE)
COLLECTIVE(ncclScatter, NCCL_SCATTER, 0, root, BUFFERS, int root, PLACE)
COLLECTIVE(ncclAlltoAll, NCCL_ALL_TO_ALL, 0, 0, BUFFERS, PLACE)
/* clang-format on */

SIM_API(int, ncclBcast, CUdeviceptr buffer, size_t count, int type, int root, PLACE)
{
    return ncclBroadcast(buffer, buffer, count, type, root, comm, stream);
}

SIM_API(int, ncclSend, CUdeviceptr from, size_t count, int type, int peer, PLACE)
{
    return submit((struct nccl_call){NCCL_SEND, from, 0, count, type, 0, peer, comm, stream});
}

SIM_API(int, ncclRecv, CUdeviceptr to, size_t count, int type, int peer, PLACE)
{
    return submit((struct nccl_call){NCCL_RECEIVE, 0, to, count, type, 0, peer, comm, stream});
}
