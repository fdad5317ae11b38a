/* Contexts: their life, each thread's stack of them, their settings and peer access. */
#include "sim/driver/memory.h"

#include <string.h>
#include <utlist.h>

#define API_VERSION 3020
#define LARGEST_STACK (512 * VP_KIB)

static const size_t default_limits[CU_LIMIT_MAX] = {
    [CU_LIMIT_STACK_SIZE] = VP_KIB,
    [CU_LIMIT_PRINTF_FIFO_SIZE] = VP_MIB,
    [CU_LIMIT_MALLOC_HEAP_SIZE] = 8 * VP_MIB,
    [CU_LIMIT_DEV_RUNTIME_SYNC_DEPTH] = 2,
    [CU_LIMIT_DEV_RUNTIME_PENDING_LAUNCH_COUNT] = 2048,
    [CU_LIMIT_MAX_L2_FETCH_GRANULARITY] = 64,
};

static bool is_primary(const struct sim_context *context)
{
    return context == context->device->primary;
}

struct sim_context *sim_context_new(struct sim_device *device)
{
    struct sim_context *context;
    for (size_t i = 0; (context = sim_object_next(SIM_CONTEXT, &i));)
        if (!context->active && !is_primary(context) && !context->green.handle)
            break;
    if (!context) {
        context = sim_new(sizeof *context);
        sim_object_add(SIM_CONTEXT, &context->object);
    }
    *context = (struct sim_context){.object = context->object, .home = context, .device = device};
    context->multiprocessors = (unsigned)sim_settings.model.multiprocessors;
    return context;
}

static void count_context(const struct sim_device *device, int change)
{
    sim_machine_lock(&sim_machine);
    sim_process->contexts[device->card] += (uint32_t)change;
    sim_machine_unlock(&sim_machine);
}

CUresult sim_context_begin(struct sim_context *context)
{
    static uint64_t last_id;
    if (context->home == context &&
        !sim_device_take(context->device, sim_settings.context_bytes, false))
        return CUDA_ERROR_OUT_OF_MEMORY;
    count_context(context->device, 1);
    context->id = ++last_id;
    context->active = true;
    context->legacy = sim_stream_new(context, CU_STREAM_DEFAULT);
    memcpy(context->limits, default_limits, sizeof default_limits);
    return CUDA_SUCCESS;
}

static bool is_busy(const struct sim_context *context)
{
    const struct sim_stream *stream;
    DL_FOREACH (sim_busy_streams, stream)
        if (sim_context_covers(context, stream->object.context))
            return true;
    return false;
}

static void tear_down(struct sim_context *context)
{
    sim_objects_destroy(context);
    sim_regions_destroy(context);
    sim_ordered_frees_drop(context);
    sim_work_drop(context->barrier);
    context->barrier = NULL;
    context->legacy = NULL;
    context->active = false;
    context->sticky = CUDA_SUCCESS;
    memset(context->peers, 0, sizeof context->peers);
    if (context->home == context)
        sim_device_give(context->device, sim_settings.context_bytes + context->stack_bytes, false);
    context->stack_bytes = 0;
    count_context(context->device, -1);
}

void sim_context_end(struct sim_context *context)
{
    uint64_t id = context->id;
    while (context->id == id && is_busy(context))
        sim_drain(context, sim_context_covers);
    if (context->id != id)
        return;
    struct sim_context *other;
    for (size_t i = 0; (other = sim_object_next(SIM_CONTEXT, &i));) {
        if (other->peers[context->device->ordinal] == context)
            other->peers[context->device->ordinal] = NULL;
        if (other->active && sim_context_covers(context, other))
            tear_down(other);
    }
}

struct sim_context *sim_current(void)
{
    return sim_thread.depth ? sim_thread.stack[sim_thread.depth - 1] : NULL;
}

CUresult sim_context_find(CUcontext handle, struct sim_context **out)
{
    *out = handle ? sim_object_find(SIM_CONTEXT, handle) : sim_current();
    if (!*out)
        return CUDA_ERROR_INVALID_CONTEXT;
    return (*out)->active ? (*out)->home->sticky : CUDA_ERROR_CONTEXT_IS_DESTROYED;
}

SIM_EXPORT int vpsim_fail_context(int error)
{
    sim_lock();
    struct sim_context *context = sim_current();
    bool fails = context && context->active && error > 0;
    if (fails)
        context->home->sticky = (CUresult)error;
    sim_unlock();
    return fails ? 0 : -1;
}

