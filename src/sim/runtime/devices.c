/* Each thread has a device, whose primary context is retained on first use. */
#include "sim/runtime/calls.h"
#include "sim/runtime/types.h"
#include "sim/settings.h"

#include <pthread.h>

static _Thread_local int chosen_device;

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static CUcontext _Atomic primaries[SIM_MOST_CARDS];
static _Atomic bool retained[SIM_MOST_CARDS];

int rt_primary_context(int device, CUcontext *out)
{
    if (device < 0 || device >= SIM_MOST_CARDS)
        return rt_note(RT_INVALID_DEVICE);
    int result = 0;
    if (!retained[device]) {
        pthread_mutex_lock(&lock);
        if (!retained[device] &&
            !(result = RT_CALL(RT_DRIVER, cuDevicePrimaryCtxRetain, , 7000, out, device))) {
            primaries[device] = *out;
            retained[device] = true;
        }
        pthread_mutex_unlock(&lock);
    }
    *out = primaries[device];
    return result;
}

SIM_API(int, cudaSetDevice, int device)
{
    CUcontext context = NULL;
    int result = rt_primary_context(device, &context);
    if (!result)
        chosen_device = device;
    return result ? result : RT_CALL(RT_DRIVER, cuCtxSetCurrent, , 4000, context);
}

/* The device whose primary this is, or -1. A primary keeps its handle through a reset. */
static int device_of_primary(CUcontext context)
{
    int device = SIM_MOST_CARDS - 1;
    while (device >= 0 && primaries[device] != context)
        device--;
    return device;
}

int rt_enter_context(void)
{
    CUcontext current = NULL;
    int result = RT_CALL(RT_DRIVER, cuCtxGetCurrent, , 4000, &current);
    if (result || !current)
        return result ? result : cudaSetDevice(chosen_device);
    int device = device_of_primary(current);
    return device < 0 || retained[device] ? 0 : cudaSetDevice(device);
}

SIM_API(int, cudaGetDevice, int *device)
{
    CUcontext current = NULL;
    int result = RT_CALL(RT_DRIVER, cuCtxGetCurrent, , 4000, &current);
    int known = current ? device_of_primary(current) : chosen_device;
    if (result || known >= 0)
        return result ? result : rt_note(SIM_STORE(device, known));
    return RT_CALL(RT_DRIVER, cuCtxGetDevice, , 2000, device);
}

SIM_API(int, cudaSetDeviceFlags, unsigned flags)
{
    int device = 0, result = cudaGetDevice(&device);
    return result ? result
                  : RT_CALL(RT_DRIVER, cuDevicePrimaryCtxSetFlags, _v2, 11000, device, flags);
}

SIM_API(int, cudaDeviceReset, void)
{
    int device = 0, result = cudaGetDevice(&device);
    if (result)
        return result;
    pthread_mutex_lock(&lock);
    if (retained[device])
        RT_CALL(RT_DRIVER, cuDevicePrimaryCtxRelease, , 7000, device);
    retained[device] = false;
    result = RT_CALL(RT_DRIVER, cuDevicePrimaryCtxReset, , 7000, device);
    pthread_mutex_unlock(&lock);
    return result;
}

SIM_API(int, cudaDeviceEnablePeerAccess, int device, unsigned flags)
{
    CUcontext peer = NULL;
    int result = rt_primary_context(device, &peer);
    return result ? result : RT_CALL(RT_CONTEXT, cuCtxEnablePeerAccess, , 4000, peer, flags);
}

SIM_API(int, cudaDeviceDisablePeerAccess, int device)
{
    CUcontext peer = NULL;
    int result = rt_primary_context(device, &peer);
    return result ? result : RT_CALL(RT_CONTEXT, cuCtxDisablePeerAccess, , 4000, peer);
}

static int attribute_of(int device, int attribute)
{
    int value = 0;
    RT_CALL(RT_DRIVER, cuDeviceGetAttribute, , 2000, &value, (CUdevice_attribute)attribute, device);
    return value;
}

SIM_API(int, cudaGetDeviceProperties, struct rt_device_properties *out, int device)
{
    if (!out)
        return rt_note(RT_INVALID_VALUE);
    *out = (struct rt_device_properties){0};
    int result = RT_CALL(RT_DRIVER, cuDeviceGetName, , 2000, out->name, sizeof out->name, device);
    if (result)
        return result;
    RT_CALL(RT_DRIVER, cuDeviceGetUuid, , 9020, (CUuuid *)out->uuid, device);
    RT_CALL(RT_DRIVER, cuDeviceTotalMem, _v2, 3020, &out->totalGlobalMem, device);

#define INT(field, attribute) out->field = attribute_of(device, CU_DEVICE_ATTRIBUTE_##attribute);
#define SIZE INT
#define TRIPLE(field, attribute)                                                                   \
    for (int axis = 0; axis < 3; axis++)                                                           \
        out->field[axis] = attribute_of(device, CU_DEVICE_ATTRIBUTE_##attribute + axis);
#if SIM_CUDA_MAJOR == 12
#define OLD INT
#else
#define OLD(field, attribute)
#endif
#define TEXTURE_LIMITS
#include "sim/runtime/properties.def"
    return 0;
}

SIM_API(int, cudaGetDeviceProperties_v2, struct rt_device_properties *out, int device)
{
    return cudaGetDeviceProperties(out, device);
}
