/* Hooks for kernels and graphs, and for all else that can keep a stream from being idle. */
#include "preload/hook.h"
#include "runtime/alloc/device_pool.h"

#define GRID_AND_BLOCK                                                                             \
    (unsigned, grid_x), (unsigned, grid_y), (unsigned, grid_z), (unsigned, block_x),               \
        (unsigned, block_y), (unsigned, block_z), (unsigned, shared_bytes)

VP_KERNEL_HOOK_PAIR(cuLaunchKernel, (CUfunction, kernel), GRID_AND_BLOCK, (CUstream, stream),
                    (void **, arguments), (void **, extra))
{
    vp_work_launch(work, kernel, stream);
}

VP_WORK_HOOK_PAIR(cuLaunchCooperativeKernel, _ptsz, (CUfunction, kernel), GRID_AND_BLOCK,
                  (CUstream, stream), (void **, arguments))
{
    vp_work_launch(work, kernel, stream);
}

VP_KERNEL_HOOK_PAIR(cuLaunchKernelEx, (const CUlaunchConfig *, config), (CUfunction, kernel),
                    (void **, arguments), (void **, extra))
{
    if (config)
        vp_work_launch(work, kernel, config->hStream);
}

VP_WORK_HOOK_PAIR(cuGraphLaunch, _ptsz, (CUgraphExec, graph), (CUstream, stream))
{
    vp_work_launch_graph(work, stream);
}

VP_WORK_HOOK(cuLaunch, (CUfunction, kernel))
{
    vp_work_launch(work, kernel, NULL);
}

VP_WORK_HOOK(cuLaunchGrid, (CUfunction, kernel), (int, width), (int, height))
{
    vp_work_launch(work, kernel, NULL);
}

VP_WORK_HOOK(cuLaunchGridAsync, (CUfunction, kernel), (int, width), (int, height),
             (CUstream, stream))
{
    vp_work_launch(work, kernel, stream);
}

VP_HOOK(cuLaunchCooperativeKernelMultiDevice, (CUDA_LAUNCH_PARAMS *, launches), (unsigned, count),
        (unsigned, flags))
{
    struct vp_work works[VP_MOST_DEVICES];
    unsigned known = launches && count <= VP_MOST_DEVICES ? count : 0;
    for (unsigned index = 0; index < known; index++) {
        works[index] = (struct vp_work){.stream = stream_0};
        vp_work_launch(&works[index], NULL, launches[index].hStream);
        vp_work_begin(&works[index]);
    }
    CUresult result;
    VP_RETRY(result, VP_ALL_DEVICES, real(launches, count, flags));
    for (unsigned index = 0; index < known; index++)
        vp_work_end(&works[index], result);
    return result;
}

VP_WORK_HOOK_PAIR(cuStreamWaitEvent, _ptsz, (CUstream, stream), (CUevent, event), (unsigned, flags))
{
    vp_work_on(work, stream);
    vp_work_may_join_capture(work);
}

VP_WORK_HOOK(cuCtxWaitEvent, (CUcontext, context), (CUevent, event))
{
    work->context = context ? vp_context_find(context) : vp_context_current();
    if (work->context)
        vp_pool_note_context_wait(work->context->device);
}

VP_WORK_HOOK(cuGreenCtxWaitEvent, (CUgreenCtx, green), (CUevent, event))
{
    work->context = vp_context_find_green(green);
}

VP_WORK_HOOK_PAIR(cuGraphUpload, _ptsz, (CUgraphExec, graph), (CUstream, stream))
{
    vp_work_on(work, stream);
    work->readies_graph = true;
}

/* These are no operations to count. They only end the proof that their stream is idle. */
#define OCCUPIES_STREAM(name, ...)                                                                 \
    VP_WORK_HOOK_PAIR(name, _ptsz, __VA_ARGS__)                                                    \
    {                                                                                              \
        vp_work_on(work, stream);                                                                  \
    }

#define ON_VALUE(type) (CUstream, stream), (CUdeviceptr, address), (type, value), (unsigned, flags)
#define MEMORY_OPERATIONS                                                                          \
    (CUstream, stream), (unsigned, count), (CUstreamBatchMemOpParams *, list), (unsigned, flags)