/* For what still works in a context that has failed. */
static CUresult find_active(CUcontext handle, struct sim_context **out)
{
    CUresult result = sim_context_find(handle, out);
    return *out && (*out)->active ? CUDA_SUCCESS : result;
}

bool sim_context_related(const struct sim_context *owner, const struct sim_context *user)
{
    return owner->device == user->device || user->home->peers[owner->device->ordinal] == owner ||
           owner->peers[user->device->ordinal] == user->home;
}

static CUresult check_push(const struct sim_context *context)
{
    /* A primary context may be made current while it is inactive. */
    if (!context || (!context->active && !is_primary(context)))
        return CUDA_ERROR_INVALID_CONTEXT;
    if (context->green.handle && context->holds && context->holder != sim_thread.id)
        return CUDA_ERROR_CONTEXT_ALREADY_IN_USE;
    return sim_thread.depth < SIM_CONTEXT_STACK ? CUDA_SUCCESS
                                                : sim_refuse("for a stack of over 64 contexts");
}

static void push(struct sim_context *context)
{
    sim_thread.stack[sim_thread.depth++] = context;
    if (context->green.handle) {
        context->holder = sim_thread.id;
        context->holds++;
    }
}

void sim_context_pop(void)
{
    struct sim_context *context = sim_thread.stack[--sim_thread.depth];
    if (context->holds && context->holder == sim_thread.id)
        context->holds--;
}

CUresult sim_cuCtxPushCurrent_v2(CUcontext handle)
{
    struct sim_context *context = sim_object_find(SIM_CONTEXT, handle);
    CUresult result = check_push(context);
    if (!result)
        push(context);
    return result;
}

CUresult sim_cuCtxPopCurrent_v2(CUcontext *out)
{
    if (!sim_thread.depth)
        return CUDA_ERROR_INVALID_CONTEXT;
    if (out)
        *out = sim_current()->object.handle;
    sim_context_pop();
    return CUDA_SUCCESS;
}

CUresult sim_cuCtxSetCurrent(CUcontext handle)
{
    struct sim_context *context = sim_object_find(SIM_CONTEXT, handle);
    CUresult result = handle ? check_push(context) : CUDA_SUCCESS;
    if (!result && sim_thread.depth)
        sim_context_pop();
    if (!result && context)
        push(context);
    return result;
}

CUresult sim_cuCtxGetCurrent(CUcontext *out)
{
    return SIM_ANSWER(out, sim_thread.depth ? sim_current()->object.handle : NULL);
}

static bool are_flags(unsigned flags)
{
    unsigned schedule = flags & CU_CTX_SCHED_MASK;
    return flags <= CU_CTX_FLAGS_MASK && !(schedule & (schedule - 1));
}

CUresult sim_cuCtxCreate_v2(CUcontext *out, unsigned flags, CUdevice ordinal)
{
    struct sim_device *device = sim_device(ordinal);
    if (!device)
        return CUDA_ERROR_INVALID_DEVICE;
    if (!out || !are_flags(flags))
        return CUDA_ERROR_INVALID_VALUE;
    struct sim_context *context = sim_context_new(device);
    CUresult result = check_push(device->primary); /* is there room on the stack? */
    if (result || (result = sim_context_begin(context)))
        return result;
    context->flags = flags;
    context->references = 1;
    push(context);
    *out = context->object.handle;
    return CUDA_SUCCESS;
}

CUresult sim_cuCtxCreate_v3(CUcontext *out, CUexecAffinityParam *affinities, int count,
                            unsigned flags, CUdevice device)
{
    return affinities && count ? CUDA_ERROR_UNSUPPORTED_EXEC_AFFINITY
                               : sim_cuCtxCreate_v2(out, flags, device);
}

CUresult sim_cuCtxCreate_v4(CUcontext *out, CUctxCreateParams *extras, unsigned flags,
                            CUdevice device)
{
    if (!extras)
        return sim_cuCtxCreate_v2(out, flags, device);
    if (extras->cigParams)
        return sim_refuse("for graphics");
    return sim_cuCtxCreate_v3(out, extras->execAffinityParams, extras->numExecAffinityParams, flags,
                              device);
}

