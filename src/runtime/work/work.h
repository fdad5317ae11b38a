/* One call of the program's that puts something in a stream. A hook first describes it. */
#ifndef VP_RUNTIME_WORK_WORK_H
#define VP_RUNTIME_WORK_WORK_H

#include "runtime/alloc/retry.h"
#include "runtime/track/code_size.h"

struct vp_work {
    /* The hook sets this one: what stream 0 means in its variant of the call. */
    CUstream stream;

    struct vp_context *context; /* NULL if the driver will refuse the call */
    bool captured;
    bool blocking; /* a synchronous copy */
    bool invalid;  /* it names memory that only the pool keeps valid */
    bool readies_graph;
    const void *kernel;
    uint64_t operations;
    uint64_t pageable_bytes; /* in large copies, for the trace */
    int64_t began_at;        /* set only with those */
    struct vp_traffic traffic;
    struct vp_timed_span *span;
    struct vp_retry retry;
    struct vp_code_measure measure;
};

/* Start the description with one of these, or set the context of a call that has no stream. */
void vp_work_on(struct vp_work *work, CUstream stream);
void vp_work_launch(struct vp_work *work, CUfunction kernel, CUstream stream);
void vp_work_launch_graph(struct vp_work *work, CUstream stream);

/* For a wait on an event, which draws the waiter into the event's capture. Call it last. */
void vp_work_may_join_capture(struct vp_work *work);

void vp_work_begin(struct vp_work *work);
CUresult vp_work_end(struct vp_work *work, CUresult result);

#endif
