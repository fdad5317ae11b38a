#include "conformance/deep_bound.h"

#include "support/program.h"

#include <unistd.h>

static void reset(void)
{
    VP_CHECK(cuDevicePrimaryCtxReset(0));
    vp_use_device(0);
}

static CUresult free_block(CUdeviceptr block)
{
    return cuMemFree(block);
}

static CUresult capture(CUfunction kernel, int duration_ms)
{
    CUstream stream = vp_stream(CU_STREAM_NON_BLOCKING);
    CUgraph graph;
    VP_CHECK(cuStreamBeginCapture(stream, CU_STREAM_CAPTURE_MODE_THREAD_LOCAL));
    VP_CHECK(VP_LAUNCH(kernel, stream, 1));
    usleep((useconds_t)duration_ms * 1000);
    return cuStreamEndCapture(stream, &graph);
}

const struct deep_bound deep_bound = {reset, vp_alloc, free_block, capture};
