/* The calls on streams and events whose arguments are not just the driver's. */
#include "sim/runtime/calls.h"

SIM_API(int, cudaStreamCreate, CUstream *stream)
{
    return RT_CALL(RT_CONTEXT, cuStreamCreate, , 2000, stream, CU_STREAM_DEFAULT);
}

SIM_API(int, cudaEventCreate, CUevent *event)
{
    return RT_CALL(RT_CONTEXT, cuEventCreate, , 2000, event, CU_EVENT_DEFAULT);
}

#if SIM_CUDA_MAJOR == 12
SIM_API(int, cudaStreamGetCaptureInfo, CUstream stream, CUstreamCaptureStatus *status,
        cuuint64_t *id)
{
    return RT_CALL(RT_CONTEXT, cuStreamGetCaptureInfo, , 10010, stream, status, id);
}
#else
SIM_API(int, cudaStreamGetCaptureInfo, CUstream stream, CUstreamCaptureStatus *status,
        cuuint64_t *id, CUgraph *graph, const CUgraphNode **after, const CUgraphEdgeData **edges,
        size_t *count)
{
    return RT_CALL(RT_CONTEXT, cuStreamGetCaptureInfo, _v3, 12030, stream, status, id, graph, after,
                   edges, count);
}
#endif
