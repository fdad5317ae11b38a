/* The one list of driver functions, by exported name. The tables, the exports and the lookups all
 * derive from it. An unsuffixed name that is left out has the old 32-bit ABI. */
#ifndef VP_DRIVER_HOOKS_H
#define VP_DRIVER_HOOKS_H

/* clang-format off */
#define VP_HOOKS_13_0(X) \
    /* Lookups */ \
    X(cuInit) X(cuGetProcAddress) X(cuGetProcAddress_v2) \
    /* Contexts */ \
    X(cuCtxCreate) X(cuCtxCreate_v2) X(cuCtxCreate_v3) X(cuCtxCreate_v4) X(cuCtxDestroy) \
    X(cuCtxDestroy_v2) X(cuCtxAttach) X(cuCtxDetach) X(cuCtxSetFlags) X(cuCtxEnablePeerAccess) \
    X(cuCtxDisablePeerAccess) X(cuDevicePrimaryCtxRetain) X(cuDevicePrimaryCtxRelease) \
    X(cuDevicePrimaryCtxRelease_v2) X(cuDevicePrimaryCtxReset) X(cuDevicePrimaryCtxReset_v2) \
    X(cuDevicePrimaryCtxSetFlags) X(cuDevicePrimaryCtxSetFlags_v2) X(cuGreenCtxCreate) \
    X(cuGreenCtxDestroy) X(cuCtxSetCurrent) X(cuCtxPushCurrent) X(cuCtxPushCurrent_v2) \
    /* Blocks */ \
    X(cuMemAlloc_v2) X(cuMemAllocPitch_v2) X(cuMemFree_v2) X(cuMemFreeAsync) \
    X(cuMemFreeAsync_ptsz) X(cuMemGetInfo_v2) X(cuDeviceTotalMem_v2) \
    /* The driver's pools and graph memory */ \
    X(cuMemAllocAsync) X(cuMemAllocAsync_ptsz) X(cuMemAllocFromPoolAsync) \
    X(cuMemAllocFromPoolAsync_ptsz) X(cuMemPoolCreate) X(cuMemPoolDestroy) X(cuMemPoolTrimTo) \
    X(cuDeviceGetDefaultMemPool) X(cuDeviceGetMemPool) X(cuMemGetDefaultMemPool) \
    X(cuMemGetMemPool) X(cuDeviceGraphMemTrim) X(cuGraphAddMemAllocNode) X(cuGraphAddNode) \
    X(cuGraphAddNode_v2) \
    /* Arrays, managed and pinned memory, imports */ \
    X(cuArrayCreate_v2) X(cuArray3DCreate_v2) X(cuArrayDestroy) X(cuMipmappedArrayCreate) \
    X(cuMipmappedArrayDestroy) X(cuMemAllocManaged) X(cuMemAllocHost_v2) X(cuMemHostAlloc) \
    X(cuMemFreeHost) X(cuMemHostRegister) X(cuMemHostRegister_v2) X(cuMemHostUnregister) \
    X(cuIpcOpenMemHandle) X(cuIpcOpenMemHandle_v2) X(cuIpcCloseMemHandle) \
    /* Pointers */ \
    X(cuMemGetAddressRange_v2) X(cuPointerGetAttribute) X(cuPointerGetAttributes) \
    X(cuPointerSetAttribute) X(cuIpcGetMemHandle) X(cuMemGetHandleForAddressRange) \
    /* Handles */ \
    X(cuMemCreate) X(cuMemRelease) X(cuMemMap) X(cuMemUnmap) X(cuMemSetAccess) \
    X(cuMemRetainAllocationHandle) X(cuMemImportFromShareableHandle) X(cuMulticastCreate) \
    X(cuMulticastBindMem) X(cuMulticastBindAddr) X(cuMulticastUnbind) \
    X(cuMemExportToShareableHandle) X(cuMemGetAllocationPropertiesFromHandle) \
    X(cuMemGetAccess) X(cuMemMapArrayAsync) X(cuMemMapArrayAsync_ptsz) \
    /* Captures */ \
    X(cuStreamBeginCapture) X(cuStreamBeginCapture_ptsz) X(cuStreamBeginCapture_v2) \
    X(cuStreamBeginCapture_v2_ptsz) X(cuStreamBeginCaptureToGraph) \
    X(cuStreamBeginCaptureToGraph_ptsz) X(cuStreamEndCapture) X(cuStreamEndCapture_ptsz) \
    X(cuStreamDestroy) X(cuStreamDestroy_v2) \
    /* Launches */ \
    X(cuLaunchKernel) X(cuLaunchKernel_ptsz) X(cuLaunchKernelEx) X(cuLaunchKernelEx_ptsz) \
    X(cuLaunchCooperativeKernel) X(cuLaunchCooperativeKernel_ptsz) X(cuGraphLaunch) \
    X(cuGraphLaunch_ptsz) X(cuLaunchCooperativeKernelMultiDevice) X(cuLaunch) X(cuLaunchGrid) \
    X(cuLaunchGridAsync) \
    /* Copies */ \
    X(cuMemcpy) X(cuMemcpy_ptds) X(cuMemcpyPeer) X(cuMemcpyPeer_ptds) X(cuMemcpyHtoD_v2) \
    X(cuMemcpyHtoD_v2_ptds) X(cuMemcpyDtoH_v2) X(cuMemcpyDtoH_v2_ptds) X(cuMemcpyDtoD_v2) \
    X(cuMemcpyDtoD_v2_ptds) X(cuMemcpyDtoA_v2) X(cuMemcpyDtoA_v2_ptds) X(cuMemcpyAtoD_v2) \
    X(cuMemcpyAtoD_v2_ptds) X(cuMemcpyHtoA_v2) X(cuMemcpyHtoA_v2_ptds) X(cuMemcpyAtoH_v2) \
    X(cuMemcpyAtoH_v2_ptds) X(cuMemcpyAtoA_v2) X(cuMemcpyAtoA_v2_ptds) X(cuMemcpy2D_v2) \
    X(cuMemcpy2D_v2_ptds) X(cuMemcpy2DUnaligned_v2) X(cuMemcpy2DUnaligned_v2_ptds) \
    X(cuMemcpy3D_v2) X(cuMemcpy3D_v2_ptds) X(cuMemcpy3DPeer) X(cuMemcpy3DPeer_ptds) \
    X(cuMemcpyAsync) X(cuMemcpyAsync_ptsz) X(cuMemcpyPeerAsync) X(cuMemcpyPeerAsync_ptsz) \
    X(cuMemcpyHtoDAsync_v2) X(cuMemcpyHtoDAsync_v2_ptsz) X(cuMemcpyDtoHAsync_v2) \
    X(cuMemcpyDtoHAsync_v2_ptsz) X(cuMemcpyDtoDAsync_v2) X(cuMemcpyDtoDAsync_v2_ptsz) \
    X(cuMemcpyHtoAAsync_v2) X(cuMemcpyHtoAAsync_v2_ptsz) X(cuMemcpyAtoHAsync_v2) \
    X(cuMemcpyAtoHAsync_v2_ptsz) X(cuMemcpy2DAsync_v2) X(cuMemcpy2DAsync_v2_ptsz) \
    X(cuMemcpy3DAsync_v2) X(cuMemcpy3DAsync_v2_ptsz) X(cuMemcpy3DPeerAsync) \
    X(cuMemcpy3DPeerAsync_ptsz) X(cuMemcpyBatchAsync) X(cuMemcpyBatchAsync_ptsz) \
    X(cuMemcpyBatchAsync_v2) X(cuMemcpyBatchAsync_v2_ptsz) X(cuMemcpy3DBatchAsync) \
    X(cuMemcpy3DBatchAsync_ptsz) X(cuMemcpy3DBatchAsync_v2) X(cuMemcpy3DBatchAsync_v2_ptsz) \
    /* Memsets */ \
    X(cuMemsetD8_v2) X(cuMemsetD8_v2_ptds) X(cuMemsetD16_v2) X(cuMemsetD16_v2_ptds) \
    X(cuMemsetD32_v2) X(cuMemsetD32_v2_ptds) X(cuMemsetD2D8_v2) X(cuMemsetD2D8_v2_ptds) \
    X(cuMemsetD2D16_v2) X(cuMemsetD2D16_v2_ptds) X(cuMemsetD2D32_v2) X(cuMemsetD2D32_v2_ptds) \
    X(cuMemsetD8Async) X(cuMemsetD8Async_ptsz) X(cuMemsetD16Async) X(cuMemsetD16Async_ptsz) \
    X(cuMemsetD32Async) X(cuMemsetD32Async_ptsz) X(cuMemsetD2D8Async) X(cuMemsetD2D8Async_ptsz) \
    X(cuMemsetD2D16Async) X(cuMemsetD2D16Async_ptsz) X(cuMemsetD2D32Async) \
    X(cuMemsetD2D32Async_ptsz) \
    /* Work that can hold a stream up */ \
    X(cuLaunchHostFunc) X(cuLaunchHostFunc_ptsz) X(cuStreamAddCallback) \
    X(cuStreamAddCallback_ptsz) X(cuStreamWaitEvent) X(cuStreamWaitEvent_ptsz) \
    X(cuStreamWaitValue32) X(cuStreamWaitValue32_ptsz) X(cuStreamWaitValue32_v2) \
    X(cuStreamWaitValue32_v2_ptsz) X(cuStreamWaitValue64) X(cuStreamWaitValue64_ptsz) \
    X(cuStreamWaitValue64_v2) X(cuStreamWaitValue64_v2_ptsz) X(cuStreamBatchMemOp) \
    X(cuStreamBatchMemOp_ptsz) X(cuStreamBatchMemOp_v2) X(cuStreamBatchMemOp_v2_ptsz) \
    X(cuWaitExternalSemaphoresAsync) X(cuWaitExternalSemaphoresAsync_ptsz) X(cuGraphUpload) \
    X(cuGraphUpload_ptsz) X(cuCtxWaitEvent) X(cuGreenCtxWaitEvent) \
    X(cuSignalExternalSemaphoresAsync) X(cuSignalExternalSemaphoresAsync_ptsz) \
    X(cuGraphicsMapResources) X(cuGraphicsMapResources_ptsz) X(cuGraphicsUnmapResources) \
    X(cuGraphicsUnmapResources_ptsz) X(cuMemPrefetchAsync) X(cuMemPrefetchAsync_ptsz) \
    X(cuMemPrefetchAsync_v2) X(cuMemPrefetchAsync_v2_ptsz) X(cuMemPrefetchBatchAsync) \
    X(cuMemPrefetchBatchAsync_ptsz) X(cuMemDiscardBatchAsync) X(cuMemDiscardBatchAsync_ptsz) \
    X(cuMemDiscardAndPrefetchBatchAsync) X(cuMemDiscardAndPrefetchBatchAsync_ptsz) \
    X(cuStreamAttachMemAsync) X(cuStreamAttachMemAsync_ptsz) \
    /* Other calls that take device addresses, and so must wait out a sleep */ \
    X(cuStreamWriteValue32) X(cuStreamWriteValue32_ptsz) X(cuStreamWriteValue32_v2) \
    X(cuStreamWriteValue32_v2_ptsz) X(cuStreamWriteValue64) X(cuStreamWriteValue64_ptsz) \
    X(cuStreamWriteValue64_v2) X(cuStreamWriteValue64_v2_ptsz) X(cuMemBatchDecompressAsync) \
    X(cuMemBatchDecompressAsync_ptsz) X(cuTexObjectCreate) X(cuTensorMapEncodeTiled) \
    X(cuTensorMapEncodeIm2col) X(cuTensorMapEncodeIm2colWide) \
    X(cuTensorMapReplaceAddress) X(cuGraphAddMemcpyNode) X(cuGraphAddMemsetNode) \
    X(cuGraphMemcpyNodeSetParams) X(cuGraphMemsetNodeSetParams) X(cuGraphNodeSetParams) \
    X(cuGraphExecMemcpyNodeSetParams) X(cuGraphExecMemsetNodeSetParams) \
    X(cuGraphExecNodeSetParams) X(cuGraphExecUpdate) X(cuGraphExecUpdate_v2) \
    /* Calls that report a failed kernel */ \
    X(cuStreamSynchronize) X(cuStreamSynchronize_ptsz) X(cuStreamQuery) X(cuStreamQuery_ptsz) \
    X(cuEventSynchronize) X(cuEventQuery) X(cuCtxSynchronize) X(cuCtxSynchronize_v2) \
    /* Calls for which the driver may need memory */ \
    X(cuModuleLoad) X(cuModuleLoadData) X(cuModuleLoadDataEx) X(cuModuleLoadFatBinary) \
    X(cuModuleGetFunction) X(cuModuleGetGlobal_v2) X(cuLibraryLoadData) X(cuLibraryLoadFromFile) \
    X(cuLibraryGetModule) X(cuLibraryGetKernel) X(cuLibraryGetGlobal) X(cuKernelGetFunction) \
    X(cuKernelGetAttribute) X(cuKernelSetAttribute) X(cuFuncLoad) X(cuFuncGetAttribute) \
    X(cuFuncSetAttribute) X(cuOccupancyMaxActiveBlocksPerMultiprocessor) \
    X(cuOccupancyMaxActiveBlocksPerMultiprocessorWithFlags) X(cuGraphInstantiate) \
    X(cuGraphInstantiate_v2) X(cuGraphInstantiateWithFlags) X(cuGraphInstantiateWithParams) \
    X(cuGraphInstantiateWithParams_ptsz) X(cuCtxSetLimit) X(cuStreamCreate) \
    X(cuStreamCreateWithPriority) X(cuGreenCtxStreamCreate) X(cuEventCreate) \
    /* Calls by which it gives memory up */ \
    X(cuModuleUnload) X(cuLibraryUnload)

