#include "runtime/capture.h"

atomic_int vp_captures;

/* For streams whose context we could not tell. */
static atomic_int stray_captures;

bool vp_gate_enter(uint64_t devices)
{
    if (vp_captures)
        return false;
    VP_EACH_DEVICE (device, devices)
        device->fencers++;
    if (!vp_captures)
        return true;
    vp_gate_leave(devices);
    return false;
}

void vp_gate_leave(uint64_t devices)
{
    VP_EACH_DEVICE (device, devices)
        device->fencers--;
}

void vp_gate_await(const struct vp_context *context)
{
    VP_EACH_DEVICE (device, context ? context->device->bit : VP_ALL_DEVICES) {
        while (device->fencers)
            vp_pause();
    }
}

static atomic_int *count_of(struct vp_context *context)
{
    return context ? &context->captures : &stray_captures;
}

struct vp_context *vp_capture_beginning(CUstream stream)
{
    bool begins_again = vp_captures && vp_stream_is_capturing(stream);
    struct vp_context *context = begins_again ? NULL : vp_context_of_stream(stream);
    vp_captures++;
    vp_gate_await(context);
    return context;
}

CUresult vp_capture_begun(struct vp_context *context, CUresult result)
{
    if (result == CUDA_SUCCESS)
        ++*count_of(context);
    else
        vp_captures--;
    return result;
}

bool vp_stream_is_capturing(CUstream stream)
{
    CUstreamCaptureStatus status;
    return vp_driver.cuStreamIsCapturing(stream, &status) == CUDA_SUCCESS &&
           status != CU_STREAM_CAPTURE_STATUS_NONE;
}

static bool take_one(atomic_int *count)
{
    int seen = *count;
    while (seen > 0 && !atomic_compare_exchange_weak(count, &seen, seen - 1))
        ;
    return seen > 0;
}

CUresult vp_capture_ended(CUstream stream, bool was_capturing, CUresult result)
{
    /* After these two, the capture goes on in the stream or thread that began it. */
    bool misplaced = result == CUDA_ERROR_STREAM_CAPTURE_UNMATCHED ||
                     result == CUDA_ERROR_STREAM_CAPTURE_WRONG_THREAD;
    bool ended =
        result == CUDA_SUCCESS || (was_capturing && !misplaced && !vp_stream_is_capturing(stream));
    if (ended && (take_one(count_of(vp_context_of_stream(stream))) || take_one(&stray_captures)))
        vp_captures--;
    return result;
}

void vp_capture_forget(struct vp_context *context)
{
    vp_captures -= atomic_exchange(&context->captures, 0);
}
