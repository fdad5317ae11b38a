#include "runtime/work/stream_ordered.h"

#include "driver/location.h"
#include "runtime/core/call_site.h"
#include "runtime/track/unpooled.h"

struct vp_request vp_graph_request_begin(struct vp_device *device, uint64_t bytes)
{
    return vp_request_begin(device, vp_call_site_on(device, VP_KIND_GRAPH), bytes,
                            vp_footprint(bytes), device ? vp_graph_reserve(device) : NULL);
}

CUresult vp_graph_request_end(struct vp_request *request)
{
    if (request->device)
        vp_driver_pools_refresh(request->device);
    return vp_request_end(request);
}

/* A pool whose origin we did not see is taken to be on the stream's device. */
static struct vp_driver_pool *pool_for(CUmemoryPool handle, const struct vp_device *device)
{
    CUmemLocation location = vp_location_of(device->facts.ordinal);
    cuuint64_t bytes;
    struct vp_driver_pool *pool = vp_driver_pool_find(handle);
    if (pool)
        return pool;
    CUresult result =
        handle ? vp_driver.cuMemPoolGetAttribute(handle, CU_MEMPOOL_ATTR_USED_MEM_CURRENT, &bytes)
               : vp_driver.cuDeviceGetMemPool(&handle, location.id);
    return result ? NULL : vp_driver_pool_add(handle, location, CU_MEM_ALLOCATION_TYPE_PINNED);
}

void vp_stream_ordered_begin(struct vp_stream_ordered *ordered, CUmemoryPool handle,
                             CUstream stream, size_t bytes)
{
    struct vp_work *work = &ordered->work;
    *work = (struct vp_work){0};
    vp_work_on(work, stream);
    struct vp_device *device = work->context && bytes ? work->context->device : NULL;
    struct vp_driver_pool *pool = NULL;
    if (device)
        pool = work->captured ? vp_driver_pool_find(handle) : pool_for(handle, device);
    if (pool)
        device = pool->memory == VP_POOL_OF_DEVICE ? vp_device_use(pool->ordinal) : NULL;

    ordered->pool = pool;
    if (pool && device && !work->captured)
        vp_driver_pool_move_to_front(pool);
    if (!pool && !work->captured)
        device = NULL;
    if (work->captured)
        ordered->request = vp_graph_request_begin(device, bytes);
    else
        ordered->request =
            vp_request_begin(device, vp_call_site_on(device, VP_KIND_STREAM_ORDERED), bytes,
                             vp_footprint(bytes), pool ? &pool->reserve : NULL);
    vp_work_begin(work);
}

static void book(const struct vp_stream_ordered *ordered, CUdeviceptr address)
{
    uint64_t bytes = ordered->request.asked_bytes;
    struct vp_unpooled record = {VP_BY_ADDRESS, address, .device = ordered->work.context->device};
    if (ordered->request.device) {
        record.device = ordered->request.device;
        record.pool = ordered->pool;
        record.site = ordered->request.site;
        record.share = (struct vp_gauges){.live = bytes, .driver_idle = -bytes};
        vp_driver_pool_refresh(ordered->pool);
    } else if (ordered->pool->memory == VP_POOL_OF_HOST) {
        record.share.pinned_host = bytes;
        record.site = vp_call_site_on(record.device, VP_KIND_PINNED);
    } else if (ordered->pool->memory == VP_POOL_OF_MANAGED) {
        record.share.managed = bytes;
        record.site = vp_call_site_on(record.device, VP_KIND_MANAGED);
    }
    vp_unpooled_add(record);
}

CUresult vp_stream_ordered_end(struct vp_stream_ordered *ordered, const CUdeviceptr *address)
{
    CUresult result = vp_work_end(&ordered->work, ordered->request.result);
    if (result == CUDA_SUCCESS && ordered->pool && !ordered->work.captured)
        book(ordered, *address);
    result = ordered->work.captured ? vp_graph_request_end(&ordered->request)
                                    : vp_request_end(&ordered->request);
    vp_driver_pool_put(ordered->pool);
    return result;
}
