/* Hooks for every call that begins or ends a stream capture. */
#include "preload/hook.h"
#include "runtime/capture.h"

VP_HOOK_PAIR(cuStreamBeginCapture, _ptsz, (CUstream, stream))
{
    struct vp_context *context = vp_capture_beginning(stream ? stream : stream_0);
    return vp_capture_begun(context, real(stream));
}

VP_HOOK_PAIR(cuStreamBeginCapture_v2, _ptsz, (CUstream, stream), (CUstreamCaptureMode, mode))
{
    struct vp_context *context = vp_capture_beginning(stream ? stream : stream_0);
    return vp_capture_begun(context, real(stream, mode));
}

VP_HOOK_PAIR(cuStreamBeginCaptureToGraph, _ptsz, (CUstream, stream), (CUgraph, graph),
             (const CUgraphNode *, after), (const CUgraphEdgeData *, edges), (size_t, count),
             (CUstreamCaptureMode, mode))
{
    struct vp_context *context = vp_capture_beginning(stream ? stream : stream_0);
    return vp_capture_begun(context, real(stream, graph, after, edges, count, mode));
}

VP_HOOK_PAIR(cuStreamBeginRecaptureToGraph, _ptsz, (CUstream, stream), (CUstreamCaptureMode, mode),
             (CUgraph, graph), (void *, callback), (void *, data))
{
    struct vp_context *context = vp_capture_beginning(stream ? stream : stream_0);
    return vp_capture_begun(context, real(stream, mode, graph, callback, data));
}

VP_HOOK_PAIR(cuStreamEndCapture, _ptsz, (CUstream, stream), (CUgraph *, graph))
{
    CUstream named = stream ? stream : stream_0;
    bool was_capturing = vp_stream_is_capturing(named);
    return vp_capture_ended(named, was_capturing, real(stream, graph));
}

VP_HOOK_PAIR(cuStreamBeginCaptureToCig, _ptsz, (CUstream, stream), (void *, parameters))
{
    struct vp_context *context = vp_capture_beginning(stream ? stream : stream_0);
    CUresult result = real(stream, parameters);
    if (result == CUDA_SUCCESS)
        vp_reuse_stop("work was captured for a graphics queue, where no fence of ours reaches");
    return vp_capture_begun(context, result);
}

VP_HOOK_PAIR(cuStreamEndCaptureToCig, _ptsz, (CUstream, stream))
{
    return vp_capture_ended(stream ? stream : stream_0, false, real(stream));
}
