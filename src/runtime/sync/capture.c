#include "runtime/sync/capture.h"

#include <stdlib.h>

atomic_int vp_captures;

struct vp_capture {
    CUstream origin;
    const void *thread;         /* for the per-thread stream */
    struct vp_context *context; /* may be NULL */
    struct vp_capture *next;
};

static struct vp_lock lock = VP_LOCK_INIT(VP_RANK_CAPTURES);
static struct vp_capture *captures;

static struct VP_OWN_CACHE_LINE gate {
    atomic_int threads, waiters;
} gates[VP_MOST_DEVICES];

static bool is_shut(void)
{
    return vp_captures || vp_hooks_may_be_bypassed;
}

bool vp_capture_gate_enter(uint64_t devices)
{
    if (is_shut())
        return false;
    for (uint64_t rest = devices; rest; rest &= rest - 1)
        gates[__builtin_ctzll(rest)].threads++;
    if (!is_shut())
        return true;
    vp_capture_gate_leave(devices);
    return false;
}

void vp_capture_gate_leave(uint64_t devices)
{
    for (uint64_t rest = devices; rest; rest &= rest - 1) {
        struct gate *gate = &gates[__builtin_ctzll(rest)];
        if (--gate->threads == 0 && gate->waiters) {
            struct vp_device *device = vp_device_find(__builtin_ctzll(rest));
            vp_lock(&device->lock);
            vp_wake_all(&device->changed);
            vp_unlock(&device->lock);
        }
    }
}

void vp_capture_gate_await(const struct vp_context *context)
{
    VP_EACH_DEVICE (device, context ? context->device->bit : VP_ALL_DEVICES) {
        struct gate *gate = &gates[device->facts.ordinal];
        vp_lock(&device->lock);
        gate->waiters++;
        while (gate->threads)
            vp_wait(&device->changed, &device->lock);
        gate->waiters--;
        vp_unlock(&device->lock);
    }
}

static const void *thread_of(CUstream stream)
{
    static VP_THREAD_LOCAL char this_thread;
    return stream == CU_STREAM_PER_THREAD ? &this_thread : NULL;
}

static void list(struct vp_capture *capture)
{
    vp_lock(&lock);
    LL_PREPEND(captures, capture);
    vp_unlock(&lock);
}

struct vp_context *vp_capture_beginning(CUstream stream)
{
    bool begins_again = vp_captures && vp_stream_is_capturing(stream);
    struct vp_context *context = begins_again ? NULL : vp_context_of_stream(stream);
    vp_captures++;
    vp_capture_gate_await(context);
    return context;
}

CUresult vp_capture_begun(struct vp_context *context, CUstream stream, CUresult result)
{
    struct vp_capture *capture = result == CUDA_SUCCESS ? malloc(sizeof *capture) : NULL;
    if (capture) {
        *capture = (struct vp_capture){stream, thread_of(stream), context, NULL};
        list(capture);
    } else if (result == CUDA_SUCCESS) {
        vp_reuse_disable_for_no_memory(); /* and it counts as live for good */
    } else {
        vp_captures--;
    }
    return result;
}

bool vp_stream_is_capturing(CUstream stream)
{
    CUstreamCaptureStatus status;
    return vp_driver.cuStreamIsCapturing(stream, &status) == CUDA_SUCCESS &&
           status != CU_STREAM_CAPTURE_STATUS_NONE;
}

/* By its origin, or with none, by its context. */
static struct vp_capture *unlist(CUstream origin, const struct vp_context *context)
{
    struct vp_capture *capture;
    vp_lock(&lock);
    LL_FOREACH (captures, capture) {
        if ((!origin || (capture->origin == origin && capture->thread == thread_of(origin))) &&
            (!context || capture->context == context)) {
            LL_DELETE(captures, capture);
            break;
        }
    }
    vp_unlock(&lock);
    return capture;
}

struct vp_capture *vp_capture_ending(CUstream stream)
{
    if (!vp_captures || !stream)
        return NULL;
    return unlist(stream, stream == CU_STREAM_PER_THREAD ? vp_context_current() : NULL);
}

void vp_capture_finish(struct vp_capture *capture, bool ended)
{
    if (capture && ended) {
        vp_captures--;
        free(capture);
    } else if (capture) {
        list(capture);
    }
}

void vp_captures_end_context(struct vp_context *context)
{
    struct vp_capture *capture;
    while ((capture = unlist(NULL, context)))
        vp_capture_finish(capture, true);
}
