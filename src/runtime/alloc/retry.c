#include "runtime/alloc/retry.h"

#include "runtime/sync/capture.h"

bool vp_retry_again(struct vp_retry *retry, CUresult result)
{
    if (result != CUDA_ERROR_OUT_OF_MEMORY || retry->attempts_left-- <= 0 ||
        (vp_captures && !retry->despite_capture))
        return false;
    struct vp_context *current = retry->devices == VP_ALL_DEVICES ? vp_context_current() : NULL;
    vp_give_back_all(current ? current->device->bit : retry->devices, retry->bytes);
    /* Blocks that another thread gave back since the call began count too. */
    uint64_t before = retry->given_back;
    retry->given_back = vp_release_count;
    return retry->given_back != before;
}
