/* Hooks that only watch a call's result. */
#include "preload/hook.h"

/* These report a kernel that has failed, after which the pool may serve nothing. */
#define WATCHED(name, ...)                                                                         \
    VP_HOOK(name, __VA_ARGS__)                                                                     \
    {                                                                                              \
        return real(VP_ARGUMENTS(__VA_ARGS__));                                                    \
    }

/* For these the driver may need memory that the pool holds. */
#define RETRIED_BY(plan, name, ...)                                                                \
    VP_HOOK(name, __VA_ARGS__)                                                                     \
    {                                                                                              \
        CUresult result;                                                                           \
        VP_RETRY_BY(result, plan, real(VP_ARGUMENTS(__VA_ARGS__)));                                \
        return result;                                                                             \
    }
#define RETRIED(...) RETRIED_BY(vp_retry_call(VP_ALL_DEVICES), __VA_ARGS__)
#define ALLOCATES(...) RETRIED_BY(vp_retry_allocation(VP_ALL_DEVICES, 0), __VA_ARGS__)
/* It is nearly always the host that lacks the memory, so no device is waited for. */
#define PINS(...) RETRIED_BY(vp_retry_allocation(0, 0), __VA_ARGS__)

/* clang-format off */
WATCHED(cuStreamSynchronize, (CUstream, stream))
WATCHED(cuStreamSynchronize_ptsz, (CUstream, stream))
WATCHED(cuStreamQuery, (CUstream, stream))
WATCHED(cuStreamQuery_ptsz, (CUstream, stream))
WATCHED(cuEventSynchronize, (CUevent, event))
WATCHED(cuEventQuery, (CUevent, event))

RETRIED(cuModuleLoad, (CUmodule *, module), (const char *, path))
RETRIED(cuModuleLoadData, (CUmodule *, module), (const void *, image))
RETRIED(cuModuleLoadDataEx, (CUmodule *, module), (const void *, image), (unsigned, num_options),
        (CUjit_option *, options), (void **, option_values))
RETRIED(cuModuleLoadFatBinary, (CUmodule *, module), (const void *, fat_cubin))
RETRIED(cuModuleGetFunction, (CUfunction *, function), (CUmodule, module), (const char *, name))
RETRIED(cuModuleGetGlobal_v2, (CUdeviceptr *, address), (size_t *, bytes), (CUmodule, module),
        (const char *, name))
RETRIED(cuLibraryLoadData, (CUlibrary *, library), (const void *, code),
        (CUjit_option *, jit_options), (void **, jit_options_values), (unsigned, num_jit_options),
        (CUlibraryOption *, library_options), (void **, library_option_values),
        (unsigned, num_library_options))
RETRIED(cuLibraryLoadFromFile, (CUlibrary *, library), (const char *, file_name),
        (CUjit_option *, jit_options), (void **, jit_options_values), (unsigned, num_jit_options),
        (CUlibraryOption *, library_options), (void **, library_option_values),
        (unsigned, num_library_options))
RETRIED(cuLibraryGetModule, (CUmodule *, module), (CUlibrary, library))
RETRIED(cuLibraryGetKernel, (CUkernel *, kernel), (CUlibrary, library), (const char *, name))
RETRIED(cuLibraryGetGlobal, (CUdeviceptr *, address), (size_t *, bytes), (CUlibrary, library),
        (const char *, name))
RETRIED(cuKernelGetFunction, (CUfunction *, function), (CUkernel, kernel))
RETRIED(cuKernelGetAttribute, (int *, value), (CUfunction_attribute, attribute), (CUkernel, kernel),
        (CUdevice, ordinal))
RETRIED(cuKernelSetAttribute, (CUfunction_attribute, attribute), (int, value), (CUkernel, kernel),
        (CUdevice, ordinal))
RETRIED(cuFuncLoad, (CUfunction, function))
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
ALLOCATES(cuArrayCreate_v2, (CUarray *, handle), (const CUDA_ARRAY_DESCRIPTOR *, shape))
ALLOCATES(cuArray3DCreate_v2, (CUarray *, handle), (const CUDA_ARRAY3D_DESCRIPTOR *, shape))
ALLOCATES(cuMipmappedArrayCreate, (CUmipmappedArray *, handle),
        (const CUDA_ARRAY3D_DESCRIPTOR *, shape), (unsigned, num_mipmap_levels))
ALLOCATES(cuMemAllocManaged, (CUdeviceptr *, address), (size_t, bytes), (unsigned, flags))
PINS(cuMemAllocHost_v2, (void **, host), (size_t, bytes))
PINS(cuMemHostAlloc, (void **, host), (size_t, bytes), (unsigned, flags))
PINS(cuMemHostRegister_v2, (void *, host), (size_t, bytes), (unsigned, flags))
RETRIED(cuMemSetAccess, (CUdeviceptr, address), (size_t, size), (const CUmemAccessDesc *, access),
        (size_t, count))
RETRIED(cuMulticastBindMem, (CUmemGenericAllocationHandle, mc_handle), (size_t, mc_offset),
        (CUmemGenericAllocationHandle, mem_handle), (size_t, mem_offset), (size_t, size),
        (unsigned long long, flags))
RETRIED(cuMulticastBindMem_v2, (CUmemGenericAllocationHandle, mc_handle), (CUdevice, ordinal),
        (size_t, mc_offset), (CUmemGenericAllocationHandle, mem_handle), (size_t, mem_offset),
        (size_t, size), (unsigned long long, flags))
RETRIED(cuMulticastBindAddr, (CUmemGenericAllocationHandle, mc_handle), (size_t, mc_offset),
        (CUdeviceptr, address), (size_t, size), (unsigned long long, flags))
RETRIED(cuMulticastBindAddr_v2, (CUmemGenericAllocationHandle, mc_handle), (CUdevice, ordinal),
        (size_t, mc_offset), (CUdeviceptr, address), (size_t, size), (unsigned long long, flags))
/* clang-format on */