CUresult sim_cuCtxDestroy_v2(CUcontext handle)
{
    struct sim_context *context = sim_object_find(SIM_CONTEXT, handle);
    if (!handle)
        return CUDA_ERROR_INVALID_VALUE;
    if (!context || !context->active || is_primary(context) || context->green.handle)
        return CUDA_ERROR_INVALID_CONTEXT;
    if (context == sim_current())
        sim_context_pop();
    sim_context_end(context);
    return CUDA_SUCCESS;
}

CUresult sim_cuCtxAttach(CUcontext *out, unsigned flags)
{
    struct sim_context *context = sim_current();
    if (!out || flags)
        return CUDA_ERROR_INVALID_VALUE;
    context->references += !is_primary(context);
    *out = context->object.handle;
    return CUDA_SUCCESS;
}

CUresult sim_cuCtxDetach(CUcontext handle)
{
    struct sim_context *context = sim_current();
    if (!context || context->object.handle != handle || !context->active || context->green.handle)
        return CUDA_ERROR_INVALID_CONTEXT;
    return is_primary(context) || --context->references ? CUDA_SUCCESS
                                                        : sim_cuCtxDestroy_v2(handle);
}

CUresult sim_cuDevicePrimaryCtxRetain(CUcontext *out, CUdevice ordinal)
{
    struct sim_device *device = sim_device(ordinal);
    if (!device || !out)
        return device ? CUDA_ERROR_INVALID_VALUE : CUDA_ERROR_INVALID_DEVICE;
    CUresult result = device->primary->active ? CUDA_SUCCESS : sim_context_begin(device->primary);
    if (!result) {
        device->primary->references++;
        *out = device->primary->object.handle;
    }
    return result;
}

CUresult sim_cuDevicePrimaryCtxRelease_v2(CUdevice ordinal)
{
    struct sim_device *device = sim_device(ordinal);
    if (!device)
        return CUDA_ERROR_INVALID_DEVICE;
    struct sim_context *primary = device->primary;
    /* Another thread may retain it while the last work ends. */
    while (primary->references == 1 && is_busy(primary))
        sim_drain(primary, sim_context_covers);
    if (!primary->references)
        return CUDA_ERROR_INVALID_CONTEXT;
    if (!--primary->references)
        sim_context_end(primary);
    return CUDA_SUCCESS;
}

CUresult sim_cuDevicePrimaryCtxReset_v2(CUdevice ordinal)
{
    struct sim_device *device = sim_device(ordinal);
    if (!device)
        return CUDA_ERROR_INVALID_DEVICE;
    sim_context_end(device->primary);
    device->primary->flags = 0;
    return CUDA_SUCCESS;
}

CUresult sim_cuDevicePrimaryCtxSetFlags_v2(CUdevice ordinal, unsigned flags)
{
    struct sim_device *device = sim_device(ordinal);
    if (!device || !are_flags(flags))
        return device ? CUDA_ERROR_INVALID_VALUE : CUDA_ERROR_INVALID_DEVICE;
    device->primary->flags = flags;
    return CUDA_SUCCESS;
}

CUresult sim_cuDevicePrimaryCtxGetState(CUdevice ordinal, unsigned *flags, int *active)
{
    struct sim_device *device = sim_device(ordinal);
    if (!device || !flags || !active)
        return device ? CUDA_ERROR_INVALID_VALUE : CUDA_ERROR_INVALID_DEVICE;
    *flags = device->primary->flags;
    *active = device->primary->active;
    return CUDA_SUCCESS;
}

CUresult sim_cuCtxSynchronize_v2(CUcontext handle)
{
    struct sim_context *context;
    CUresult result = sim_context_find(handle, &context);
    if (result || (result = sim_captures_break(context)))
        return result;
    uint64_t frees = sim_ordered_frees_so_far();
    result = sim_drain(context, sim_context_covers);
    sim_ordered_frees_finish_all(context, frees);
    sim_pools_release();
    return result;
}

CUresult sim_cuCtxSynchronize(void)
{
    return sim_cuCtxSynchronize_v2(NULL);
}

CUresult sim_cuCtxGetDevice_v2(CUdevice *out, CUcontext handle)
{
    struct sim_context *context;
    CUresult result = find_active(handle, &context);
    return result ? result : SIM_ANSWER(out, context->device->ordinal);
}

CUresult sim_cuCtxGetDevice(CUdevice *out)
{
    return sim_cuCtxGetDevice_v2(out, NULL);
}

