#include "sim/driver/memory.h"

#include <stdlib.h>
#include <utlist.h>

#define HIGHEST_PRIORITY (-5)

/* Calls of one thread that come closer than this count as back to back. */
#define BACK_TO_BACK_NS (200 * VP_US)

/* The calling thread's last submission. */
static _Thread_local struct {
    uint64_t stream_id;
    enum {
        OPENING_MARK,
        ACTION,
        CLOSING_MARK
    } role;
    int64_t at, returned_at;
} previous;

static void destroy(void *self)
{
    struct sim_stream *stream = self;
    sim_capture_leave(stream);
    sim_object_remove(&stream->object);
    if (!stream->first)
        free(stream);
}

struct sim_stream *sim_stream_new(struct sim_context *context, unsigned flags)
{
    static uint64_t last_id;
    struct sim_stream *stream = sim_new(sizeof *stream);
    stream->object = (struct sim_object){.context = context, .destroy = destroy};
    stream->id = ++last_id;
    stream->flags = flags;
    sim_object_add(SIM_STREAM, &stream->object);
    return stream;
}

static struct sim_stream *per_thread_stream(struct sim_context *context)
{
    struct sim_stream *stream;
    for (size_t i = 0; (stream = sim_object_next(SIM_STREAM, &i));)
        if (stream->thread == sim_thread.id && stream->object.context == context)
            return stream;
    stream = sim_stream_new(context, CU_STREAM_DEFAULT);
    stream->thread = sim_thread.id;
    return stream;
}

void sim_streams_end_thread(void)
{
    struct sim_stream *stream;
    for (size_t i = 0; (stream = sim_object_next(SIM_STREAM, &i));)
        if (stream->thread == sim_thread.id)
            destroy(stream);
}

CUresult sim_stream_find(CUstream handle, struct sim_stream **out)
{
    if (!handle)
        handle = sim_thread.per_thread ? CU_STREAM_PER_THREAD : CU_STREAM_LEGACY;
    if (handle != CU_STREAM_LEGACY && handle != CU_STREAM_PER_THREAD) {
        *out = sim_object_find(SIM_STREAM, handle);
        if (!*out || !(*out)->made_by_program)
            return CUDA_ERROR_INVALID_HANDLE;
        return (*out)->object.context->home->sticky;
    }
    struct sim_context *context;
    CUresult result = sim_context_find(NULL, &context);
    if (!result)
        *out = handle == CU_STREAM_LEGACY ? context->legacy : per_thread_stream(context);
    return result;
}

CUresult sim_stream_use(CUstream handle, struct sim_stream **out)
{
    CUresult result = sim_stream_find(handle, out);
    return result ? result : sim_capture_check(*out);
}

/* Work between two marks, all submitted back to back, counts as submitted at one instant. So the
 * time that the host takes to move the bytes is not in the time between the events. */
static int64_t submission_time(const struct sim_stream *stream, bool is_mark)
{
    int64_t now = vp_clock_now();
    bool follows = previous.stream_id == stream->id && previous.returned_at &&
                   now - previous.returned_at < BACK_TO_BACK_NS &&
                   previous.role == (is_mark ? ACTION : OPENING_MARK);
    previous.stream_id = stream->id;
    previous.role = !is_mark ? ACTION : follows ? CLOSING_MARK : OPENING_MARK;
    previous.returned_at = 0;
    return previous.at = follows ? previous.at : now;
}

void sim_streams_end_call(void)
{
    if (previous.stream_id && !previous.returned_at)
        previous.returned_at = vp_clock_now();
}

/* The legacy stream and the blocking streams of a context wait for each other. */
static bool follows_implicitly(const struct sim_stream *stream, const struct sim_stream *other)
{
    const struct sim_context *context = stream->object.context;
    return other != stream && other->object.context == context &&
           (stream == context->legacy || other == context->legacy) &&
           !((stream->flags | other->flags) & CU_STREAM_NON_BLOCKING);
}

/* With one connection, all streams of a context feed one queue. A fence's stream has no id. */
static bool shares_queue(const struct sim_stream *stream, const struct sim_stream *other)
{
    return sim_settings.one_connection && other != stream && other->id &&
           other->object.context->home == stream->object.context->home;
}

struct sim_work *sim_submit(struct sim_stream *stream, struct sim_action *action)
{
    if (stream->capture) {
        sim_capture_add(stream, action);
        return NULL;
    }
    struct sim_context *context = stream->object.context;
    struct sim_work *work = sim_work_queue(stream, action, submission_time(stream, !action));
    struct sim_stream *other;
    DL_FOREACH (sim_busy_streams, other)
        if (follows_implicitly(stream, other) || shares_queue(stream, other))
            sim_work_await(work, other->last);
    sim_work_await(work, context->barrier);
    if (context->home != context)
        sim_work_await(work, context->home->barrier);
    return work;
}

struct sim_work *sim_fence(struct sim_context *context, sim_covers_fn *covers)
{
    struct sim_stream *own = sim_new(sizeof *own), *other;
    own->object.context = context;
    own->flags = CU_STREAM_NON_BLOCKING;
    struct sim_work *fence = sim_work_queue(own, NULL, vp_clock_now());
    DL_FOREACH (sim_busy_streams, other)
        if (other != own && covers && covers(context, other->object.context))
            sim_work_await(fence, other->last);
    return fence;
}

