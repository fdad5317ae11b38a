/* Hooks for calls that ask about a block, or share it. */
#include "runtime/alloc/pointers.h"

#include "preload/hook.h"
#include "runtime/pools/handle_cache.h"

static struct vp_pointer find(CUdeviceptr address, enum vp_escape escape)
{
    if (escape != VP_ESCAPE_NONE)
        vp_handle_cache_share_range(address, 1);
    return vp_pointer_find(address, escape);
}

VP_HOOK(cuMemGetAddressRange_v2, (CUdeviceptr *, base), (size_t *, size), (CUdeviceptr, address))
{
    struct vp_pointer pointer = find(address, VP_ESCAPE_NONE);
    CUresult result = real(base, size, pointer.ask);
    if (result == CUDA_SUCCESS) {
        vp_pointer_amend(pointer, CU_POINTER_ATTRIBUTE_RANGE_START_ADDR, base);
        vp_pointer_amend(pointer, CU_POINTER_ATTRIBUTE_RANGE_SIZE, size);
    }
    return result;
}

VP_HOOK(cuPointerGetAttribute, (void *, answer), (CUpointer_attribute, attribute),
        (CUdeviceptr, address))
{
    struct vp_pointer pointer = find(address, vp_attribute_escape(attribute));
    bool is_ours_alone = pointer.base && answer && attribute == CU_POINTER_ATTRIBUTE_P2P_TOKENS;
    CUresult result = is_ours_alone ? CUDA_SUCCESS : real(answer, attribute, pointer.ask);
    if (result == CUDA_SUCCESS)
        vp_pointer_amend(pointer, attribute, answer);
    return result;
}

VP_HOOK(cuPointerGetAttributes, (unsigned, count), (CUpointer_attribute *, attributes),
        (void **, answers), (CUdeviceptr, address))
{
    unsigned usable = attributes && answers ? count : 0;
    enum vp_escape escape = VP_ESCAPE_NONE;
    for (unsigned index = 0; index < usable; index++)
        escape = (enum vp_escape)vp_max(escape, vp_attribute_escape(attributes[index]));
    struct vp_pointer pointer = find(address, escape);
    CUresult result = real(count, attributes, answers, pointer.ask);
    for (unsigned index = 0; result == CUDA_SUCCESS && index < usable; index++)
        vp_pointer_amend(pointer, attributes[index], answers[index]);
    return result;
}

VP_HOOK(cuPointerSetAttribute, (const void *, value), (CUpointer_attribute, attribute),
        (CUdeviceptr, address))
{
    struct vp_pointer pointer = find(address, VP_ESCAPE_IDENTITY);
    if (pointer.base && value && attribute == CU_POINTER_ATTRIBUTE_SYNC_MEMOPS)
        return vp_pointer_sync_memops(address, *(const unsigned char *)value);
    return real(value, attribute, pointer.ask);
}

VP_HOOK(cuIpcGetMemHandle, (CUipcMemHandle *, handle), (CUdeviceptr, address))
{
    struct vp_pointer pointer = find(address, VP_ESCAPE_IDENTITY);
    if (pointer.base)
        VP_WARN_ONCE("cuIpcGetMemHandle cannot share memory from the vmm pool; this program needs "
                     "VRAMPOOL_POOL=cache");
    return real(handle, pointer.ask);
}

VP_HOOK(cuMemGetHandleForAddressRange, (void *, handle), (CUdeviceptr, address), (size_t, bytes),
        (CUmemRangeHandleType, type), (unsigned long long, flags))
{
    vp_handle_cache_share_range(address, bytes);
    CUresult result = real(handle, find(address, VP_ESCAPE_IDENTITY).ask, bytes, type, flags);
    if (result == CUDA_SUCCESS)
        vp_range_exported(address, bytes);
    return result;
}