/* Newer than the oldest headers that we build with: driver/api.h declares their types. */
#define VP_HOOKS_NEWER(X) \
    X(cuStreamBeginCaptureToCig) X(cuStreamBeginCaptureToCig_ptsz) X(cuStreamEndCaptureToCig) \
    X(cuStreamEndCaptureToCig_ptsz) X(cuStreamBeginRecaptureToGraph) \
    X(cuStreamBeginRecaptureToGraph_ptsz) X(cuLaunchHostFunc_v2) X(cuLaunchHostFunc_v2_ptsz) \
    X(cuMemcpyWithAttributesAsync) X(cuMemcpyWithAttributesAsync_ptsz) \
    X(cuMemcpy3DWithAttributesAsync) X(cuMemcpy3DWithAttributesAsync_ptsz) \
    X(cuMulticastBindMem_v2) X(cuMulticastBindAddr_v2) X(cuGraphAddNode_v3) \
    X(cuGraphNodeSetParams_v2) X(cuFabricCpyBatchAsync) X(cuFabricCpyBatchAsync_ptsz) \
    X(cuLogicalEndpointCreate) X(cuLogicalEndpointImport) X(cuLogicalEndpointDestroy) \
    X(cuLogicalEndpointBindMem) X(cuLogicalEndpointBindAddr) X(cuLogicalEndpointUnbind)

#define VP_HOOKS(X) VP_HOOKS_13_0(X) VP_HOOKS_NEWER(X)

/* Called by us, and not hooked. */
#define VP_CALLS(X) \
    X(cuDriverGetVersion) X(cuDeviceGetCount) X(cuDeviceGetName) X(cuDeviceGetUuid) \
    X(cuDeviceGetUuid_v2) X(cuDeviceGetAttribute) X(cuMemPoolGetAttribute) \
    X(cuDeviceGetGraphMemAttribute) \
    X(cuDevicePrimaryCtxGetState) X(cuCtxGetCurrent) X(cuCtxGetDevice) X(cuCtxGetFlags) \
    X(cuCtxGetId) X(cuCtxPopCurrent_v2) X(cuCtxFromGreenCtx) X(cuCtxRecordEvent) \
    X(cuThreadExchangeStreamCaptureMode) X(cuStreamGetCtx) X(cuStreamGetGreenCtx) \
    X(cuStreamIsCapturing) X(cuEventRecord) X(cuEventElapsedTime) \
    X(cuArray3DGetDescriptor_v2) X(cuMemAddressReserve) X(cuMemAddressFree) \
    X(cuMemGetAllocationGranularity)
/* clang-format on */

#endif