CUresult sim_drain(struct sim_context *context, sim_covers_fn *covers)
{
    if (sim_busy_streams)
        return sim_work_wait(sim_fence(context, covers));
    sim_thread.waits++;
    return context->home->sticky;
}

CUresult sim_stream_create(CUstream *out, struct sim_context *context, unsigned flags, int priority)
{
    if (!out || flags > CU_STREAM_NON_BLOCKING)
        return CUDA_ERROR_INVALID_VALUE;
    struct sim_stream *stream = sim_stream_new(context, flags);
    stream->made_by_program = true;
    stream->priority = priority > 0 ? 0 : SIM_MAX(priority, HIGHEST_PRIORITY);
    *out = stream->object.handle;
    return CUDA_SUCCESS;
}

CUresult sim_cuStreamCreate(CUstream *out, unsigned flags)
{
    return sim_stream_create(out, sim_current(), flags, 0);
}

CUresult sim_cuStreamCreateWithPriority(CUstream *out, unsigned flags, int priority)
{
    return sim_stream_create(out, sim_current(), flags, priority);
}

CUresult sim_cuCtxGetStreamPriorityRange(int *least, int *greatest)
{
    if (least)
        *least = 0;
    if (greatest)
        *greatest = HIGHEST_PRIORITY;
    return CUDA_SUCCESS;
}

CUresult sim_cuStreamDestroy_v2(CUstream handle)
{
    struct sim_stream *stream = sim_object_find(SIM_STREAM, handle);
    if (!stream || !stream->made_by_program)
        return CUDA_ERROR_INVALID_HANDLE;
    destroy(stream);
    return CUDA_SUCCESS;
}

static CUresult find_to_watch(CUstream handle, struct sim_stream **out)
{
    CUresult result = sim_stream_use(handle, out);
    if (result)
        return result;
    if ((*out)->capture)
        return sim_capture_break((*out)->capture, CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED);
    return sim_unsafe_call();
}

/* The legacy stream is idle only when the blocking streams are. */
static bool holds_up(const struct sim_stream *stream, const struct sim_stream *other)
{
    return other == stream ||
           (stream == stream->object.context->legacy && follows_implicitly(stream, other));
}

CUresult sim_cuStreamQuery(CUstream handle)
{
    struct sim_stream *stream, *other;
    CUresult result = find_to_watch(handle, &stream);
    if (result)
        return result;
    DL_FOREACH (sim_busy_streams, other)
        if (holds_up(stream, other))
            return CUDA_ERROR_NOT_READY;
    return CUDA_SUCCESS;
}

CUresult sim_cuStreamSynchronize(CUstream handle)
{
    struct sim_stream *stream, *other;
    CUresult result = find_to_watch(handle, &stream);
    if (result)
        return result;
    struct sim_work *fence = sim_fence(stream->object.context, NULL);
    DL_FOREACH (sim_busy_streams, other)
        if (holds_up(stream, other))
            sim_work_await(fence, other->last);
    uint64_t id = stream->id, frees = sim_ordered_frees_so_far();
    result = sim_work_wait(fence);
    sim_ordered_frees_finish(id, frees);
    sim_pools_release();
    return result;
}

CUresult sim_cuStreamGetPriority(CUstream handle, int *out)
{
    struct sim_stream *stream;
    CUresult result = sim_stream_find(handle, &stream);
    return result ? result : SIM_ANSWER(out, stream->priority);
}

CUresult sim_cuStreamGetFlags(CUstream handle, unsigned *out)
{
    struct sim_stream *stream;
    CUresult result = sim_stream_find(handle, &stream);
    return result ? result : SIM_ANSWER(out, stream->flags);
}

CUresult sim_cuStreamGetId(CUstream handle, unsigned long long *out)
{
    struct sim_stream *stream;
    CUresult result = sim_stream_find(handle, &stream);
    return result ? result : SIM_ANSWER(out, stream->id);
}

CUresult sim_cuStreamGetDevice(CUstream handle, CUdevice *out)
{
    struct sim_stream *stream;
    CUresult result = sim_stream_find(handle, &stream);
    return result ? result : SIM_ANSWER(out, stream->object.context->device->ordinal);
}

CUresult sim_cuStreamGetCtx(CUstream handle, CUcontext *out)
{
    struct sim_stream *stream;
    CUresult result = sim_stream_find(handle, &stream);
    return result ? result : SIM_ANSWER(out, stream->object.context->object.handle);
}

CUresult sim_cuStreamGetGreenCtx(CUstream handle, CUgreenCtx *out)
{
    struct sim_stream *stream;
    CUresult result = sim_stream_find(handle, &stream);
    return result ? result : SIM_ANSWER(out, stream->object.context->green.handle);
}

CUresult sim_cuStreamGetCtx_v2(CUstream handle, CUcontext *out, CUgreenCtx *green)
{
    struct sim_stream *stream;
    CUresult result = sim_stream_find(handle, &stream);
    if (!result && green)
        *green = stream->object.context->green.handle;
    if (!result && out)
        *out = stream->object.context->home->object.handle;
    return result;
}

SIM_EXPORT uint64_t vpsim_live_streams(void)
{
    uint64_t count = 0;
    const struct sim_stream *stream;
    sim_lock();
    for (size_t i = 0; (stream = sim_object_next(SIM_STREAM, &i));)
        count += stream->made_by_program;
    sim_unlock();
    return count;
}
