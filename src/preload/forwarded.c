/* Hooks that only watch a call's result. */
#include "preload/hook.h"
#include "runtime/track/loaded_code.h"

/* These report a failed kernel, after which the pool may serve nothing, or must wait out a sleep.
 */
#define WATCHED(name, ...)                                                                         \
    VP_HOOK(name, __VA_ARGS__)                                                                     \
    {                                                                                              \
        return real(VP_ARGUMENTS(__VA_ARGS__));                                                    \
    }

/* For these the driver may need memory that the pool holds. */
#define RETRIED(name, ...)                                                                         \
    VP_HOOK(name, __VA_ARGS__)                                                                     \
    {                                                                                              \
        CUresult result;                                                                           \
        VP_RETRY(result, VP_ALL_DEVICES, real(VP_ARGUMENTS(__VA_ARGS__)));                         \
        return result;                                                                             \
    }

/* The same for those whose code we measure. If the call succeeds, `then` notes whose code it is. */
#define MEASURED(unloads, context, then, name, ...)                                                \
    VP_HOOK(name, __VA_ARGS__)                                                                     \
    {                                                                                              \
        CUresult result;                                                                           \
        struct vp_code_measure measure = vp_code_measure_begin(context);                           \
        VP_RETRY(result, VP_ALL_DEVICES, real(VP_ARGUMENTS(__VA_ARGS__)));                         \
        uint64_t code_bytes VP_UNUSED = vp_code_measure_end(&measure, unloads);                    \
        if (result == CUDA_SUCCESS)                                                                \
            (then);                                                                                \
        return result;                                                                             \
    }
#define LOADS(made, ...)                                                                           \
    MEASURED(false, vp_context_current(), loaded(&measure, *(made), code_bytes), __VA_ARGS__)
#define UNLOADS(handle, ...)                                                                       \
    MEASURED(true, vp_context_current(), vp_loaded_code_remove(handle), __VA_ARGS__)
/* Some programs look a kernel up for every launch, and only the first time can load it. */
#define LOOKS_UP(handle, text, part, ...)                                                          \
    MEASURED(false, context_if_new(handle, text), looked_up(&measure, handle, part, code_bytes),   \
             __VA_ARGS__)

static void loaded(const struct vp_code_measure *measure, const void *handle, uint64_t bytes)
{
    vp_loaded_code_add(measure->context, handle);
    vp_loaded_code_charge(measure->context, handle, bytes);
}

static void looked_up(const struct vp_code_measure *measure, const void *handle, const void *part,
                      uint64_t bytes)
{
    if (measure->context && part)
        vp_loaded_code_link(part, handle);
    vp_loaded_code_charge(measure->context, handle, bytes);
}

static struct vp_context *context_if_new(const void *handle, const char *name)
{
    struct vp_context *context = vp_context_current();
    uint64_t key = (uintptr_t)handle + 1; /* not that of a launch */
    for (; name && *name; name++)
        key = (key ^ (unsigned char)*name) * UINT64_C(0x100000001b3);
    return context && vp_code_is_new(context, key) ? context : NULL;
}

/* clang-format off */
WATCHED(cuStreamSynchronize, (CUstream, stream))
WATCHED(cuStreamSynchronize_ptsz, (CUstream, stream))
WATCHED(cuStreamQuery, (CUstream, stream))
WATCHED(cuStreamQuery_ptsz, (CUstream, stream))
WATCHED(cuEventSynchronize, (CUevent, event))
WATCHED(cuEventQuery, (CUevent, event))

WATCHED(cuTexObjectCreate, (CUtexObject *, texture), (const CUDA_RESOURCE_DESC *, resource),
        (const CUDA_TEXTURE_DESC *, sampling), (const CUDA_RESOURCE_VIEW_DESC *, view))
WATCHED(cuTensorMapEncodeTiled, (CUtensorMap *, map), (CUtensorMapDataType, type),
        (cuuint32_t, rank), (void *, address), (const cuuint64_t *, sizes),
        (const cuuint64_t *, strides), (const cuuint32_t *, box), (const cuuint32_t *, steps),
        (CUtensorMapInterleave, interleave), (CUtensorMapSwizzle, swizzle),
        (CUtensorMapL2promotion, promotion), (CUtensorMapFloatOOBfill, fill))
