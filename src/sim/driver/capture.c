/* Stream capture, and the rules by which other calls break it. The capture modes forbid
 * allocating and freeing, except by the stream-ordered and virtual-memory calls, and querying,
 * timing or waiting for any stream or event. cuCtxSynchronize, cuCtxRecordEvent and
 * cuCtxWaitEvent break the context's captures from any thread in any mode. */
#include "sim/driver/work.h"

#include <stdlib.h>
#include <utlist.h>

struct sim_capture {
    uint64_t id, thread;
    CUstreamCaptureMode mode;
    bool broken; /* it lasts until its end all the same */
    struct sim_graph *graph;
    bool graph_is_programs;
    struct sim_stream *streams[SIM_CAPTURE_STREAMS]; /* the first began it */
    int stream_count;
    struct sim_frontier all;
    struct sim_capture *next;
};

static struct sim_capture *captures;

CUresult sim_capture_break(struct sim_capture *capture, CUresult why)
{
    capture->broken = true;
    return why;
}

struct sim_capture *sim_capture_find(uint64_t id)
{
    struct sim_capture *capture;
    LL_SEARCH_SCALAR(captures, capture, id, id);
    return capture;
}

static bool forbids_unsafe_calls(const struct sim_capture *capture)
{
    if (sim_thread.capture_mode == CU_STREAM_CAPTURE_MODE_RELAXED)
        return false;
    if (capture->thread == sim_thread.id)
        return capture->mode != CU_STREAM_CAPTURE_MODE_RELAXED;
    return capture->mode == CU_STREAM_CAPTURE_MODE_GLOBAL &&
           sim_thread.capture_mode == CU_STREAM_CAPTURE_MODE_GLOBAL;
}

CUresult sim_unsafe_call(void)
{
    CUresult result = CUDA_SUCCESS;
    struct sim_capture *capture;
    LL_FOREACH (captures, capture)
        if (forbids_unsafe_calls(capture))
            result = sim_capture_break(capture, CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED);
    return result;
}

static bool has_stream_in(const struct sim_capture *capture, const struct sim_context *context,
                          bool blocking_only)
{
    for (int i = 0; i < capture->stream_count; i++) {
        const struct sim_stream *stream = capture->streams[i];
        if (stream && (blocking_only ? stream->object.context == context && !stream->flags
                                     : sim_context_covers(context, stream->object.context)))
            return true;
    }
    return false;
}

CUresult sim_captures_break(const struct sim_context *context)
{
    CUresult result = CUDA_SUCCESS;
    struct sim_capture *capture;
    LL_FOREACH (captures, capture)
        if (has_stream_in(capture, context, false))
            result = sim_capture_break(capture, CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED);
    return result;
}

/* The legacy stream would have to wait for a blocking stream that is capturing. */
static CUresult check_legacy(const struct sim_stream *stream, bool breaks)
{
    CUresult result = CUDA_SUCCESS;
    const struct sim_context *context = stream->object.context;
    struct sim_capture *capture;
    LL_FOREACH (captures, capture) {
        if (stream == context->legacy && has_stream_in(capture, context, true)) {
            capture->broken |= breaks;
            result = CUDA_ERROR_STREAM_CAPTURE_IMPLICIT;
        }
    }
    return result;
}

CUresult sim_capture_check(struct sim_stream *stream)
{
    if (stream->capture && stream->capture->broken)
        return CUDA_ERROR_STREAM_CAPTURE_INVALIDATED;
    return check_legacy(stream, true);
}

void sim_capture_add(struct sim_stream *stream, struct sim_action *action)
{
    sim_graph_add(stream->capture->graph, action);
    int slot = stream->capture_slot;
    stream->frontier.actions[slot] = ++stream->capture->all.actions[slot];
}

void sim_capture_record(struct sim_stream *stream, struct sim_event *event)
{
    event->capture_id = stream->capture->id;
    event->frontier = stream->frontier;
}

static void join(struct sim_capture *capture, struct sim_stream *stream)
{
    stream->capture = capture;
    stream->capture_slot = capture->stream_count++;
    stream->frontier = (struct sim_frontier){0};
    capture->streams[stream->capture_slot] = stream;
}

CUresult sim_capture_wait(struct sim_stream *stream, struct sim_event *event)
{
    struct sim_capture *capture = sim_capture_find(event->capture_id);
    if (!capture && event->capture_id)
        return CUDA_ERROR_CAPTURED_EVENT;
    if (!capture)
        return event->mark ? sim_capture_break(stream->capture, CUDA_ERROR_STREAM_CAPTURE_ISOLATION)
                           : CUDA_SUCCESS;
    if (stream->capture && stream->capture != capture) {
        stream->capture->broken = true;
        return sim_capture_break(capture, CUDA_ERROR_STREAM_CAPTURE_MERGE);
    }
    if (stream == stream->object.context->legacy)
        return sim_capture_break(capture, CUDA_ERROR_STREAM_CAPTURE_IMPLICIT);
    if (!stream->capture && capture->stream_count == SIM_CAPTURE_STREAMS)
        return sim_refuse("for a capture of more than 32 streams");
    if (!stream->capture)
        join(capture, stream);
    for (int i = 0; i < capture->stream_count; i++)
        stream->frontier.actions[i] =
            SIM_MAX(stream->frontier.actions[i], event->frontier.actions[i]);
    return CUDA_SUCCESS;
}

static void finish(struct sim_capture *capture, bool keeps_graph)
{
    for (int i = 0; i < capture->stream_count; i++)
        if (capture->streams[i])
            capture->streams[i]->capture = NULL;
    capture->graph->capturing = false;
    if (!keeps_graph && !capture->graph_is_programs)
        capture->graph->object.destroy(capture->graph);
    LL_DELETE(captures, capture);
    free(capture);
}