CUresult sim_cuCtxGetId(CUcontext handle, unsigned long long *out)
{
    struct sim_context *context;
    CUresult result = find_active(handle, &context);
    return result ? result : SIM_ANSWER(out, context->id);
}

CUresult sim_cuCtxGetApiVersion(CUcontext handle, unsigned *out)
{
    struct sim_context *context;
    CUresult result = find_active(handle, &context);
    return result ? result : SIM_ANSWER(out, API_VERSION);
}

CUresult sim_cuCtxGetFlags(unsigned *out)
{
    return SIM_ANSWER(out, sim_current()->home->flags);
}

CUresult sim_cuCtxSetFlags(unsigned flags)
{
    if (!are_flags(flags))
        return CUDA_ERROR_INVALID_VALUE;
    sim_current()->home->flags = flags;
    return CUDA_SUCCESS;
}

CUresult sim_cuCtxGetLimit(size_t *out, CUlimit limit)
{
    if ((unsigned)limit >= CU_LIMIT_MAX)
        return CUDA_ERROR_UNSUPPORTED_LIMIT;
    return SIM_ANSWER(out, sim_current()->limits[limit]);
}

/* Every thread that can be resident has a stack. */
static bool resize_stacks(struct sim_context *context, size_t size)
{
    int threads = 0;
    sim_cuDeviceGetAttribute(&threads, CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_MULTIPROCESSOR,
                             context->device->ordinal);
    uint64_t beyond = size - SIM_MIN(size, default_limits[CU_LIMIT_STACK_SIZE]);
    uint64_t bytes = beyond * (unsigned)threads * (unsigned)sim_settings.model.multiprocessors;
    if (bytes < context->stack_bytes)
        sim_device_give(context->device, context->stack_bytes - bytes, false);
    else if (!sim_device_take(context->device, bytes - context->stack_bytes, false))
        return false;
    context->stack_bytes = bytes;
    return true;
}

CUresult sim_cuCtxSetLimit(CUlimit limit, size_t value)
{
    if ((unsigned)limit >= CU_LIMIT_MAX)
        return CUDA_ERROR_UNSUPPORTED_LIMIT;
    if (limit == CU_LIMIT_STACK_SIZE && value > LARGEST_STACK)
        return CUDA_ERROR_INVALID_VALUE;
    if (limit == CU_LIMIT_STACK_SIZE && !resize_stacks(sim_current()->home, value))
        return CUDA_ERROR_OUT_OF_MEMORY;
    sim_current()->limits[limit] = value;
    return CUDA_SUCCESS;
}

CUresult sim_cuCtxGetCacheConfig(CUfunc_cache *out)
{
    return SIM_ANSWER(out, sim_current()->cache_config);
}

CUresult sim_cuCtxSetCacheConfig(CUfunc_cache config)
{
    if ((unsigned)config > CU_FUNC_CACHE_PREFER_EQUAL)
        return CUDA_ERROR_INVALID_VALUE;
    sim_current()->cache_config = config;
    return CUDA_SUCCESS;
}

CUresult sim_cuCtxEnablePeerAccess(CUcontext handle, unsigned flags)
{
    struct sim_context *context = sim_current()->home, *peer;
    if (!handle || find_active(handle, &peer))
        return CUDA_ERROR_INVALID_CONTEXT;
    if (flags)
        return CUDA_ERROR_INVALID_VALUE;
    if (peer->device == context->device)
        return CUDA_ERROR_PEER_ACCESS_UNSUPPORTED;
    struct sim_context **enabled = &context->peers[peer->device->ordinal];
    if (*enabled)
        return *enabled == peer->home ? CUDA_ERROR_PEER_ACCESS_ALREADY_ENABLED
                                      : sim_refuse("for two contexts of one peer device");
    *enabled = peer->home;
    return CUDA_SUCCESS;
}

CUresult sim_cuCtxDisablePeerAccess(CUcontext handle)
{
    struct sim_context *peer;
    if (!handle || find_active(handle, &peer))
        return CUDA_ERROR_INVALID_CONTEXT;
    struct sim_context **enabled = &sim_current()->home->peers[peer->device->ordinal];
    if (*enabled != peer->home)
        return CUDA_ERROR_PEER_ACCESS_NOT_ENABLED;
    *enabled = NULL;
    return CUDA_SUCCESS;
}
