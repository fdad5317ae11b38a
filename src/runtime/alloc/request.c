#include "runtime/alloc/request.h"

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
        VP_NOTIFY(vp_on_growth, device);
        if (!reserve && bytes <= vp_min(device->facts.total_bytes, device->facts.limit_bytes))
            vp_reclaim(device,
                       (struct vp_demand){VP_IDLE_PENDING | VP_IDLE_POOL, .coming_bytes = bytes});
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
    vp_limit_end_claim();
    vp_memory_call_end(request->device);
    if (request->device)
        VP_NOTIFY(vp_on_request_end, request);
    return request->result;
}
