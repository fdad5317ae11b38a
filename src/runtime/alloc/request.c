#include "runtime/alloc/request.h"

#include "runtime/alloc/limit.h"
#include "runtime/service/oom.h"
#include "runtime/track/driver_pools.h"
#include "runtime/track/untracked.h"

struct vp_request vp_request_begin(struct vp_device *device, struct vp_site *site,
                                   uint64_t asked_bytes, uint64_t footprint,
                                   struct vp_reserve *reserve)
{
    uint64_t bytes = vp_max(footprint, asked_bytes); /* a footprint can wrap */
    struct vp_request request = {
        CUDA_ERROR_OUT_OF_MEMORY,     device, site, asked_bytes, .admitted = true,
        .is_of_drivers_pool = reserve};
    if (device) {
        vp_memory_call_begin(device);
        vp_driver_pools_refresh(device);
        if (!reserve && bytes <= vp_min(device->facts.total_bytes, device->facts.limit_bytes))
            vp_give_back_if_idle(device, bytes);
        request.admitted = !bytes || vp_limit_claim(device, bytes, reserve);
    }
    request.retry = vp_retry_allocation(device ? device->bit : 0, bytes);
    return request;
}

bool vp_request_due(struct vp_request *request)
{
    bool is_first = !request->tried;
    request->tried = true;
    return request->admitted && (is_first || vp_retry_again(&request->retry, request->result));
}

CUresult vp_request_end(struct vp_request *request)
{
    vp_limit_release();
    vp_memory_call_end(request->device);
    if (request->device && request->result == CUDA_ERROR_OUT_OF_MEMORY)
        vp_oom_request_refused(request->device, request->site, request->asked_bytes,
                               !request->admitted, request->is_of_drivers_pool);
    else if (request->device && request->result == CUDA_SUCCESS && request->is_of_drivers_pool &&
             vp_oom_open_number)
        vp_oom_request_served(request->device, request->site, request->asked_bytes);
    return request->result;
}
