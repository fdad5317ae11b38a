/* Preloaded after the library, it prints the name and version of each lookup. */
#include "preload/loader.h"

#include <cuda.h>

CUresult cuGetProcAddress(const char *name, void **function, int version, cuuint64_t flags,
                          CUdriverProcAddressQueryResult *status)
{
    printf("%s %d\n", name, version);
    __typeof__(&cuGetProcAddress) driver =
        dlsym(open_library("libcuda.so.1", RTLD_LOCAL), EXPORTED_NAME(cuGetProcAddress));
    return driver(name, function, version, flags, status);
}