#define RESOURCES (unsigned, count), (CUgraphicsResource *, resources), (CUstream, stream)
#define RANGES (CUdeviceptr *, addresses), (size_t *, sizes), (size_t, count)
#define DESTINATIONS (CUmemLocation *, locations), (size_t *, starts), (size_t, location_count)
#define FLAGS_AND_STREAM (unsigned long long, flags), (CUstream, stream)

/* clang-format off */
OCCUPIES_STREAM(cuLaunchHostFunc, (CUstream, stream), (CUhostFn, function), (void *, data))
OCCUPIES_STREAM(cuLaunchHostFunc_v2, (CUstream, stream), (CUhostFn, function), (void *, data),
                (unsigned, mode))
OCCUPIES_STREAM(cuStreamAddCallback, (CUstream, stream), (CUstreamCallback, function),
                (void *, data), (unsigned, flags))
OCCUPIES_STREAM(cuStreamWaitValue32, ON_VALUE(cuuint32_t))
OCCUPIES_STREAM(cuStreamWaitValue32_v2, ON_VALUE(cuuint32_t))
OCCUPIES_STREAM(cuStreamWaitValue64, ON_VALUE(cuuint64_t))
OCCUPIES_STREAM(cuStreamWaitValue64_v2, ON_VALUE(cuuint64_t))
OCCUPIES_STREAM(cuStreamWriteValue32, ON_VALUE(cuuint32_t))
OCCUPIES_STREAM(cuStreamWriteValue32_v2, ON_VALUE(cuuint32_t))
OCCUPIES_STREAM(cuStreamWriteValue64, ON_VALUE(cuuint64_t))
OCCUPIES_STREAM(cuStreamWriteValue64_v2, ON_VALUE(cuuint64_t))
OCCUPIES_STREAM(cuMemBatchDecompressAsync, (CUmemDecompressParams *, list), (size_t, count),
                (unsigned, flags), (size_t *, error_index), (CUstream, stream))
OCCUPIES_STREAM(cuStreamBatchMemOp, MEMORY_OPERATIONS)
OCCUPIES_STREAM(cuStreamBatchMemOp_v2, MEMORY_OPERATIONS)
OCCUPIES_STREAM(cuWaitExternalSemaphoresAsync, (const CUexternalSemaphore *, semaphores),
                (const CUDA_EXTERNAL_SEMAPHORE_WAIT_PARAMS *, waits), (unsigned, count),
                (CUstream, stream))
OCCUPIES_STREAM(cuSignalExternalSemaphoresAsync, (const CUexternalSemaphore *, semaphores),
                (const CUDA_EXTERNAL_SEMAPHORE_SIGNAL_PARAMS *, signals), (unsigned, count),
                (CUstream, stream))
OCCUPIES_STREAM(cuGraphicsMapResources, RESOURCES)
OCCUPIES_STREAM(cuGraphicsUnmapResources, RESOURCES)
OCCUPIES_STREAM(cuMemPrefetchAsync, (CUdeviceptr, address), (size_t, bytes), (CUdevice, ordinal),
                (CUstream, stream))
OCCUPIES_STREAM(cuMemPrefetchAsync_v2, (CUdeviceptr, address), (size_t, bytes),
                (CUmemLocation, location), (unsigned, flags), (CUstream, stream))
OCCUPIES_STREAM(cuMemPrefetchBatchAsync, RANGES, DESTINATIONS, FLAGS_AND_STREAM)
OCCUPIES_STREAM(cuMemDiscardBatchAsync, RANGES, FLAGS_AND_STREAM)
OCCUPIES_STREAM(cuMemDiscardAndPrefetchBatchAsync, RANGES, DESTINATIONS, FLAGS_AND_STREAM)
OCCUPIES_STREAM(cuStreamAttachMemAsync, (CUstream, stream), (CUdeviceptr, address), (size_t, bytes),
                (unsigned, flags))
OCCUPIES_STREAM(cuFabricCpyBatchAsync, (size_t, count), (void *, copies), FLAGS_AND_STREAM)
/* clang-format on */
