/* Hooks for copies and memsets. Most come in four exports: blocking or in a stream, each with a
 * per-thread variant. */
#include "preload/hook.h"
#include "runtime/work/transfer.h"

#define BLOCKING(name, description, ...)                                                           \
    VP_WORK_HOOK_PAIR(name, _ptds, __VA_ARGS__)                                                    \
    {                                                                                              \
        vp_work_on(work, NULL);                                                                    \
        work->blocking = true;                                                                     \
        description;                                                                               \
    }

#define STREAMED(name, description, ...)                                                           \
    VP_WORK_HOOK_PAIR(name, _ptsz, __VA_ARGS__, (CUstream, stream))                                \
    {                                                                                              \
        vp_work_on(work, stream);                                                                  \
        description;                                                                               \
    }

#define BOTH(blocking_name, streamed_name, description, ...)                                       \
    BLOCKING(blocking_name, description, __VA_ARGS__)                                              \
    STREAMED(streamed_name, description, __VA_ARGS__)

#define COPY(target, source) vp_transfer_copy(work, target, source, bytes)
#define SET(total) vp_transfer_set(work, to, total)

#define DEVICE(name) (CUdeviceptr, name)
#define ARRAY(name) (CUarray, name), (size_t, name##_offset)
#define BYTES (size_t, bytes)
#define LINE(type) DEVICE(to), (type, value), (size_t, count)
#define RECTANGLE(type)                                                                            \
    DEVICE(to), (size_t, pitch), (type, value), (size_t, width), (size_t, height)
#define BATCH                                                                                      \
    (CUdeviceptr *, to), (CUdeviceptr *, from), (size_t *, sizes), (size_t, count),                \
        (CUmemcpyAttributes *, attributes), (size_t *, attribute_starts),                          \
        (size_t, attribute_count)

/* clang-format off */
BOTH(cuMemcpy, cuMemcpyAsync, COPY(VP_UNIFIED_END(to), VP_UNIFIED_END(from)),
     DEVICE(to), DEVICE(from), BYTES)
BOTH(cuMemcpyPeer, cuMemcpyPeerAsync, COPY(VP_DEVICE_END(to), VP_DEVICE_END(from)),
     DEVICE(to), (CUcontext, to_context), DEVICE(from), (CUcontext, from_context), BYTES)
BOTH(cuMemcpyHtoD_v2, cuMemcpyHtoDAsync_v2, COPY(VP_DEVICE_END(to), VP_HOST_END(from)),
     DEVICE(to), (const void *, from), BYTES)
BOTH(cuMemcpyDtoH_v2, cuMemcpyDtoHAsync_v2, COPY(VP_HOST_END(to), VP_DEVICE_END(from)),
     (void *, to), DEVICE(from), BYTES)
BOTH(cuMemcpyDtoD_v2, cuMemcpyDtoDAsync_v2, COPY(VP_DEVICE_END(to), VP_DEVICE_END(from)),
     DEVICE(to), DEVICE(from), BYTES)

BOTH(cuMemcpyHtoA_v2, cuMemcpyHtoAAsync_v2, COPY(VP_ARRAY_END, VP_HOST_END(from)),
     ARRAY(to), (const void *, from), BYTES)
BOTH(cuMemcpyAtoH_v2, cuMemcpyAtoHAsync_v2, COPY(VP_HOST_END(to), VP_ARRAY_END),
     (void *, to), ARRAY(from), BYTES)
BLOCKING(cuMemcpyDtoA_v2, COPY(VP_ARRAY_END, VP_DEVICE_END(from)), ARRAY(to), DEVICE(from), BYTES)
BLOCKING(cuMemcpyAtoD_v2, COPY(VP_DEVICE_END(to), VP_ARRAY_END), DEVICE(to), ARRAY(from), BYTES)
BLOCKING(cuMemcpyAtoA_v2, COPY(VP_ARRAY_END, VP_ARRAY_END), ARRAY(to), ARRAY(from), BYTES)

BOTH(cuMemcpy2D_v2, cuMemcpy2DAsync_v2, vp_transfer_2d(work, copy), (const CUDA_MEMCPY2D *, copy))
BLOCKING(cuMemcpy2DUnaligned_v2, vp_transfer_2d(work, copy), (const CUDA_MEMCPY2D *, copy))
BOTH(cuMemcpy3D_v2, cuMemcpy3DAsync_v2, vp_transfer_3d(work, copy), (const CUDA_MEMCPY3D *, copy))
BOTH(cuMemcpy3DPeer, cuMemcpy3DPeerAsync, vp_transfer_3d_peer(work, copy),
     (const CUDA_MEMCPY3D_PEER *, copy))

STREAMED(cuMemcpyBatchAsync, vp_transfer_batch(work, to, from, sizes, count),
         BATCH, (size_t *, failed))
STREAMED(cuMemcpyBatchAsync_v2, vp_transfer_batch(work, to, from, sizes, count), BATCH)
STREAMED(cuMemcpy3DBatchAsync, vp_transfer_3d_batch(work, copies, count), (size_t, count),
         (CUDA_MEMCPY3D_BATCH_OP *, copies), (size_t *, failed), (unsigned long long, flags))
STREAMED(cuMemcpy3DBatchAsync_v2, vp_transfer_3d_batch(work, copies, count), (size_t, count),
         (CUDA_MEMCPY3D_BATCH_OP *, copies), (unsigned long long, flags))
STREAMED(cuMemcpyWithAttributesAsync, COPY(VP_UNIFIED_END(to), VP_UNIFIED_END(from)),
         DEVICE(to), DEVICE(from), BYTES, (CUmemcpyAttributes *, attributes))
STREAMED(cuMemcpy3DWithAttributesAsync, vp_transfer_3d_batch(work, copy, 1),
         (CUDA_MEMCPY3D_BATCH_OP *, copy), (unsigned long long, flags))

BOTH(cuMemsetD8_v2, cuMemsetD8Async, SET(count), LINE(unsigned char))
BOTH(cuMemsetD16_v2, cuMemsetD16Async, SET(2 * count), LINE(unsigned short))
BOTH(cuMemsetD32_v2, cuMemsetD32Async, SET(4 * count), LINE(unsigned))
BOTH(cuMemsetD2D8_v2, cuMemsetD2D8Async, SET(width * height), RECTANGLE(unsigned char))
BOTH(cuMemsetD2D16_v2, cuMemsetD2D16Async, SET(2 * width * height), RECTANGLE(unsigned short))
BOTH(cuMemsetD2D32_v2, cuMemsetD2D32Async, SET(4 * width * height), RECTANGLE(unsigned))
/* clang-format on */
