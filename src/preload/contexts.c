/* Hooks for the life of contexts, and for peer access between them. */
#include "preload/hook.h"
#include "runtime/core/context_end.h"
#include "runtime/core/peers.h"
#include "runtime/pools/backend.h"
#include "runtime/sync/idle.h"

static struct vp_context *primary_of(const struct vp_device *device)
{
    return device ? vp_primary_context(device) : NULL;
}

/* Makes a call that may end the context, and declares its `result`. */
#define ENDS(which, kind, call)                                                                    \
    struct vp_context *context = which;                                                            \
    vp_lifecycle_lock(vp_context_root(context));                                                   \
    struct vp_ending ending = vp_ending_begin(context, kind);                                      \
    CUresult result = call;                                                                        \
    vp_ending_finish(&ending, result);                                                             \
    vp_lifecycle_unlock(vp_context_root(context))

/* The driver gives each new allocation the flag, and takes it away only by a real free. */
static CUresult note_flags(unsigned flags, CUresult result)
{
    if (result == CUDA_SUCCESS && (flags & CU_CTX_SYNC_MEMOPS))
        vp_reuse_disable("a context has CU_CTX_SYNC_MEMOPS set");
    return result;
}

/* No context is current, or another device's. */
static CUresult note_refusal(CUdevice ordinal, const char *call, CUresult result)
{
    if (result == CUDA_ERROR_OUT_OF_MEMORY)
        vp_oom_call_refused(vp_device_use(ordinal), call);
    return result;
}

static struct vp_device *creating(CUdevice ordinal)
{
    struct vp_device *device = vp_device_find(ordinal);
    vp_memory_call_begin(device);
    return device;
}

static CUresult created(struct vp_device *device, const CUcontext *handle, unsigned flags,
                        CUdevice ordinal, CUresult result)
{
    if (result == CUDA_SUCCESS)
        vp_context_add(ordinal, VP_CONTEXT_CREATED, *handle);
    vp_memory_call_end(device);
    return note_flags(flags, note_refusal(ordinal, "cuCtxCreate", result));
}

VP_HOOK_PAIR(cuCtxCreate, _v2, (CUcontext *, handle), (unsigned, flags), (CUdevice, ordinal))
{
    CUresult result;
    struct vp_device *device = creating(ordinal);
    VP_RETRY(result, vp_device_bit(ordinal), real(handle, flags, ordinal));
    return created(device, handle, flags, ordinal, result);
}

VP_HOOK(cuCtxCreate_v3, (CUcontext *, handle), (CUexecAffinityParam *, affinities), (int, count),
        (unsigned, flags), (CUdevice, ordinal))
{
    CUresult result;
    struct vp_device *device = creating(ordinal);
    VP_RETRY(result, vp_device_bit(ordinal), real(handle, affinities, count, flags, ordinal));
    return created(device, handle, flags, ordinal, result);
}

VP_HOOK(cuCtxCreate_v4, (CUcontext *, handle), (CUctxCreateParams *, parameters), (unsigned, flags),
        (CUdevice, ordinal))
{
    CUresult result;
    struct vp_device *device = creating(ordinal);
    VP_RETRY(result, vp_device_bit(ordinal), real(handle, parameters, flags, ordinal));
    return created(device, handle, flags, ordinal, result);
}

VP_HOOK_PAIR(cuCtxDestroy, _v2, (CUcontext, handle))
{
    ENDS(vp_context_find(handle), VP_END_OUTRIGHT, real(handle));
    return result;
}

VP_HOOK(cuCtxAttach, (CUcontext *, handle), (unsigned, flags))
{
    struct vp_context *context = vp_context_current();
    vp_lifecycle_lock(vp_context_root(context));
    CUresult result = real(handle, flags);
    if (context && result == CUDA_SUCCESS)
        context->references++;
    vp_lifecycle_unlock(vp_context_root(context));
    return result;
}

VP_HOOK(cuCtxDetach, (CUcontext, handle))
{
    ENDS(vp_context_find(handle), VP_END_REFERENCE, real(handle));
    return result;
}

VP_HOOK(cuDevicePrimaryCtxRetain, (CUcontext *, handle), (CUdevice, ordinal))
{
    CUresult result;
    struct vp_context *primary = primary_of(handle ? vp_device_use(ordinal) : NULL);
    vp_lifecycle_lock(primary);
    VP_RETRY(result, vp_device_bit(ordinal), real(handle, ordinal));
    if (primary && result == CUDA_SUCCESS)
        vp_context_add(ordinal, VP_CONTEXT_PRIMARY, *handle);
    vp_lifecycle_unlock(primary);
    return note_refusal(ordinal, "cuDevicePrimaryCtxRetain", result);
}

VP_HOOK_PAIR(cuDevicePrimaryCtxRelease, _v2, (CUdevice, ordinal))
{
    ENDS(primary_of(vp_device_find(ordinal)), VP_END_REFERENCE, real(ordinal));
    return result;
}

