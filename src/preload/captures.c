/* Hooks for every call that begins or ends a stream capture. */
#include "preload/hook.h"
#include "runtime/alloc/reclaim.h"
#include "runtime/sync/capture.h"

/* Nothing is reused or decays during a capture, so idle blocks go first. */
static struct vp_context *begin_capture(CUstream stream)
{
    struct vp_context *context = vp_capture_beginning(stream);
    VP_EACH_DEVICE (device, VP_ALL_DEVICES)
        vp_reclaim(device, (struct vp_demand){VP_IDLE_POOL, .bytes = VP_ALL_BYTES});
    return context;
}

VP_HOOK_PAIR(cuStreamBeginCapture, _ptsz, (CUstream, stream))
{
    CUstream named = stream ? stream : stream_0;
    struct vp_context *context = begin_capture(named);
    return vp_capture_begun(context, named, real(stream));
}

VP_HOOK_PAIR(cuStreamBeginCapture_v2, _ptsz, (CUstream, stream), (CUstreamCaptureMode, mode))
{
    CUstream named = stream ? stream : stream_0;
    struct vp_context *context = begin_capture(named);
    return vp_capture_begun(context, named, real(stream, mode));
}

VP_HOOK_PAIR(cuStreamBeginCaptureToGraph, _ptsz, (CUstream, stream), (CUgraph, graph),
             (const CUgraphNode *, after), (const CUgraphEdgeData *, edges), (size_t, count),
             (CUstreamCaptureMode, mode))
{
    CUstream named = stream ? stream : stream_0;
    struct vp_context *context = begin_capture(named);
    return vp_capture_begun(context, named, real(stream, graph, after, edges, count, mode));
}

VP_HOOK_PAIR(cuStreamBeginRecaptureToGraph, _ptsz, (CUstream, stream), (CUstreamCaptureMode, mode),
             (CUgraph, graph), (void *, callback), (void *, data))
{
    CUstream named = stream ? stream : stream_0;
    struct vp_context *context = begin_capture(named);
    return vp_capture_begun(context, named, real(stream, mode, graph, callback, data));
}

VP_HOOK_PAIR(cuStreamEndCapture, _ptsz, (CUstream, stream), (CUgraph *, graph))
{
    CUstream named = stream ? stream : stream_0;
    struct vp_capture *capture = vp_capture_ending(named);
    CUresult result = real(stream, graph);
    vp_capture_finish(capture, !result || (capture && !vp_stream_is_capturing(named)));
    VP_EACH_DEVICE (device, VP_ALL_DEVICES)
        vp_reclaim(device, (struct vp_demand){VP_IDLE_PENDING, .bytes = VP_ALL_BYTES});
    return result;
}

VP_HOOK_PAIR(cuStreamDestroy, _v2, (CUstream, stream))
{
    struct vp_capture *capture = vp_capture_ending(stream);
    CUresult result = real(stream);
    vp_capture_finish(capture, result == CUDA_SUCCESS);
    return result;
}

VP_HOOK_PAIR(cuStreamBeginCaptureToCig, _ptsz, (CUstream, stream), (void *, parameters))
{
    CUstream named = stream ? stream : stream_0;
    struct vp_context *context = begin_capture(named);
    CUresult result = real(stream, parameters);
    if (result == CUDA_SUCCESS)
        vp_reuse_disable("work was captured for a graphics queue, where no fence of ours reaches");
    return vp_capture_begun(context, named, result);
}

VP_HOOK_PAIR(cuStreamEndCaptureToCig, _ptsz, (CUstream, stream))
{
    struct vp_capture *capture = vp_capture_ending(stream ? stream : stream_0);
    CUresult result = real(stream);
    vp_capture_finish(capture, result == CUDA_SUCCESS);
    return result;
}
