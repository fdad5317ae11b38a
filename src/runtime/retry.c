#include "runtime/retry.h"

#include "runtime/capture.h"
#include "runtime/session.h"

/* A program may probe for the largest size in a loop. */
#define MOST_OOM_RECORDS_A_WINDOW 16

bool vp_retry_again(struct vp_retry *retry, CUresult result)
{
    if (result != CUDA_ERROR_OUT_OF_MEMORY || retry->attempts_left-- <= 0 ||
        (vp_captures && !retry->despite_capture))
        return false;
    struct vp_context *current = retry->devices == VP_ALL_DEVICES ? vp_context_current() : NULL;
    vp_give_back_all(current ? current->device->bit : retry->devices, retry->bytes);
    /* Blocks that another thread gave back since the call began count too. */
    uint64_t before = retry->given_back;
    retry->given_back = vp_blocks_given_back;
    return retry->given_back != before;
}

void vp_note_refusal(struct vp_device *device, uint64_t requested_bytes, CUresult result)
{
    if (result != CUDA_ERROR_OUT_OF_MEMORY)
        return;
    vp_lock(&device->lock);
    uint64_t count = ++device->account.window_counts.ooms;
    struct vp_gauges gauges = device->account.gauges;
    vp_unlock(&device->lock);
    if (count <= MOST_OOM_RECORDS_A_WINDOW)
        vp_session_record_oom(device, requested_bytes, &gauges);
}