WATCHED(cuTensorMapEncodeIm2col, (CUtensorMap *, map), (CUtensorMapDataType, type),
        (cuuint32_t, rank), (void *, address), (const cuuint64_t *, sizes),
        (const cuuint64_t *, strides), (const int *, lower), (const int *, upper),
        (cuuint32_t, channels), (cuuint32_t, pixels), (const cuuint32_t *, steps),
        (CUtensorMapInterleave, interleave), (CUtensorMapSwizzle, swizzle),
        (CUtensorMapL2promotion, promotion), (CUtensorMapFloatOOBfill, fill))
WATCHED(cuTensorMapEncodeIm2colWide, (CUtensorMap *, map), (CUtensorMapDataType, type),
        (cuuint32_t, rank), (void *, address), (const cuuint64_t *, sizes),
        (const cuuint64_t *, strides), (int, lower), (int, upper), (cuuint32_t, channels),
        (cuuint32_t, pixels), (const cuuint32_t *, steps), (CUtensorMapInterleave, interleave),
        (CUtensorMapIm2ColWideMode, mode), (CUtensorMapSwizzle, swizzle),
        (CUtensorMapL2promotion, promotion), (CUtensorMapFloatOOBfill, fill))
WATCHED(cuTensorMapReplaceAddress, (CUtensorMap *, map), (void *, address))
WATCHED(cuGraphAddMemcpyNode, (CUgraphNode *, node), (CUgraph, graph), (const CUgraphNode *, after),
        (size_t, count), (const CUDA_MEMCPY3D *, copy), (CUcontext, context))
WATCHED(cuGraphAddMemsetNode, (CUgraphNode *, node), (CUgraph, graph), (const CUgraphNode *, after),
        (size_t, count), (const CUDA_MEMSET_NODE_PARAMS *, fill), (CUcontext, context))
WATCHED(cuGraphMemcpyNodeSetParams, (CUgraphNode, node), (const CUDA_MEMCPY3D *, copy))
WATCHED(cuGraphMemsetNodeSetParams, (CUgraphNode, node), (const CUDA_MEMSET_NODE_PARAMS *, fill))
WATCHED(cuGraphNodeSetParams, (CUgraphNode, node), (CUgraphNodeParams *, parameters))
WATCHED(cuGraphNodeSetParams_v2, (CUgraphNode, node), (CUgraphNodeParams *, parameters))
WATCHED(cuGraphExecMemcpyNodeSetParams, (CUgraphExec, graph), (CUgraphNode, node),
        (const CUDA_MEMCPY3D *, copy), (CUcontext, context))
WATCHED(cuGraphExecMemsetNodeSetParams, (CUgraphExec, graph), (CUgraphNode, node),
        (const CUDA_MEMSET_NODE_PARAMS *, fill), (CUcontext, context))
WATCHED(cuGraphExecNodeSetParams, (CUgraphExec, graph), (CUgraphNode, node),
        (CUgraphNodeParams *, parameters))
WATCHED(cuGraphExecUpdate, (CUgraphExec, graph), (CUgraph, source), (CUgraphNode *, error_node),
        (CUgraphExecUpdateResult *, outcome))
WATCHED(cuGraphExecUpdate_v2, (CUgraphExec, graph), (CUgraph, source),
        (CUgraphExecUpdateResultInfo *, outcome))

LOADS(module, cuModuleLoad, (CUmodule *, module), (const char *, path))
LOADS(module, cuModuleLoadData, (CUmodule *, module), (const void *, image))
LOADS(module, cuModuleLoadDataEx, (CUmodule *, module), (const void *, image),
      (unsigned, num_options), (CUjit_option *, options), (void **, option_values))
LOADS(module, cuModuleLoadFatBinary, (CUmodule *, module), (const void *, fat_cubin))
LOOKS_UP(module, name, *function, cuModuleGetFunction, (CUfunction *, function), (CUmodule, module),
         (const char *, name))
