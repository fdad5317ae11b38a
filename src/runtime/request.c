#include "runtime/request.h"

#include "runtime/driver_pools.h"
#include "runtime/limit.h"
#include "runtime/session.h"
#include "runtime/untracked.h"

/* A program may probe for the largest size in a loop. */
#define MOST_OOM_RECORDS_A_WINDOW 16

struct vp_request vp_request_begin(struct vp_device *device, struct vp_site *site,
                                   uint64_t asked_bytes, uint64_t footprint,
                                   struct vp_reserve *reserve)
{
    uint64_t bytes = vp_max(footprint, asked_bytes); /* a footprint can wrap */
    struct vp_request request = {CUDA_ERROR_OUT_OF_MEMORY, device, site, asked_bytes,
                                 .admitted = true};
    if (device) {
        vp_stir_begin(device);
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

static void note_refusal(const struct vp_request *request)
{
    struct vp_device *device = request->device;
    vp_lock(&device->lock);
    uint64_t count = ++device->account.window_counts.ooms;
    struct vp_refusal refusal = {device->facts.ordinal, request->asked_bytes,
                                 !request->admitted,    device->account.gauges,
                                 device->untracked,     device->account.has_tensors};
    int64_t time = request->site
                       ? vp_trace_oom(request->site, request->asked_bytes, refusal.by_limit)
                       : vp_clock_now();
    vp_unlock(&device->lock);
    if (count <= MOST_OOM_RECORDS_A_WINDOW)
        vp_session_record_oom(time, &refusal);
}

CUresult vp_request_end(struct vp_request *request)
{
    vp_limit_release();
    vp_stir_end(request->device);
    if (request->device && request->result == CUDA_ERROR_OUT_OF_MEMORY)
        note_refusal(request);
    return request->result;
}
