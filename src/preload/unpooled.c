/* Hooks for arrays, managed and pinned memory, and IPC imports. Each ends with its context. */
#include "runtime/track/unpooled.h"

#include "driver/array_size.h"
#include "preload/hook.h"
#include "runtime/alloc/request.h"
#include "runtime/core/call_site.h"
#include "runtime/core/peers.h"

static void book(enum vp_kind kind, uint64_t address, struct vp_gauges share)
{
    struct vp_context *context = address ? vp_context_current() : NULL;
    if (context)
        vp_unpooled_add((struct vp_unpooled){VP_BY_ADDRESS, address, context->device, context,
                                             .share = share,
                                             .site = vp_call_site_on(context->device, kind)});
}

#define FREES(name, space, type)                                                                   \
    VP_HOOK(name, (type, key))                                                                     \
    {                                                                                              \
        struct vp_unpooled_free call;                                                              \
        vp_unpooled_free_begin(&call, space, (uintptr_t)key);                                      \
        return vp_unpooled_free_end(&call, real(key));                                             \
    }

FREES(cuArrayDestroy, VP_BY_ARRAY, CUarray)
FREES(cuMipmappedArrayDestroy, VP_BY_MIPMAP, CUmipmappedArray)
FREES(cuMemFreeHost, VP_BY_ADDRESS, void *)
FREES(cuMemHostUnregister, VP_BY_ADDRESS, void *)
FREES(cuIpcCloseMemHandle, VP_BY_ADDRESS, CUdeviceptr)

static struct vp_request begin_array(const CUDA_ARRAY3D_DESCRIPTOR *shape, unsigned levels)
{
    struct vp_context *context = shape ? vp_context_current() : NULL;
    uint64_t bytes = context ? vp_array_bytes(shape, levels) : 0;
    struct vp_device *device = context ? context->device : NULL;
    return vp_request_begin(device, vp_call_site_on(device, VP_KIND_ARRAY), bytes,
                            vp_footprint(bytes), NULL);
}

static void book_array(enum vp_key_space space, const void *handle,
                       const struct vp_request *request)
{
    uint64_t footprint = vp_footprint(request->asked_bytes);
    struct vp_gauges share = {
        .live = request->asked_bytes, .owned = footprint, .mapped = footprint};
    if (request->device)
        vp_unpooled_add((struct vp_unpooled){space, (uintptr_t)handle, request->device,
                                             vp_context_current(), .share = share,
                                             .site = request->site});
}

VP_HOOK(cuArrayCreate_v2, (CUarray *, handle), (const CUDA_ARRAY_DESCRIPTOR *, flat))
{
    if (!flat)
        return real(handle, flat);
    CUDA_ARRAY3D_DESCRIPTOR shape = {flat->Width,  flat->Height,      0,
                                     flat->Format, flat->NumChannels, 0};
    struct vp_request request = begin_array(&shape, 1);
    while (vp_request_due(&request))
        request.result = real(handle, flat);
    if (request.result == CUDA_SUCCESS)
        book_array(VP_BY_ARRAY, *handle, &request);
    return vp_request_end(&request);
}

VP_HOOK(cuArray3DCreate_v2, (CUarray *, handle), (const CUDA_ARRAY3D_DESCRIPTOR *, shape))
{
    struct vp_request request = begin_array(shape, 1);
    while (vp_request_due(&request))
        request.result = real(handle, shape);
    if (request.result == CUDA_SUCCESS)
        book_array(VP_BY_ARRAY, *handle, &request);
    return vp_request_end(&request);
}

VP_HOOK(cuMipmappedArrayCreate, (CUmipmappedArray *, handle),
        (const CUDA_ARRAY3D_DESCRIPTOR *, shape), (unsigned, levels))
{
    struct vp_request request = begin_array(shape, levels);
    while (vp_request_due(&request))
        request.result = real(handle, shape, levels);
    if (request.result == CUDA_SUCCESS)
        book_array(VP_BY_MIPMAP, *handle, &request);
    return vp_request_end(&request);
}

VP_HOOK(cuMemAllocManaged, (CUdeviceptr *, address), (size_t, bytes), (unsigned, flags))
{
    CUresult result;
    VP_RETRY_BY(result, vp_retry_allocation(VP_ALL_DEVICES, 0), real(address, bytes, flags));
    if (result == CUDA_SUCCESS && bytes)
        book(VP_KIND_MANAGED, *address, (struct vp_gauges){.managed = bytes});
    return result;
}

/* It is nearly always the host that lacks the memory, so no device is waited for. */
#define PINS(host, call)                                                                           \
    {                                                                                              \
        CUresult result;                                                                           \
        VP_RETRY_BY(result, vp_retry_allocation(0, 0), call);                                      \
        if (result == CUDA_SUCCESS && bytes)                                                       \
            book(VP_KIND_PINNED, (uintptr_t)(host), (struct vp_gauges){.pinned_host = bytes});     \
        return result;                                                                             \
    }

/* clang-format off */
VP_HOOK(cuMemAllocHost_v2, (void **, host), (size_t, bytes))
PINS(*host, real(host, bytes))

VP_HOOK(cuMemHostAlloc, (void **, host), (size_t, bytes), (unsigned, flags))
PINS(*host, real(host, bytes, flags))

VP_HOOK_PAIR(cuMemHostRegister, _v2, (void *, host), (size_t, bytes), (unsigned, flags))
PINS(host, real(host, bytes, flags))
/* clang-format on */

/* An import on a device that this process cannot see is charged to the current one. */
static void book_import(struct vp_context *context, CUdeviceptr address)
{
    size_t bytes;
    CUdeviceptr base;
    int ordinal = -1;
    if (vp_driver.cuMemGetAddressRange_v2(&base, &bytes, address) != CUDA_SUCCESS)
        return;
    vp_driver.cuPointerGetAttribute(&ordinal, CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL, address);
    struct vp_device *device = vp_device_use(ordinal);
    struct vp_gauges share = {.mapped = vp_footprint(bytes), .imported = vp_footprint(bytes)};
    device = device ? device : context->device;
    vp_unpooled_add((struct vp_unpooled){VP_BY_ADDRESS, address, device, context, .share = share,
                                         .site = vp_call_site_on(device, VP_KIND_IMPORT)});
}

VP_HOOK_PAIR(cuIpcOpenMemHandle, _v2, (CUdeviceptr *, address), (CUipcMemHandle, handle),
             (unsigned, flags))
{
    CUresult result;
    VP_RETRY(result, VP_ALL_DEVICES, real(address, handle, flags));
    struct vp_context *context = result == CUDA_SUCCESS ? vp_context_current() : NULL;
    if (context) {
        /* It may have turned peer access on, and does not say to which device. */
        vp_peers_link_all(context->device);
        book_import(context, *address);
    }
    return result;
}
