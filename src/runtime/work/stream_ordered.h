/* A stream-ordered allocation. It is used as a vp_request is, and `pool` may be NULL. */
#ifndef VP_RUNTIME_WORK_STREAM_ORDERED_H
#define VP_RUNTIME_WORK_STREAM_ORDERED_H

#include "runtime/alloc/request.h"
#include "runtime/track/driver_pools.h"
#include "runtime/work/work.h"

struct vp_stream_ordered {
    struct vp_request request;
    struct vp_work work;
    struct vp_driver_pool *pool;
};

void vp_stream_ordered_begin(struct vp_stream_ordered *ordered, CUmemoryPool pool, CUstream stream,
                             size_t bytes);
CUresult vp_stream_ordered_end(struct vp_stream_ordered *ordered, const CUdeviceptr *address);

/* An allocation in a graph, for which the driver takes memory when it pleases. */
struct vp_request vp_graph_request_begin(struct vp_device *device, uint64_t bytes);
CUresult vp_graph_request_end(struct vp_request *request);

#endif
