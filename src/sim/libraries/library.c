#include "sim/libraries/library.h"

#include "sim/settings.h"

#include <cuda.h>
#include <dlfcn.h>
#include <pthread.h>

static void *driver;
static CUkernel empty_kernel;
static __typeof__(&cuLaunchKernel) launch;

static void open_driver(void)
{
    void *found = dlopen("libcuda.so.1", RTLD_NOW);
    if (found && dlsym(found, "vpsim_version"))
        driver = found;
    else
        sim_say("libcuda.so.1 is not the simulated one; has LD_LIBRARY_PATH been overwritten?");
}

void *sim_library_driver(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, open_driver);
    return driver;
}

/* The runtime has its own, which also sets the last error. */
__attribute__((weak)) int sim_library_refuse(const char *function, int status)
{
    sim_say("%s is not simulated", function);
    return status;
}

int sim_descriptor_create(void **out)
{
    return out && (*out = calloc(1, SIM_DESCRIPTOR_BYTES)) ? 0 : SIM_FAILED;
}

/* As NVIDIA's libraries do, by dlsym on the driver's handle. */
static void load_kernel(void)
{
    if (!sim_library_driver())
        return;
    __typeof__(&cuLibraryLoadData) load = dlsym(driver, "cuLibraryLoadData");
    __typeof__(&cuLibraryGetKernel) find = dlsym(driver, "cuLibraryGetKernel");
    CUlibrary library;
    if (load(&library, "", NULL, NULL, 0, NULL, NULL, 0) == CUDA_SUCCESS &&
        find(&empty_kernel, library, "stub") == CUDA_SUCCESS)
        launch = dlsym(driver, "cuLaunchKernel");
}

int sim_stream_work(void *stream)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, load_kernel);
    return launch && !launch((CUfunction)empty_kernel, 1, 1, 1, 1, 1, 1, 0, stream, NULL, NULL)
               ? 0
               : SIM_FAILED;
}

int sim_handle_work(const struct sim_handle *handle)
{
    return handle ? sim_stream_work(handle->stream) : SIM_FAILED;
}
