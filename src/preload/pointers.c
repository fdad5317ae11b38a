/* Hooks for calls that ask about a block, or share it. */
#include "runtime/pointers.h"

#include "preload/hook.h"
#include "runtime/retained.h"

static struct vp_pointer look(CUdeviceptr address, enum vp_tie tie)
{
    if (tie != VP_TIE_NONE)
        vp_retained_share_range(address, 1);
    return vp_pointer_look(address, tie);
}

VP_HOOK(cuMemGetAddressRange_v2, (CUdeviceptr *, base), (size_t *, size), (CUdeviceptr, address))
{
    struct vp_pointer pointer = look(address, VP_TIE_NONE);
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
    struct vp_pointer pointer = look(address, vp_attribute_tie(attribute));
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
    enum vp_tie tie = VP_TIE_NONE;
    for (unsigned index = 0; index < usable; index++)
        tie = (enum vp_tie)vp_max(tie, vp_attribute_tie(attributes[index]));
    struct vp_pointer pointer = look(address, tie);
    CUresult result = real(count, attributes, answers, pointer.ask);
    for (unsigned index = 0; result == CUDA_SUCCESS && index < usable; index++)
        vp_pointer_amend(pointer, attributes[index], answers[index]);
    return result;
}

VP_HOOK(cuPointerSetAttribute, (const void *, value), (CUpointer_attribute, attribute),
        (CUdeviceptr, address))
{
    struct vp_pointer pointer = look(address, VP_TIE_IDENTITY);
    if (pointer.base && value && attribute == CU_POINTER_ATTRIBUTE_SYNC_MEMOPS)
        return vp_pointer_sync_memops(address, *(const unsigned char *)value);
    return real(value, attribute, pointer.ask);
}

VP_HOOK(cuIpcGetMemHandle, (CUipcMemHandle *, handle), (CUdeviceptr, address))
{
    struct vp_pointer pointer = look(address, VP_TIE_IDENTITY);
    if (pointer.base)
        VP_WARN_ONCE("cuIpcGetMemHandle cannot share memory from the vmm pool; this program needs "
                     "VRAMPOOL_POOL=cache");
    return real(handle, pointer.ask);
}

VP_HOOK(cuMemGetHandleForAddressRange, (void *, handle), (CUdeviceptr, address), (size_t, bytes),
        (CUmemRangeHandleType, type), (unsigned long long, flags))
{
    vp_retained_share_range(address, bytes);
    CUresult result = real(handle, look(address, VP_TIE_IDENTITY).ask, bytes, type, flags);
    if (result == CUDA_SUCCESS)
        vp_range_exported(address, bytes);
    return result;
}
