/* The stub of NCCL, written from its documented API. It runs one rank and talks to nobody: every
 * other rank is taken for a twin, which makes the same calls with the same data. A call whose
 * outcome a twin cannot give is refused. The stub takes no device memory of its own. */
#ifndef VP_SIM_LIBRARIES_NCCL_H
#define VP_SIM_LIBRARIES_NCCL_H

#include "sim/libraries/library.h"

#include <cuda.h>

enum nccl_result {
    NCCL_SUCCESS,
    NCCL_CUDA_ERROR,
    NCCL_SYSTEM_ERROR,
    NCCL_INTERNAL_ERROR,
    NCCL_INVALID_ARGUMENT,
    NCCL_INVALID_USAGE,
};

enum nccl_type {
    NCCL_INT8,
    NCCL_UINT8,
    NCCL_INT32,
    NCCL_UINT32,
    NCCL_INT64,
    NCCL_UINT64,
    NCCL_FLOAT16,
    NCCL_FLOAT32,
    NCCL_FLOAT64,
    NCCL_BFLOAT16,
    NCCL_FLOAT8_E4M3,
    NCCL_FLOAT8_E5M2,
    NCCL_TYPES,
};

/* NCCL_SCALED_SUM is what ncclRedOpCreatePreMulSum gives. */
enum nccl_op {
    NCCL_SUM,
    NCCL_PRODUCT,
    NCCL_MAX,
    NCCL_MIN,
    NCCL_AVERAGE,
    NCCL_SCALED_SUM
};

struct nccl_comm {
    int size, rank;
    CUdevice device;
    CUcontext context;
    uint64_t clique; /* shared by those that one ncclCommInitAll made */
};

enum nccl_kind {
    NCCL_ALL_REDUCE,
    NCCL_REDUCE,
    NCCL_REDUCE_SCATTER,
    NCCL_BROADCAST,
    NCCL_ALL_GATHER,
    NCCL_GATHER,
    NCCL_SCATTER,
    NCCL_ALL_TO_ALL,
    NCCL_SEND,
    NCCL_RECEIVE,
};

struct nccl_call {
    enum nccl_kind kind;
    CUdeviceptr from, to;
    size_t count; /* the elements of one rank's piece */
    int type, op;
    int peer; /* or the root */
    struct nccl_comm *comm;
    CUstream stream;
};

#define NCCL_DRIVER_CALLS(X)                                                                       \
    X(cuInit)                                                                                      \
    X(cuCtxGetDevice)                                                                              \
    X(cuCtxPushCurrent_v2)                                                                         \
    X(cuCtxPopCurrent_v2)                                                                          \
    X(cuDevicePrimaryCtxRetain)                                                                    \
    X(cuDevicePrimaryCtxRelease_v2)                                                                \
    X(cuMemAlloc_v2)                                                                               \
    X(cuMemFree_v2)                                                                                \
    X(cuMemcpyDtoDAsync_v2)                                                                        \
    X(cuMemcpyDtoHAsync_v2)                                                                        \
    X(cuMemcpyHtoDAsync_v2)                                                                        \
    X(cuStreamIsCapturing)                                                                         \
    X(cuStreamSynchronize)

/* Filled in before the first communicator is made. */
extern struct nccl_driver {
#define NCCL_DRIVER_FIELD(name) __typeof__(name) *(name);
    NCCL_DRIVER_CALLS(NCCL_DRIVER_FIELD)
} nccl_driver;

/* What the Python shim hears, on the thread of the call. */
enum nccl_event {
    NCCL_EVENT_COMMUNICATOR,
    NCCL_EVENT_ALL_TO_ALL,
    NCCL_EVENT_REFUSAL
};
typedef void nccl_listener(int event, int size, const char *message);
void nccl_tell(enum nccl_event event, int size);

/* Tells the listener, or else standard error, and returns NCCL_INVALID_USAGE. */
int nccl_refuse(const char *format, ...) __attribute__((format(printf, 1, 2)));

/* Gives the calls of one group their effect, in order. */
int nccl_run_group(const struct nccl_call *calls, size_t count);

size_t nccl_type_bytes(int type);

/* Turns one rank's elements into what `ranks` twins reduce them to. */
void nccl_reduce_twins(void *elements, size_t count, int type, int op, int ranks);

#endif
