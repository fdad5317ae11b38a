/* cuda.h with every version of every function under its own name, and a type for each. */
#ifndef VP_DRIVER_API_H
#define VP_DRIVER_API_H

#define __CUDA_API_VERSION_INTERNAL /* NOLINT: cuda.h's own switch */
#include <cuda.h>

#include "driver/hooks.h"

#define VP_TYPE_OF(name) typedef __typeof__(name) vp_##name##_fn;
VP_HOOKS_13_0(VP_TYPE_OF)
VP_CALLS(VP_TYPE_OF)

typedef CUresult vp_cuStreamBeginCaptureToCig_fn(CUstream, void *);
typedef CUresult vp_cuStreamEndCaptureToCig_fn(CUstream);
typedef CUresult vp_cuStreamBeginRecaptureToGraph_fn(CUstream, CUstreamCaptureMode, CUgraph, void *,
                                                     void *);
typedef CUresult vp_cuLaunchHostFunc_v2_fn(CUstream, CUhostFn, void *, unsigned);
typedef CUresult vp_cuMemcpyWithAttributesAsync_fn(CUdeviceptr, CUdeviceptr, size_t,
                                                   CUmemcpyAttributes *, CUstream);
typedef CUresult vp_cuMemcpy3DWithAttributesAsync_fn(CUDA_MEMCPY3D_BATCH_OP *, unsigned long long,
                                                     CUstream);
typedef CUresult vp_cuMulticastBindMem_v2_fn(CUmemGenericAllocationHandle, CUdevice, size_t,
                                             CUmemGenericAllocationHandle, size_t, size_t,
                                             unsigned long long);
typedef CUresult vp_cuMulticastBindAddr_v2_fn(CUmemGenericAllocationHandle, CUdevice, size_t,
                                              CUdeviceptr, size_t, unsigned long long);
typedef CUresult vp_cuFabricCpyBatchAsync_fn(size_t, void *, unsigned long long, CUstream);
typedef CUresult vp_cuLogicalEndpointCreate_fn(cuuint32_t, const void *);
typedef CUresult vp_cuLogicalEndpointImport_fn(cuuint32_t, const void *, unsigned);
typedef CUresult vp_cuLogicalEndpointDestroy_fn(cuuint32_t);
typedef CUresult vp_cuLogicalEndpointBindMem_fn(cuuint32_t, CUdevice, cuuint64_t,
                                                CUmemGenericAllocationHandle, cuuint64_t,
                                                cuuint64_t, unsigned long long);
typedef CUresult vp_cuLogicalEndpointBindAddr_fn(cuuint32_t, CUdevice, cuuint64_t, void *,
                                                 cuuint64_t, unsigned long long);
typedef CUresult vp_cuLogicalEndpointUnbind_fn(cuuint32_t, CUdevice, cuuint64_t, cuuint64_t);
typedef vp_cuGraphAddNode_v2_fn vp_cuGraphAddNode_v3_fn;
typedef vp_cuGraphNodeSetParams_fn vp_cuGraphNodeSetParams_v2_fn;
typedef vp_cuFabricCpyBatchAsync_fn vp_cuFabricCpyBatchAsync_ptsz_fn;
typedef vp_cuStreamBeginCaptureToCig_fn vp_cuStreamBeginCaptureToCig_ptsz_fn;
typedef vp_cuStreamEndCaptureToCig_fn vp_cuStreamEndCaptureToCig_ptsz_fn;
typedef vp_cuStreamBeginRecaptureToGraph_fn vp_cuStreamBeginRecaptureToGraph_ptsz_fn;
typedef vp_cuLaunchHostFunc_v2_fn vp_cuLaunchHostFunc_v2_ptsz_fn;
typedef vp_cuMemcpyWithAttributesAsync_fn vp_cuMemcpyWithAttributesAsync_ptsz_fn;
typedef vp_cuMemcpy3DWithAttributesAsync_fn vp_cuMemcpy3DWithAttributesAsync_ptsz_fn;

#endif