LOOKS_UP(module, name, NULL, cuModuleGetGlobal_v2, (CUdeviceptr *, address), (size_t *, bytes),
         (CUmodule, module), (const char *, name))
LOADS(library, cuLibraryLoadData, (CUlibrary *, library), (const void *, code),
      (CUjit_option *, jit_options), (void **, jit_options_values), (unsigned, num_jit_options),
      (CUlibraryOption *, library_options), (void **, library_option_values),
      (unsigned, num_library_options))
LOADS(library, cuLibraryLoadFromFile, (CUlibrary *, library), (const char *, file_name),
      (CUjit_option *, jit_options), (void **, jit_options_values), (unsigned, num_jit_options),
      (CUlibraryOption *, library_options), (void **, library_option_values),
      (unsigned, num_library_options))
LOOKS_UP(library, NULL, *module, cuLibraryGetModule, (CUmodule *, module), (CUlibrary, library))
MEASURED(false, NULL, vp_loaded_code_link(*kernel, library), cuLibraryGetKernel,
        (CUkernel *, kernel), (CUlibrary, library), (const char *, name))
LOOKS_UP(library, name, NULL, cuLibraryGetGlobal, (CUdeviceptr *, address), (size_t *, bytes),
         (CUlibrary, library), (const char *, name))
LOOKS_UP(kernel, NULL, *function, cuKernelGetFunction, (CUfunction *, function), (CUkernel, kernel))
UNLOADS(module, cuModuleUnload, (CUmodule, module))
UNLOADS(library, cuLibraryUnload, (CUlibrary, library))
RETRIED(cuKernelGetAttribute, (int *, value), (CUfunction_attribute, attribute), (CUkernel, kernel),
        (CUdevice, ordinal))
RETRIED(cuKernelSetAttribute, (CUfunction_attribute, attribute), (int, value), (CUkernel, kernel),
        (CUdevice, ordinal))
LOOKS_UP(function, NULL, NULL, cuFuncLoad, (CUfunction, function))
RETRIED(cuFuncGetAttribute, (int *, value), (CUfunction_attribute, attribute),
        (CUfunction, function))
RETRIED(cuFuncSetAttribute, (CUfunction, function), (CUfunction_attribute, attribute), (int, value))
RETRIED(cuOccupancyMaxActiveBlocksPerMultiprocessor, (int *, num_blocks), (CUfunction, function),
        (int, block_size), (size_t, shared_bytes))
RETRIED(cuOccupancyMaxActiveBlocksPerMultiprocessorWithFlags, (int *, num_blocks),
        (CUfunction, function), (int, block_size), (size_t, shared_bytes), (unsigned, flags))
RETRIED(cuGraphInstantiate, (CUgraphExec *, graph_exec), (CUgraph, graph),
        (CUgraphNode *, error_node), (char *, log_buffer), (size_t, buffer_size))
RETRIED(cuGraphInstantiate_v2, (CUgraphExec *, graph_exec), (CUgraph, graph),
        (CUgraphNode *, error_node), (char *, log_buffer), (size_t, buffer_size))
RETRIED(cuGraphInstantiateWithFlags, (CUgraphExec *, graph_exec), (CUgraph, graph),
        (unsigned long long, flags))
RETRIED(cuGraphInstantiateWithParams, (CUgraphExec *, graph_exec), (CUgraph, graph),
        (CUDA_GRAPH_INSTANTIATE_PARAMS *, instantiate_params))
RETRIED(cuGraphInstantiateWithParams_ptsz, (CUgraphExec *, graph_exec), (CUgraph, graph),
        (CUDA_GRAPH_INSTANTIATE_PARAMS *, instantiate_params))
RETRIED(cuCtxSetLimit, (CUlimit, limit), (size_t, value))
RETRIED(cuStreamCreate, (CUstream *, stream), (unsigned, flags))
RETRIED(cuStreamCreateWithPriority, (CUstream *, stream), (unsigned, flags), (int, priority))
RETRIED(cuGreenCtxStreamCreate, (CUstream *, stream), (CUgreenCtx, green_ctx), (unsigned, flags),
        (int, priority))
RETRIED(cuEventCreate, (CUevent *, event), (unsigned, flags))
/* clang-format on */
