#include "sim/runtime/calls.h"

#include "sim/settings.h"

#include <dlfcn.h>
#include <pthread.h>

#define FIRST_PER_THREAD_VERSION 7000

_Thread_local bool rt_per_thread;
static _Thread_local int last_error;

static __typeof__(&cuGetProcAddress_v2) look_up;
static int start_result;

static void connect_to_driver(void)
{
    void *driver = sim_library_driver();
    __typeof__(look_up) first = driver ? dlsym(driver, "cuGetProcAddress_v2") : NULL;
    if (first)
        first("cuGetProcAddress", (void **)&look_up, 12000, 0, NULL);
}

static void start_driver(void)
{
    int version = 0;
    start_result = RT_CALL(RT_NOTHING, cuDriverGetVersion, , 2020, &version);
    if (!start_result)
        start_result = version < SIM_CUDA_MAJOR * 1000 ? RT_INSUFFICIENT_DRIVER
                                                       : RT_CALL(RT_NOTHING, cuInit, , 2000, 0);
}

int rt_prepare(enum rt_needs needs)
{
    static pthread_once_t connected = PTHREAD_ONCE_INIT, started = PTHREAD_ONCE_INIT;
    pthread_once(&connected, connect_to_driver);
    if (!look_up || needs == RT_NOTHING)
        return look_up ? 0 : RT_INSUFFICIENT_DRIVER;
    pthread_once(&started, start_driver);
    return start_result || needs == RT_DRIVER ? start_result : rt_enter_context();
}

int rt_find(void *_Atomic *cache, const char *name, int version, void **out)
{
    cuuint64_t flags = rt_per_thread ? CU_GET_PROC_ADDRESS_PER_THREAD_DEFAULT_STREAM : 0;
    if (rt_per_thread && version < FIRST_PER_THREAD_VERSION)
        version = FIRST_PER_THREAD_VERSION;
    *out = cache[rt_per_thread];
    if (!*out && look_up(name, out, version, flags, NULL) == CUDA_SUCCESS)
        cache[rt_per_thread] = *out;
    return *out ? 0 : RT_NEWER_DRIVER;
}

int rt_note(int result)
{
    if (result && result != CUDA_ERROR_NOT_READY)
        last_error = result;
    return result;
}

int sim_library_refuse(const char *function, int status)
{
    sim_say("%s is not simulated", function);
    return rt_note(status);
}

SIM_API(int, cudaPeekAtLastError, void)
{
    return last_error;
}

SIM_API(int, cudaGetLastError, void)
{
    int error = last_error;
    last_error = 0;
    return error;
}

SIM_API(const char *, cudaGetErrorName, int code)
{
    const struct rt_error_name *entry = rt_error_names;
    while (entry->name && entry->code != code)
        entry++;
    return entry->name ? entry->name : "unrecognized error code";
}

SIM_API(const char *, cudaGetErrorString, int code)
{
    const char *words = NULL;
    int earlier = last_error;
    RT_CALL(RT_NOTHING, cuGetErrorString, , 6000, (CUresult)code, &words);
    last_error = earlier;
    return words ? words : cudaGetErrorName(code);
}

SIM_API(int, cudaRuntimeGetVersion, int *version)
{
    return rt_note(SIM_STORE(version, SIM_CUDA_MAJOR == 12 ? 12090 : 13000));
}

SIM_API(int, cudaDriverGetVersion, int *version)
{
    return RT_CALL(RT_NOTHING, cuDriverGetVersion, , 2020, version);
}

SIM_API(int, cudaGetDriverEntryPointByVersion, const char *name, void **function, unsigned version,
        unsigned long long flags, CUdriverProcAddressQueryResult *status)
{
    int failure = rt_prepare(RT_DRIVER);
    if (!flags && rt_per_thread)
        flags = CU_GET_PROC_ADDRESS_PER_THREAD_DEFAULT_STREAM;
    return rt_note(failure ? failure : (int)look_up(name, function, (int)version, flags, status));
}

SIM_API(int, cudaGetDriverEntryPoint, const char *name, void **function, unsigned long long flags,
        CUdriverProcAddressQueryResult *status)
{
    int runtime = 0, driver = 0;
    cudaRuntimeGetVersion(&runtime);
    cudaDriverGetVersion(&driver);
    return cudaGetDriverEntryPointByVersion(
        name, function, (unsigned)(runtime < driver ? runtime : driver), flags, status);
}