void sim_capture_leave(struct sim_stream *stream)
{
    if (stream->capture && stream->capture_slot)
        stream->capture->streams[stream->capture_slot] = NULL;
    else if (stream->capture)
        finish(stream->capture, false);
}

static CUresult begin(CUstream handle, CUstreamCaptureMode mode, struct sim_graph *graph)
{
    static uint64_t last_id;
    struct sim_stream *stream;
    CUresult result = sim_stream_find(handle, &stream);
    if (result)
        return result;
    if ((unsigned)mode > CU_STREAM_CAPTURE_MODE_RELAXED)
        return CUDA_ERROR_INVALID_VALUE;
    if (stream == stream->object.context->legacy)
        return CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED;
    if (stream->capture || (graph && graph->capturing))
        return CUDA_ERROR_ILLEGAL_STATE;
    struct sim_capture *capture = sim_new(sizeof *capture);
    *capture = (struct sim_capture){.id = ++last_id,
                                    .thread = sim_thread.id,
                                    .mode = mode,
                                    .graph = graph ? graph : sim_graph_new(SIM_GRAPH),
                                    .graph_is_programs = graph != NULL};
    capture->graph->capturing = true;
    join(capture, stream);
    LL_PREPEND(captures, capture);
    return CUDA_SUCCESS;
}

CUresult sim_cuStreamBeginCapture(CUstream stream)
{
    return begin(stream, CU_STREAM_CAPTURE_MODE_GLOBAL, NULL);
}

CUresult sim_cuStreamBeginCapture_v2(CUstream stream, CUstreamCaptureMode mode)
{
    return begin(stream, mode, NULL);
}

CUresult sim_cuStreamBeginCaptureToGraph(CUstream stream, CUgraph handle, const CUgraphNode *nodes,
                                         const CUgraphEdgeData *edges, size_t count,
                                         CUstreamCaptureMode mode)
{
    (void)nodes, (void)edges;
    if (count)
        return sim_refuse("with dependencies");
    struct sim_graph *graph = sim_object_find(SIM_GRAPH, handle);
    return graph ? begin(stream, mode, graph) : CUDA_ERROR_INVALID_VALUE;
}

CUresult sim_cuStreamEndCapture(CUstream handle, CUgraph *out)
{
    struct sim_stream *stream = NULL;
    CUresult result = sim_stream_find(handle, &stream);
    if (out)
        *out = NULL;
    struct sim_capture *capture = stream ? stream->capture : NULL;
    if (!capture)
        return result ? result : CUDA_ERROR_ILLEGAL_STATE;
    if (stream->capture_slot)
        return sim_capture_break(capture, CUDA_ERROR_STREAM_CAPTURE_UNMATCHED);
    if (capture->mode != CU_STREAM_CAPTURE_MODE_RELAXED && capture->thread != sim_thread.id)
        return CUDA_ERROR_STREAM_CAPTURE_WRONG_THREAD;

    if (!result && capture->broken)
        result = CUDA_ERROR_STREAM_CAPTURE_INVALIDATED;
    for (int i = 0; i < capture->stream_count && !result; i++)
        if (stream->frontier.actions[i] != capture->all.actions[i])
            result = CUDA_ERROR_STREAM_CAPTURE_UNJOINED;
    if (!result && out)
        *out = capture->graph->object.handle;
    finish(capture, !result && out);
    return result;
}

CUresult sim_cuStreamGetCaptureInfo_v3(CUstream handle, CUstreamCaptureStatus *status,
                                       cuuint64_t *id, CUgraph *graph, const CUgraphNode **nodes,
                                       const CUgraphEdgeData **edges, size_t *count)
{
    struct sim_stream *stream;
    CUresult result = sim_stream_find(handle, &stream);
    if (result || (result = check_legacy(stream, false)))
        return result;
    const struct sim_capture *capture = stream->capture;
    if (!capture || capture->broken)
        return SIM_ANSWER(status, capture ? CU_STREAM_CAPTURE_STATUS_INVALIDATED
                                          : CU_STREAM_CAPTURE_STATUS_NONE);
    if (nodes || edges || count)
        return sim_refuse("for dependencies");
    if (id)
        *id = capture->id;
    if (graph)
        *graph = capture->graph->object.handle;
    return SIM_ANSWER(status, CU_STREAM_CAPTURE_STATUS_ACTIVE);
}

CUresult sim_cuStreamGetCaptureInfo_v2(CUstream stream, CUstreamCaptureStatus *status,
                                       cuuint64_t *id, CUgraph *graph, const CUgraphNode **nodes,
                                       size_t *count)
{
    return sim_cuStreamGetCaptureInfo_v3(stream, status, id, graph, nodes, NULL, count);
}

CUresult sim_cuStreamGetCaptureInfo(CUstream stream, CUstreamCaptureStatus *status, cuuint64_t *id)
{
    return sim_cuStreamGetCaptureInfo_v3(stream, status, id, NULL, NULL, NULL, NULL);
}

CUresult sim_cuStreamIsCapturing(CUstream stream, CUstreamCaptureStatus *status)
{
    return sim_cuStreamGetCaptureInfo(stream, status, NULL);
}

CUresult sim_cuThreadExchangeStreamCaptureMode(CUstreamCaptureMode *mode)
{
    if (!mode || (unsigned)*mode > CU_STREAM_CAPTURE_MODE_RELAXED)
        return CUDA_ERROR_INVALID_VALUE;
    CUstreamCaptureMode before = sim_thread.capture_mode;
    sim_thread.capture_mode = *mode;
    *mode = before;
    return CUDA_SUCCESS;
}
