#include "sim/driver/memory.h"

#include <stdlib.h>

static void set_mark(struct sim_event *event, struct sim_work *mark)
{
    sim_work_drop(event->mark);
    event->mark = mark ? sim_work_hold(mark) : NULL;
    event->capture_id = 0;
}

static void destroy(void *self)
{
    struct sim_event *event = self;
    set_mark(event, NULL);
    sim_object_remove(&event->object);
    free(event);
}

CUresult sim_cuEventCreate(CUevent *out, unsigned flags)
{
    unsigned known = CU_EVENT_BLOCKING_SYNC | CU_EVENT_DISABLE_TIMING | CU_EVENT_INTERPROCESS;
    if (!out || flags & ~known ||
        (flags & CU_EVENT_INTERPROCESS && !(flags & CU_EVENT_DISABLE_TIMING)))
        return CUDA_ERROR_INVALID_VALUE;
    struct sim_event *event = sim_new(sizeof *event);
    event->object = (struct sim_object){.context = sim_current(), .destroy = destroy};
    event->flags = flags;
    *out = sim_object_add(SIM_EVENT, &event->object);
    return CUDA_SUCCESS;
}

CUresult sim_cuEventDestroy_v2(CUevent handle)
{
    struct sim_event *event = sim_object_find(SIM_EVENT, handle);
    if (!event)
        return CUDA_ERROR_INVALID_HANDLE;
    destroy(event);
    return CUDA_SUCCESS;
}

static struct sim_event *find_in(const struct sim_context *context, CUevent handle)
{
    struct sim_event *event = sim_object_find(SIM_EVENT, handle);
    return event && event->object.context->home == context->home ? event : NULL;
}

static CUresult check_flags(const struct sim_stream *stream, unsigned flags, unsigned external)
{
    if (flags == external && stream->capture)
        return sim_refuse("for an external event");
    return flags ? CUDA_ERROR_INVALID_VALUE : CUDA_SUCCESS;
}

CUresult sim_cuEventRecordWithFlags(CUevent handle, CUstream stream_handle, unsigned flags)
{
    struct sim_stream *stream;
    CUresult result = sim_stream_use(stream_handle, &stream);
    if (result || (result = check_flags(stream, flags, CU_EVENT_RECORD_EXTERNAL)))
        return result;
    struct sim_event *event = find_in(stream->object.context, handle);
    if (!event)
        return CUDA_ERROR_INVALID_HANDLE;
    set_mark(event, stream->capture ? NULL : sim_submit(stream, NULL));
    if (stream->capture)
        sim_capture_record(stream, event);
    return CUDA_SUCCESS;
}

CUresult sim_cuEventRecord(CUevent handle, CUstream stream)
{
    return sim_cuEventRecordWithFlags(handle, stream, 0);
}

static CUresult refuse_captured(const struct sim_event *event)
{
    struct sim_capture *capture = sim_capture_find(event->capture_id);
    if (capture)
        return sim_capture_break(capture, CUDA_ERROR_CAPTURED_EVENT);
    return event->capture_id ? CUDA_ERROR_CAPTURED_EVENT : CUDA_SUCCESS;
}

static CUresult find_to_watch(CUevent handle, struct sim_event **out)
{
    *out = sim_object_find(SIM_EVENT, handle);
    if (!*out)
        return CUDA_ERROR_INVALID_HANDLE;
    CUresult result = (*out)->object.context->home->sticky;
    if (!result)
        result = refuse_captured(*out);
    return result ? result : sim_unsafe_call();
}

static bool pending(const struct sim_event *event)
{
    return event->mark && event->mark->state != SIM_DONE;
}

CUresult sim_cuEventQuery(CUevent handle)
{
    struct sim_event *event;
    CUresult result = find_to_watch(handle, &event);
    return !result && pending(event) ? CUDA_ERROR_NOT_READY : result;
}

CUresult sim_cuEventSynchronize(CUevent handle)
{
    struct sim_event *event;
    CUresult result = find_to_watch(handle, &event);
    if (result)
        return result;
    result = sim_work_wait(event->mark);
    sim_pools_release();
    return result;
}

CUresult sim_cuEventElapsedTime_v2(float *milliseconds, CUevent first, CUevent last)
{
    struct sim_event *from, *to;
    CUresult result = find_to_watch(first, &from);
    if (result || (result = find_to_watch(last, &to)))
        return result;
    if (!from->mark || !to->mark || (from->flags | to->flags) & CU_EVENT_DISABLE_TIMING ||
        from->object.context->home != to->object.context->home)
        return CUDA_ERROR_INVALID_HANDLE;
    if (pending(from) || pending(to))
        return CUDA_ERROR_NOT_READY;
    return SIM_ANSWER(milliseconds, (float)((double)(to->mark->end - from->mark->end) / VP_MS));
}

CUresult sim_cuStreamWaitEvent(CUstream stream_handle, CUevent handle, unsigned flags)
{
    struct sim_stream *stream;
    CUresult result = sim_stream_use(stream_handle, &stream);
    if (result || (result = check_flags(stream, flags, CU_EVENT_WAIT_EXTERNAL)))
        return result;
    struct sim_event *event = sim_object_find(SIM_EVENT, handle);
    if (!event)
        return CUDA_ERROR_INVALID_HANDLE;
    if (stream->capture || event->capture_id)
        return sim_capture_wait(stream, event);
    sim_work_await(sim_work_queue(stream, NULL, vp_clock_now()), event->mark);
    return CUDA_SUCCESS;
}

CUresult sim_cuCtxRecordEvent(CUcontext context_handle, CUevent handle)
{
    struct sim_context *context;
    CUresult result = sim_context_find(context_handle, &context);
    if (result)
        return result;
    struct sim_event *event = find_in(context, handle);
    if (!event)
        return CUDA_ERROR_INVALID_HANDLE;
    result = sim_captures_break(context);
    if (!result)
        set_mark(event, sim_fence(context, sim_context_covers));
    return result;
}

CUresult sim_cuCtxWaitEvent(CUcontext context_handle, CUevent handle)
{
    struct sim_context *context;
    CUresult result = sim_context_find(context_handle, &context);
    if (result)
        return result;
    struct sim_event *event = sim_object_find(SIM_EVENT, handle);
    if (!event)
        return CUDA_ERROR_INVALID_HANDLE;
    if (refuse_captured(event) || sim_captures_break(context))
        return CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED;
    struct sim_work *barrier = sim_fence(context, NULL);
    sim_work_await(barrier, event->mark);
    sim_work_await(barrier, context->barrier);
    sim_work_drop(context->barrier);
    context->barrier = sim_work_hold(barrier);
    return CUDA_SUCCESS;
}

SIM_EXPORT uint64_t vpsim_live_events(void)
{
    uint64_t count = 0;
    sim_lock();
    for (size_t i = 0; sim_object_next(SIM_EVENT, &i);)
        count++;
    sim_unlock();
    return count;
}
