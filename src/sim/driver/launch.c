/* Launches. The test kernels are known by name; any other takes a moment and does nothing. */
#include "sim/driver/memory.h"
#include "sim/driver/module.h"

#include <string.h>

#define KERNEL_NS (2 * VP_US)
#define MOST_PARAMETERS 4

struct launch {
    struct sim_action action;
    uint64_t parameters[MOST_PARAMETERS];
};

static const uint64_t *parameters_of(const struct sim_action *action)
{
    return ((const struct launch *)action)->parameters;
}

static CUresult check_words(uint64_t address, uint64_t count)
{
    if (address % sizeof(uint32_t))
        return CUDA_ERROR_MISALIGNED_ADDRESS;
    return count <= SIM_MOST_BYTES ? CUDA_SUCCESS : CUDA_ERROR_ILLEGAL_ADDRESS;
}

static CUresult fill(struct sim_action *action, struct sim_context *context)
{
    const uint64_t *given = parameters_of(action);
    CUresult result = check_words(given[0], given[1]);
    if (result)
        return result;
    sim_device_count(context->device, SIM_DRAM_BYTES, given[1] * sizeof(uint32_t));
    return sim_access_fill((struct sim_accessor){context, true}, given[0],
                           given[1] * sizeof(uint32_t), (uint32_t)given[2]);
}

static CUresult sum(struct sim_action *action, struct sim_context *context)
{
    const uint64_t *given = parameters_of(action);
    struct sim_accessor kernel = {context, true};
    uint64_t total = 0;
    uint32_t words[512];
    CUresult result = check_words(given[0], given[1]);
    for (uint64_t done = 0; done < given[1] && !result; done += SIM_COUNT(words)) {
        uint64_t count = SIM_MIN(SIM_COUNT(words), given[1] - done);
        result =
            sim_access_read(kernel, given[0] + done * sizeof *words, count * sizeof *words, words);
        for (uint64_t i = 0; i < count && !result; i++)
            total += words[i];
    }
    if (result)
        return result;
    sim_device_count(context->device, SIM_DRAM_BYTES, given[1] * sizeof *words);
    return sim_access_word(kernel, given[2], sizeof total, true, &total);
}

static CUresult set_own_flag(struct sim_action *action, struct sim_context *context)
{
    uint64_t flag = 1;
    return sim_access_word((struct sim_accessor){context, true}, parameters_of(action)[0],
                           sizeof(uint32_t), true, &flag);
}

static CUresult await_other_flag(struct sim_action *action, struct sim_context *context)
{
    uint64_t flag = 0;
    CUresult result = sim_access_word((struct sim_accessor){context, true},
                                      parameters_of(action)[1], sizeof(uint32_t), false, &flag);
    return result || flag ? result : CUDA_ERROR_NOT_READY;
}

static const struct kernel {
    const char *name;
    unsigned char sizes[MOST_PARAMETERS];
    int delay; /* the parameter that gives its time, or -1 */
    struct sim_action action;
} kernels[] = {
    {"vp_spin", {8}, 0, {0}},
    {"vp_fill", {8, 8, 4, 8}, 3, {.end = fill}},
    {"vp_sum", {8, 8, 8, 8}, 3, {.end = sum}},
    {"vp_signal_wait", {8, 8}, -1, {.begin = set_own_flag, .end = await_other_flag}},
    {NULL, {0}, -1, {0}},
};

static bool read_parameters(const struct kernel *kernel, void **pointers, void **extra,
                            uint64_t *out)
{
    const char *buffer = NULL;
    size_t buffer_size = 0, offset = 0;
    for (; extra && *extra != CU_LAUNCH_PARAM_END; extra += 2) {
        if (*extra == CU_LAUNCH_PARAM_BUFFER_POINTER)
            buffer = extra[1];
        else if (*extra == CU_LAUNCH_PARAM_BUFFER_SIZE && extra[1])
            buffer_size = *(size_t *)extra[1];
    }
    for (int i = 0; i < MOST_PARAMETERS && kernel->sizes[i]; i++) {
        size_t size = kernel->sizes[i];
        offset = sim_round_up(offset, size) + size;
        const void *value = pointers                          ? pointers[i]
                            : buffer && offset <= buffer_size ? buffer + offset - size
                                                              : NULL;
        if (!value)
            return false;
        memcpy(&out[i], value, size); /* little-endian, as every CUDA host is */
    }
    return !pointers || !extra;
}

static bool fits_a_device(const CUlaunchConfig *shape)
{
    uint64_t threads = (uint64_t)shape->blockDimX * shape->blockDimY;
    return shape->gridDimX - 1 < INT_MAX && shape->gridDimY - 1 < 65535 &&
           shape->gridDimZ - 1 < 65535 && shape->blockDimZ - 1 < 64 &&
           threads - 1 < 1024 / shape->blockDimZ;
}

CUresult sim_cuLaunchKernelEx(const CUlaunchConfig *shape, CUfunction handle, void **parameters,
                              void **extra)
{
    if (!shape || !fits_a_device(shape))
        return CUDA_ERROR_INVALID_VALUE;
    struct sim_stream *stream;
    struct sim_function *function;
    CUresult result = sim_stream_use(shape->hStream, &stream);
    if (result || (result = sim_function_load(handle, stream->object.context, &function)))
        return result;

    const struct kernel *kernel = kernels;
    while (kernel->name && strcmp(kernel->name, function->name))
        kernel++;
    struct launch plan = {.action = kernel->action};
    if (!read_parameters(kernel, parameters, extra, plan.parameters))
        return CUDA_ERROR_INVALID_VALUE;
    uint64_t delay = kernel->delay < 0 ? 0 : SIM_MIN(plan.parameters[kernel->delay], INT64_MAX);
    plan.action.ns = SIM_MAX((int64_t)delay, KERNEL_NS);
    plan.action.is_kernel = true;
    sim_submit(stream, memcpy(sim_new(sizeof plan), &plan, sizeof plan));
    return CUDA_SUCCESS;
}

CUresult sim_cuLaunchKernel(CUfunction function, unsigned grid_x, unsigned grid_y, unsigned grid_z,
                            unsigned block_x, unsigned block_y, unsigned block_z,
                            unsigned shared_bytes, CUstream stream, void **parameters, void **extra)
{
    CUlaunchConfig shape = {grid_x,  grid_y,       grid_z, block_x, block_y,
                            block_z, shared_bytes, stream, NULL,    0};
    return sim_cuLaunchKernelEx(&shape, function, parameters, extra);
}

CUresult sim_cuLaunchCooperativeKernel(CUfunction function, unsigned grid_x, unsigned grid_y,
                                       unsigned grid_z, unsigned block_x, unsigned block_y,
                                       unsigned block_z, unsigned shared_bytes, CUstream stream,
                                       void **parameters)
{
    return sim_cuLaunchKernel(function, grid_x, grid_y, grid_z, block_x, block_y, block_z,
                              shared_bytes, stream, parameters, NULL);
}
