/* The calls on memory whose arguments are not just the driver's. */
#include "sim/runtime/calls.h"
#include "sim/runtime/types.h"

enum direction {
    HOST_TO_HOST,
    HOST_TO_DEVICE,
    DEVICE_TO_HOST,
    DEVICE_TO_DEVICE,
    BY_ADDRESS
};

static int nothing_to_do(void)
{
    return rt_note(rt_prepare(RT_CONTEXT));
}

SIM_API(int, cudaMalloc, CUdeviceptr *block, size_t bytes)
{
    if (block && !bytes) {
        *block = 0;
        return nothing_to_do();
    }
    return RT_CALL(RT_CONTEXT, cuMemAlloc, _v2, 3020, block, bytes);
}

SIM_API(int, cudaMallocPitch, CUdeviceptr *block, size_t *pitch, size_t width, size_t height)
{
    return RT_CALL(RT_CONTEXT, cuMemAllocPitch, _v2, 3020, block, pitch, width, height, 4);
}

SIM_API(int, cudaMallocHost, void **memory, size_t bytes)
{
    return RT_CALL(RT_CONTEXT, cuMemHostAlloc, , 2020, memory, bytes, 0);
}

SIM_API(int, cudaFreeHost, void *memory)
{
    return memory ? RT_CALL(RT_CONTEXT, cuMemFreeHost, , 2000, memory) : nothing_to_do();
}

SIM_API(int, cudaIpcOpenMemHandle, CUdeviceptr *block, CUipcMemHandle handle, unsigned flags)
{
    return RT_CALL(RT_CONTEXT, cuIpcOpenMemHandle, _v2, 11000, block, handle, flags);
}

SIM_API(int, cudaPointerGetAttributes, struct rt_pointer_attributes *out, CUdeviceptr address)
{
    static CUpointer_attribute questions[] = {
        CU_POINTER_ATTRIBUTE_MEMORY_TYPE, CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL,
        CU_POINTER_ATTRIBUTE_DEVICE_POINTER, CU_POINTER_ATTRIBUTE_HOST_POINTER,
        CU_POINTER_ATTRIBUTE_IS_MANAGED};
    if (!out)
        return rt_note(RT_INVALID_VALUE);
    *out = (struct rt_pointer_attributes){0};
    unsigned is_managed = 0;
    void *answers[] = {&out->type, &out->device, &out->devicePointer, &out->hostPointer,
                       &is_managed};
    int result = RT_CALL(RT_DRIVER, cuPointerGetAttributes, , 7000, 5, questions, answers, address);
    if (is_managed)
        out->type = 3;
    else if (!out->type)
        *out = (struct rt_pointer_attributes){.device = -2, .hostPointer = (void *)address};
    return result;
}

/* The blocking calls and those in a stream differ only in their names and a last argument. */
#define COPY(kind, ...)                                                                            \
    if (direction > BY_ADDRESS)                                                                    \
        return rt_note(RT_INVALID_DIRECTION);                                                      \
    if (!bytes)                                                                                    \
        return nothing_to_do();                                                                    \
    if (direction == HOST_TO_DEVICE)                                                               \
        return RT_CALL(RT_CONTEXT, cuMemcpyHtoD##kind, _v2, 3020, to, (void *)from, __VA_ARGS__);  \
    if (direction == DEVICE_TO_HOST)                                                               \
        return RT_CALL(RT_CONTEXT, cuMemcpyDtoH##kind, _v2, 3020, (void *)to, from, __VA_ARGS__);  \
    if (direction == DEVICE_TO_DEVICE)                                                             \
        return RT_CALL(RT_CONTEXT, cuMemcpyDtoD##kind, _v2, 3020, to, from, __VA_ARGS__);          \
    return RT_CALL(RT_CONTEXT, cuMemcpy##kind, , 4000, to, from, __VA_ARGS__)

SIM_API(int, cudaMemcpy, CUdeviceptr to, CUdeviceptr from, size_t bytes, enum direction direction)
{
    COPY(, bytes);
}

SIM_API(int, cudaMemcpyAsync, CUdeviceptr to, CUdeviceptr from, size_t bytes,
        enum direction direction, CUstream stream)
{
    COPY(Async, bytes, stream);
}

#define PLANES                                                                                     \
    CUdeviceptr to, size_t to_pitch, CUdeviceptr from, size_t from_pitch, size_t width,            \
        size_t height

/* Addresses are unified, so they tell the direction. */
static CUDA_MEMCPY2D planes(PLANES)
{
    return (CUDA_MEMCPY2D){.srcMemoryType = CU_MEMORYTYPE_UNIFIED,
                           .srcDevice = from,
                           .srcPitch = from_pitch,
                           .dstMemoryType = CU_MEMORYTYPE_UNIFIED,
                           .dstDevice = to,
                           .dstPitch = to_pitch,
                           .WidthInBytes = width,
                           .Height = height};
}

SIM_API(int, cudaMemcpy2D, PLANES)
{
    CUDA_MEMCPY2D copy = planes(to, to_pitch, from, from_pitch, width, height);
    return RT_CALL(RT_CONTEXT, cuMemcpy2DUnaligned, _v2, 3020, &copy);
}

SIM_API(int, cudaMemcpy2DAsync, PLANES, enum direction direction SIM_UNUSED, CUstream stream)
{
    CUDA_MEMCPY2D copy = planes(to, to_pitch, from, from_pitch, width, height);
    return RT_CALL(RT_CONTEXT, cuMemcpy2DAsync, _v2, 3020, &copy, stream);
}

#define PEER_COPY(kind, ...)                                                                       \
    CUcontext target = NULL, source = NULL;                                                        \
    int result = rt_primary_context(to_device, &target);                                           \
    result = result ? result : rt_primary_context(from_device, &source);                           \
    return result ? result                                                                         \
                  : RT_CALL(RT_CONTEXT, cuMemcpyPeer##kind, , 4000, to, target, from, source,      \
                            __VA_ARGS__)

SIM_API(int, cudaMemcpyPeer, CUdeviceptr to, int to_device, CUdeviceptr from, int from_device,
        size_t bytes)
{
    PEER_COPY(, bytes);
}

SIM_API(int, cudaMemcpyPeerAsync, CUdeviceptr to, int to_device, CUdeviceptr from, int from_device,
        size_t bytes, CUstream stream)
{
    PEER_COPY(Async, bytes, stream);
}

SIM_API(int, cudaMemset, CUdeviceptr to, int value, size_t bytes)
{
    return bytes ? RT_CALL(RT_CONTEXT, cuMemsetD8, _v2, 3020, to, value, bytes) : nothing_to_do();
}

SIM_API(int, cudaMemsetAsync, CUdeviceptr to, int value, size_t bytes, CUstream stream)
{
    return bytes ? RT_CALL(RT_CONTEXT, cuMemsetD8Async, , 3020, to, value, bytes, stream)
                 : nothing_to_do();
}

SIM_API(int, cudaMemset2D, CUdeviceptr to, size_t pitch, int value, size_t width, size_t height)
{
    return RT_CALL(RT_CONTEXT, cuMemsetD2D8, _v2, 3020, to, pitch, value, width, height);
}

SIM_API(int, cudaMemset2DAsync, CUdeviceptr to, size_t pitch, int value, size_t width,
        size_t height, CUstream stream)
{
    return RT_CALL(RT_CONTEXT, cuMemsetD2D8Async, , 3020, to, pitch, value, width, height, stream);
}
