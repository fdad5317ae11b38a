/* A stream-ordered allocation. It is used as a vp_request is, and `pool` may be NULL. */
#ifndef VP_RUNTIME_ORDERED_H
#define VP_RUNTIME_ORDERED_H

#include "runtime/driver_pools.h"
#include "runtime/request.h"
#include "runtime/work.h"

struct vp_ordered {
    struct vp_request request;
    struct vp_work work;
    struct vp_driver_pool *pool;
};

void vp_ordered_begin(struct vp_ordered *ordered, CUmemoryPool pool, CUstream stream, size_t bytes);
CUresult vp_ordered_end(struct vp_ordered *ordered, const CUdeviceptr *address);

/* An allocation in a graph, for which the driver takes memory when it pleases. */
struct vp_request vp_graph_request_begin(struct vp_device *device, uint64_t bytes);
CUresult vp_graph_request_end(struct vp_request *request);

#endif
