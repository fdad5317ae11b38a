/* Hooks for calls that ask about a block, or share it. */
#include "runtime/pointers.h"

#include "preload/hook.h"
#include "runtime/retained.h"

static struct vp_pointer look(CUdeviceptr address, bool escapes)
{
    if (escapes)
        vp_retained_share_range(address, 1);
    return vp_pointer_look(address, escapes);
}

VP_HOOK(cuMemGetAddressRange_v2, (CUdeviceptr *, base), (size_t *, size), (CUdeviceptr, address))
{
    struct vp_pointer pointer = look(address, false);
    CUresult result = real(base, size, pointer.ask);
    if (result == CUDA_SUCCESS)
        vp_pointer_amend(pointer, CU_POINTER_ATTRIBUTE_RANGE_SIZE, size);
    return result;
}

VP_HOOK(cuPointerGetAttribute, (void *, answer), (CUpointer_attribute, attribute),
        (CUdeviceptr, address))
{
    struct vp_pointer pointer = look(address, vp_attribute_escapes(attribute));
    CUresult result = real(answer, attribute, pointer.ask);
    if (result == CUDA_SUCCESS)
        vp_pointer_amend(pointer, attribute, answer);
    return result;
}

VP_HOOK(cuPointerGetAttributes, (unsigned, count), (CUpointer_attribute *, attributes),
        (void **, answers), (CUdeviceptr, address))
{
    unsigned usable = attributes && answers ? count : 0;
    bool escapes = false;
    for (unsigned index = 0; index < usable; index++)
        escapes |= vp_attribute_escapes(attributes[index]);
    struct vp_pointer pointer = look(address, escapes);
    CUresult result = real(count, attributes, answers, pointer.ask);
    for (unsigned index = 0; result == CUDA_SUCCESS && index < usable; index++)
        vp_pointer_amend(pointer, attributes[index], answers[index]);
    return result;
}

VP_HOOK(cuPointerSetAttribute, (const void *, value), (CUpointer_attribute, attribute),
        (CUdeviceptr, address))
{
    return real(value, attribute, look(address, true).ask);
}

VP_HOOK(cuIpcGetMemHandle, (CUipcMemHandle *, handle), (CUdeviceptr, address))
{
    return real(handle, look(address, true).ask);
}

VP_HOOK(cuMemGetHandleForAddressRange, (void *, handle), (CUdeviceptr, address), (size_t, bytes),
        (CUmemRangeHandleType, type), (unsigned long long, flags))
{
    vp_retained_share_range(address, bytes);
    return real(handle, look(address, true).ask, bytes, type, flags);
}
