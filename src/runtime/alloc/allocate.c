/* An allocation is a hit in the pool, or else makes the pool grow, or else goes to the driver. */
#include "runtime/alloc/allocate.h"

#include "base/caches.h"
#include "runtime/alloc/pending.h"
#include "runtime/alloc/request.h"
#include "runtime/core/call_site.h"
#include "runtime/core/context_end.h"

#define PITCH_UNIT 512 /* on every card so far */
#define UNREADY_BEFORE_GROWTH 64

/* Without stacks in the trace, finding the caller costs more than a hit. So we look only before a
 * block that might be kept is made, until a framework's cache has been seen. */
static atomic_bool has_seen_cache;

VP_APART static bool is_from_cache(const struct vp_site *site)
{
    const struct vp_native_frame *caller = site && site->cache ? NULL : vp_caller_of_cuda(site);
    const char *cache = caller ? vp_cache_of_module(caller->module->path)
                        : site ? site->cache
                               : NULL;
    if (!cache || (cache == vp_pytorch && vp_pytorch_caches_nothing()))
        return false;
    has_seen_cache = true;
    return true;
}

/* Under the device's lock. Returns the block's address, or 0 for none. */
static CUdeviceptr hand_out(struct vp_pool_block *block, struct vp_context *context)
{
    if (!block)
        return 0;
    vp_allocation_assign(vp_allocation_of(&block->block), context);
    return block->block.range.base;
}

static enum vp_pool_status grow_once(struct vp_context *context,
                                     const struct vp_pool_request *request, CUdeviceptr *base)
{
    struct vp_device *device = context->device;
    struct vp_pool_scope scope;
    struct vp_pool_block *block = NULL;
    if (vp_has_pending(device))
        vp_pending_poll(device, UNREADY_BEFORE_GROWTH);
    VP_NOTIFY(vp_on_growth, device);
    vp_pool_lock(device, &scope);
    struct vp_pool *pool = scope.context == context ? vp_pool_for(context) : NULL;
    vp_growth_site = request->site;
    enum vp_pool_status status = pool ? pool->ops->grow(pool, request, &block) : VP_POOL_FAILED;
    vp_growth_site = NULL;
    *base = hand_out(block, context);
    vp_pool_unlock(device, &scope);
    return status;
}

/* The pool uses its own idle memory. Any other is reclaimed first without a wait, and then with. */
VP_APART static CUdeviceptr grow(struct vp_context *context, const struct vp_pool_request *request)
{
    struct vp_demand demand = {VP_IDLE_HANDLES | VP_IDLE_PENDING | VP_IDLE_DRIVER_POOLS,
                               .bytes = VP_ALL_BYTES};
    CUdeviceptr base;
    for (int round = 0; grow_once(context, request, &base) == VP_POOL_NO_MEMORY && round < 2;) {
        demand.may_wait = round++ > 0;
        vp_reclaim(context->device, demand);
    }
    return base;
}

VP_APART static CUresult ask_driver(vp_cuMemAlloc_v2_fn *real, struct vp_context *context,
                                    struct vp_pool_request *wanted, bool is_reusable,
                                    CUdeviceptr *address)
{
    if (wanted->keep_until && !wanted->is_cache_segment)
        wanted->is_cache_segment = is_from_cache(wanted->site);
    vp_context_catch_up(context);
    struct vp_request request = vp_request_begin(context->device, wanted->site, wanted->bytes,
                                                 vp_footprint(wanted->bytes), NULL);
    while (vp_request_due(&request))
        request.result = real(address, vp_pool_driver_bytes(wanted));
    if (request.result == CUDA_SUCCESS)
        vp_allocation_add(context, wanted, *address, is_reusable);
    return vp_request_end(&request);
}

VP_HOT CUresult vp_allocate(vp_cuMemAlloc_v2_fn *real, CUdeviceptr *address, size_t bytes)
{
    struct vp_context *context = address && bytes ? vp_context_current() : NULL;
    if (!context)
        return real(address, bytes);
    struct vp_device *device = context->device;
    struct vp_site *site = vp_call_site_on(device, VP_KIND_BLOCK);
    struct vp_pool_request request = {bytes, site, .now = vp_clock_coarse()};
    if (site && site->native_count ? site->cache != NULL : has_seen_cache)
        request.is_cache_segment = is_from_cache(site);
    if (vp_has_pending(device))
        vp_pending_poll(device, 1);

    vp_lock(&device->lock);
    bool could_fit = bytes <= vp_min(device->facts.total_bytes, device->facts.limit_bytes);
    struct vp_pool *pool = could_fit ? vp_pool_for(context) : NULL;
    CUdeviceptr base = hand_out(pool ? pool->ops->take(pool, &request) : NULL, context);
    vp_unlock(&device->lock);

    if (!base && pool && pool->ops->suballocates)
        base = grow(context, &request);
    if (!base)
        return ask_driver(real, context, &request, pool && !pool->ops->suballocates, address);
    *address = base;
    return CUDA_SUCCESS;
}

CUresult vp_allocate_pitched(vp_cuMemAllocPitch_v2_fn *real, CUdeviceptr *address, size_t *pitch,
                             size_t width, size_t height, unsigned element_bytes)
{
    struct vp_context *context = address && pitch ? vp_context_current() : NULL;
    if (!context)
        return real(address, pitch, width, height, element_bytes);

    uint64_t least = vp_product(width, height);
    uint64_t likely = vp_product((width + PITCH_UNIT - 1) / PITCH_UNIT * PITCH_UNIT, height);
    struct vp_site *site = vp_call_site_on(context->device, VP_KIND_BLOCK);
    struct vp_request request =
        vp_request_begin(context->device, site, least, vp_footprint(likely), NULL);
    while (vp_request_due(&request))
        request.result = real(address, pitch, width, height, element_bytes);
    if (request.result == CUDA_SUCCESS && least)
        vp_allocation_add(context, &(struct vp_pool_request){*pitch * height, .site = site},
                          *address, false);
    return vp_request_end(&request);
}