VP_HOOK_PAIR(cuDevicePrimaryCtxReset, _v2, (CUdevice, ordinal))
{
    ENDS(primary_of(vp_device_find(ordinal)), VP_END_OUTRIGHT, real(ordinal));
    return result;
}

static void add_green(CUdevice ordinal, CUgreenCtx green)
{
    CUcontext view = NULL;
    vp_driver.cuCtxFromGreenCtx(&view, green);
    vp_context_add(ordinal, VP_CONTEXT_PRIMARY, NULL);
    struct vp_context *context = vp_context_add(ordinal, VP_CONTEXT_GREEN, view);
    if (context)
        context->green = green;
}

VP_HOOK(cuGreenCtxCreate, (CUgreenCtx *, green), (CUdevResourceDesc, resources),
        (CUdevice, ordinal), (unsigned, flags))
{
    CUresult result;
    struct vp_context *primary = primary_of(green ? vp_device_use(ordinal) : NULL);
    vp_lifecycle_lock(primary);
    VP_RETRY(result, vp_device_bit(ordinal), real(green, resources, ordinal, flags));
    if (primary && result == CUDA_SUCCESS)
        add_green(ordinal, *green);
    vp_lifecycle_unlock(primary);
    return note_refusal(ordinal, "cuGreenCtxCreate", result);
}

VP_HOOK(cuGreenCtxDestroy, (CUgreenCtx, green))
{
    struct vp_context *context = vp_context_find_green(green);
    vp_lifecycle_lock(vp_context_root(context));
    struct vp_ending primary = vp_ending_begin(vp_context_root(context), VP_END_REFERENCE);
    struct vp_ending own = vp_ending_begin(context, VP_END_OUTRIGHT);
    CUresult result = real(green);
    vp_ending_finish(&own, result);
    vp_ending_finish(&primary, result);
    vp_lifecycle_unlock(vp_context_root(context));
    return result;
}

static CUresult made_current(CUcontext handle, CUresult result)
{
    if (handle && result == CUDA_SUCCESS)
        vp_launch_enter_context(handle);
    return result;
}

VP_HOOK(cuCtxSetCurrent, (CUcontext, handle))
{
    vp_launch_leave_context();
    return made_current(handle, real(handle));
}

VP_HOOK_PAIR(cuCtxPushCurrent, _v2, (CUcontext, handle))
{
    return made_current(handle, real(handle));
}

VP_HOOK(cuCtxSetFlags, (unsigned, flags))
{
    return note_flags(flags, real(flags));
}

VP_HOOK_PAIR(cuDevicePrimaryCtxSetFlags, _v2, (CUdevice, ordinal), (unsigned, flags))
{
    return note_flags(flags, real(ordinal, flags));
}

static CUresult set_peer_access(CUcontext peer, bool enabled)
{
    CUresult result = CUDA_SUCCESS;
    struct vp_context *owner = vp_context_find(peer);
    vp_peers_link(vp_context_current(), owner, enabled);
    if (owner)
        VP_RETRY(result, VP_ALL_DEVICES, vp_backend_mirror_peers(owner->device));
    return result;
}

VP_HOOK(cuCtxEnablePeerAccess, (CUcontext, peer), (unsigned, flags))
{
    CUresult result;
    VP_RETRY(result, VP_ALL_DEVICES, real(peer, flags));
    if (result == CUDA_SUCCESS && (result = set_peer_access(peer, true)) != CUDA_SUCCESS) {
        vp_driver.cuCtxDisablePeerAccess(peer);
        set_peer_access(peer, false);
    }
    return result;
}

VP_HOOK(cuCtxDisablePeerAccess, (CUcontext, peer))
{
    CUresult result = real(peer);
    if (result == CUDA_SUCCESS)
        set_peer_access(peer, false);
    return result;
}

/* The program's own wait is a fence too, and before 12.5 often the only one. */
static CUresult synchronized(struct vp_context *context, uint64_t mark, CUresult result)
{
    if (context && result == CUDA_SUCCESS)
        vp_submissions_drained(context, mark);
    return result;
}

VP_APART static void synchronize(void *result)
{
    struct vp_call call = vp_hook_enter(VP_ID_cuCtxSynchronize);
    struct vp_context *context = call.watched ? vp_context_current() : NULL;
    uint64_t mark = context ? vp_submissions_mark(context) : 0;
    *(CUresult *)result =
        vp_hook_leave(call, synchronized(context, mark, ((vp_cuCtxSynchronize_fn *)call.real)()));
}

VP_EXPORT(cuCtxSynchronize)
CUresult vp_hook_cuCtxSynchronize(void)
{
    CUresult result = CUDA_SUCCESS;
    vp_with_room(synchronize, &result);
    return result;
}

VP_HOOK(cuCtxSynchronize_v2, (CUcontext, handle))
{
    struct vp_context *context = handle ? vp_context_find(handle) : vp_context_current();
    uint64_t mark = context ? vp_submissions_mark(context) : 0;
    return synchronized(context, mark, real(handle));
}
