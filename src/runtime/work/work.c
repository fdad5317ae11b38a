#include "runtime/work/work.h"

#include "runtime/alloc/pointers.h"
#include "runtime/core/call_site.h"
#include "runtime/core/peers.h"
#include "runtime/sync/capture.h"
#include "runtime/sync/idle.h"
#include "runtime/track/driver_pools.h"
#include "runtime/track/loaded_code.h"
#include "runtime/work/launch.h"
#include "runtime/work/timer.h"

void vp_work_on(struct vp_work *work, CUstream stream)
{
    if (stream)
        work->stream = stream;
    /* Ask a capturing stream nothing more: some drivers end its capture for that. */
    work->captured = vp_captures && vp_stream_is_capturing(work->stream);
    work->context = work->captured ? NULL : vp_context_of_stream(work->stream);
    if (!work->context)
        work->context = vp_context_current();
}

void vp_work_launch(struct vp_work *work, CUfunction kernel, CUstream stream)
{
    vp_work_on(work, stream);
    work->kernel = kernel;
    work->operations = 1;
}

void vp_work_launch_graph(struct vp_work *work, CUstream stream)
{
    vp_work_launch(work, NULL, stream);
    work->readies_graph = true;
    /* Its nodes can run on any device. */
    if (work->context)
        vp_peers_link_all(work->context->device);
}

void vp_work_may_join_capture(struct vp_work *work)
{
    if (vp_captures && !work->captured)
        vp_capture_gate_await(work->context);
}

static bool is_to_be_timed(const struct vp_work *work)
{
    if (!work->operations || work->captured || vp_settings.timing == VP_TIMING_OFF)
        return false;
    return vp_settings.timing == VP_TIMING_ALL || vp_traffic_bytes(&work->traffic) >= VP_MIB;
}

static void refresh_graph_memory(void)
{
    VP_EACH_DEVICE (device, vp_graph_devices)
        vp_driver_pools_refresh(device);
}

void vp_work_begin(struct vp_work *work)
{
    /* A call that has failed in a capturing stream may have left its mark on the graph. */
    if (!work->captured)
        work->retry = vp_retry_call(work->context ? work->context->device->bit : 0);
    if (!work->context || work->captured)
        return;
    if (work->kernel && vp_code_is_new(work->context, (uintptr_t)work->kernel))
        work->measure = vp_code_measure_begin(work->context);
    if (work->readies_graph)
        refresh_graph_memory();
    vp_submission_begin(vp_context_root(work->context));
    if (work->pageable_bytes)
        work->began_at = vp_clock_now();
    if (is_to_be_timed(work))
        work->span = vp_timer_start(work->context, work->stream, &work->traffic);
}

static enum vp_timed_end span_end(const struct vp_work *work, CUresult result)
{
    if (result != CUDA_SUCCESS)
        return VP_SPAN_REFUSED;
    bool with_host = work->traffic.count[VP_D2H] || work->traffic.count[VP_H2D];
    return work->blocking && with_host ? VP_SPAN_DONE : VP_SPAN_QUEUED;
}

static void count(const struct vp_work *work, bool timed)
{
    static const struct vp_traffic none;
    struct vp_device *device = work->context->device;
    if (work->captured) {
        device->captured += work->operations;
        return;
    }
    device->operations += work->operations;
    if (work->pageable_bytes) {
        int64_t spent = vp_clock_now() - work->began_at;
        vp_trace_pageable(vp_call_site_on(device, VP_KIND_COPY), spent, work->pageable_bytes);
    }
    if (!timed && is_to_be_timed(work))
        device->untimed += work->operations;
    if (memcmp(work->traffic.count, none.count, sizeof none.count) != 0) {
        vp_lock(&device->lock);
        vp_meter_submitted(&device->meter, &work->traffic);
        vp_unlock(&device->lock);
    }
}

CUresult vp_work_end(struct vp_work *work, CUresult result)
{
    if (!work->context)
        return result;
    if (work->blocking && result == CUDA_SUCCESS &&
        vp_must_wait_after_memops(vp_context_root(work->context)))
        result = vp_driver.cuStreamSynchronize(work->stream);
    bool timed = work->span && vp_timer_stop(work->context, work->span, span_end(work, result));
    if (!work->captured)
        vp_submission_end(vp_context_root(work->context));
    if (work->measure.context)
        vp_loaded_code_charge(work->measure.context, work->kernel,
                              vp_code_measure_end(&work->measure, false));
    if (work->readies_graph)
        refresh_graph_memory();
    if (result == CUDA_SUCCESS && work->kernel && !work->captured)
        vp_launch_learn(work->context);
    if (result == CUDA_SUCCESS && work->operations)
        count(work, timed);
    return result;
}
