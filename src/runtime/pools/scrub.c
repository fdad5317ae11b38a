#include "runtime/pools/scrub.h"

#include "driver/location.h"

#include "runtime/core/guard.h"

/* For the calls whose failure would strand the handle. */
#define ATTEMPTS 3

static enum vp_scrub clear(struct vp_context *context, CUdeviceptr address, size_t bytes)
{
    CUmemAccessDesc access = {vp_location_of(context->device->facts.ordinal),
                              CU_MEM_ACCESS_FLAGS_PROT_READWRITE};
    CUstream stream = context->streams[VP_STREAM_FREE_RUNNING];
    if (vp_note_result(vp_driver.cuMemSetAccess(address, bytes, &access, 1)) ||
        vp_note_result(vp_driver.cuMemsetD8Async(address, 0, bytes, stream)))
        return VP_SCRUB_FAILED;
    for (int attempt = 0; attempt < ATTEMPTS; attempt++) {
        CUresult result = vp_note_result(vp_driver.cuStreamSynchronize(stream));
        if (result == CUDA_SUCCESS)
            return attempt ? VP_SCRUB_FAILED : VP_SCRUB_CLEAN;
        if (vp_result_is_sticky(result))
            return VP_SCRUB_FAILED;
    }
    return VP_SCRUB_STUCK; /* an unmap under a running memset would fault the context */
}

static bool unmap(CUdeviceptr address, size_t bytes)
{
    for (int attempt = 0; attempt < ATTEMPTS; attempt++) {
        if (vp_note_result(vp_driver.cuMemUnmap(address, bytes)) == CUDA_SUCCESS)
            return true;
    }
    return false;
}

enum vp_scrub vp_scrub(struct vp_context *context, CUmemGenericAllocationHandle handle,
                       size_t bytes)
{
    struct vp_guard guard;
    if (!vp_guard_enter(context, &guard))
        return VP_SCRUB_FAILED;
    enum vp_scrub outcome = VP_SCRUB_FAILED;
    CUdeviceptr address;
    if (vp_note_result(vp_driver.cuMemAddressReserve(&address, bytes, 0, 0, 0)) == CUDA_SUCCESS) {
        if (vp_note_result(vp_driver.cuMemMap(address, bytes, 0, handle, 0)) == CUDA_SUCCESS) {
            outcome = clear(context, address, bytes);
            if (outcome != VP_SCRUB_STUCK && !unmap(address, bytes))
                outcome = VP_SCRUB_STUCK;
        }
        if (outcome != VP_SCRUB_STUCK)
            vp_driver.cuMemAddressFree(address, bytes);
    }
    vp_guard_leave(&guard);
    return outcome;
}
