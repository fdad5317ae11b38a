/* One request of the program's for device memory that the driver must serve, by any route:
 *
 *     struct vp_request request = vp_request_begin(device, site, asked, footprint, NULL);
 *     while (vp_request_due(&request))
 *         request.result = call();
 *     if (request.result == CUDA_SUCCESS)
 *         book();
 *     return vp_request_end(&request);
 */
#ifndef VP_RUNTIME_ALLOC_REQUEST_H
#define VP_RUNTIME_ALLOC_REQUEST_H

#include "runtime/alloc/limit.h"
#include "runtime/alloc/retry.h"

struct vp_request {
    CUresult result;
    struct vp_device *device;
    struct vp_site *site;
    uint64_t asked_bytes;
    bool admitted, tried, is_of_drivers_pool;
    struct vp_retry retry;
};

/* With no device, as for host memory, the call is only repeated. `reserve` is as in limit.h. */
struct vp_request vp_request_begin(struct vp_device *device, struct vp_site *site,
                                   uint64_t asked_bytes, uint64_t footprint,
                                   struct vp_reserve *reserve);
bool vp_request_due(struct vp_request *request);

CUresult vp_request_end(struct vp_request *request);

/* They hear of each request on a device as it ends. The list is as those of core/listeners.h. */
typedef void vp_request_listener(const struct vp_request *request);
extern vp_request_listener *const vp_on_request_end[];

#endif
