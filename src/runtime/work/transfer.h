/* Adds copies and memsets to a description of work, each under its direction. */
#ifndef VP_RUNTIME_WORK_TRANSFER_H
#define VP_RUNTIME_WORK_TRANSFER_H

#include "runtime/work/work.h"

/* One end of a copy, as the program named it. */
struct vp_end {
    CUmemorytype type;
    CUdeviceptr address; /* for all but an array */
    CUcontext context;   /* for an array, where the call names one */
};

#define VP_HOST_END(pointer)                                                                       \
    ((struct vp_end){.type = CU_MEMORYTYPE_HOST, .address = (uintptr_t)(pointer)})
#define VP_ARRAY_END ((struct vp_end){.type = CU_MEMORYTYPE_ARRAY})
#define VP_DEVICE_END(pointer) ((struct vp_end){.type = CU_MEMORYTYPE_DEVICE, .address = (pointer)})
#define VP_UNIFIED_END(pointer)                                                                    \
    ((struct vp_end){.type = CU_MEMORYTYPE_UNIFIED, .address = (pointer)})

void vp_transfer_copy(struct vp_work *work, struct vp_end to, struct vp_end from, uint64_t bytes);
void vp_transfer_set(struct vp_work *work, CUdeviceptr to, uint64_t bytes);

/* These accept NULL, which the driver will refuse. */
void vp_transfer_2d(struct vp_work *work, const CUDA_MEMCPY2D *copy);
void vp_transfer_3d(struct vp_work *work, const CUDA_MEMCPY3D *copy);
void vp_transfer_3d_peer(struct vp_work *work, const CUDA_MEMCPY3D_PEER *copy);
void vp_transfer_batch(struct vp_work *work, const CUdeviceptr *to, const CUdeviceptr *from,
                       const size_t *sizes, size_t count);
void vp_transfer_3d_batch(struct vp_work *work, const CUDA_MEMCPY3D_BATCH_OP *copies, size_t count);

#endif
