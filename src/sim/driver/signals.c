/* Work by which a stream and the host tell each other of progress: host functions and words. */
#include "sim/driver/memory.h"

struct host_call {
    struct sim_action action;
    CUhostFn function;
    CUstreamCallback callback;
    CUstream stream;
    void *data;
};

struct word {
    struct sim_action action;
    uint64_t address, value;
    unsigned size, test;
};

static void call_host(struct sim_action *action, CUresult status)
{
    const struct host_call *call = (struct host_call *)action;
    if (call->callback)
        call->callback(call->stream, status, call->data);
    else if (!status)
        call->function(call->data);
}

static CUresult submit_call(struct host_call plan)
{
    struct sim_stream *stream;
    CUresult result = sim_stream_use(plan.stream, &stream);
    if (result)
        return result;
    if (plan.callback && stream->capture)
        return sim_capture_break(stream->capture, CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED);
    struct host_call *call = sim_new(sizeof *call);
    *call = plan;
    call->action.on_host = call_host;
    sim_submit(stream, &call->action);
    return CUDA_SUCCESS;
}

CUresult sim_cuLaunchHostFunc(CUstream stream, CUhostFn function, void *data)
{
    return function ? submit_call(
                          (struct host_call){.function = function, .stream = stream, .data = data})
                    : CUDA_ERROR_INVALID_VALUE;
}

/* The mode says whether the driver's thread sleeps or spins. */
CUresult sim_cuLaunchHostFunc_v2(CUstream stream, CUhostFn function, void *data, unsigned mode)
{
    return mode > 1 ? CUDA_ERROR_INVALID_VALUE : sim_cuLaunchHostFunc(stream, function, data);
}

CUresult sim_cuStreamAddCallback(CUstream stream, CUstreamCallback callback, void *data,
                                 unsigned flags)
{
    if (!callback || flags)
        return CUDA_ERROR_INVALID_VALUE;
    return submit_call((struct host_call){.callback = callback, .stream = stream, .data = data});
}

static CUresult write_word(struct sim_action *action, struct sim_context *context)
{
    struct word *word = (struct word *)action;
    return sim_access_word((struct sim_accessor){context, false}, word->address, word->size, true,
                           &word->value);
}

static bool passes(const struct word *word, uint64_t found)
{
    unsigned unused_bits = 64 - 8 * word->size;
    switch (word->test) {
    case CU_STREAM_WAIT_VALUE_GEQ:
        return (int64_t)((found - word->value) << unused_bits) >= 0;
    case CU_STREAM_WAIT_VALUE_EQ:
        return found == word->value;
    case CU_STREAM_WAIT_VALUE_AND:
        return found & word->value;
    default:
        return ~(found | word->value) << unused_bits;
    }
}

static CUresult await_word(struct sim_action *action, struct sim_context *context)
{
    const struct word *word = (struct word *)action;
    uint64_t found = 0;
    CUresult result = sim_access_word((struct sim_accessor){context, false}, word->address,
                                      word->size, false, &found);
    return result || passes(word, found) ? result : CUDA_ERROR_NOT_READY;
}

static CUresult submit_word(CUstream handle, struct word plan)
{
    struct sim_stream *stream;
    CUresult result = sim_stream_use(handle, &stream);
    if (result)
        return result;
    bool writes = plan.action.end == write_word;
    unsigned last_flag = writes ? (unsigned)CU_STREAM_WRITE_VALUE_NO_MEMORY_BARRIER
                                : (unsigned)CU_STREAM_WAIT_VALUE_NOR;
    if (plan.test > last_flag || plan.address % plan.size ||
        !sim_access_allowed(stream->object.context, plan.address, plan.size, writes))
        return CUDA_ERROR_INVALID_VALUE;
    struct word *word = sim_new(sizeof *word);
    *word = plan;
    sim_submit(stream, &word->action);
    return CUDA_SUCCESS;
}

CUresult sim_cuStreamWriteValue32_v2(CUstream stream, CUdeviceptr address, cuuint32_t value,
                                     unsigned flags)
{
    return submit_word(stream,
                       (struct word){{.end = write_word}, address, value, sizeof value, flags});
}

CUresult sim_cuStreamWriteValue64_v2(CUstream stream, CUdeviceptr address, cuuint64_t value,
                                     unsigned flags)
{
    return submit_word(stream,
                       (struct word){{.end = write_word}, address, value, sizeof value, flags});
}

CUresult sim_cuStreamWaitValue32_v2(CUstream stream, CUdeviceptr address, cuuint32_t value,
                                    unsigned flags)
{
    return submit_word(stream,
                       (struct word){{.end = await_word}, address, value, sizeof value, flags});
}

CUresult sim_cuStreamWaitValue64_v2(CUstream stream, CUdeviceptr address, cuuint64_t value,
                                    unsigned flags)
{
    return submit_word(stream,
                       (struct word){{.end = await_word}, address, value, sizeof value, flags});
}
