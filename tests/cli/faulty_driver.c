/* A driver whose cuInit goes wrong in the way that FAULT names. */
#include <cuda.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

CUresult cuDriverGetVersion(int *driverVersion)
{
    *driverVersion = CUDA_VERSION;
    return CUDA_SUCCESS;
}

CUresult cuInit(unsigned Flags)
{
    (void)Flags;
    const char *fault = getenv("FAULT");
    if (!fault)
        return CUDA_SUCCESS;
    puts("noise from the driver");
    if (strcmp(fault, "crash") == 0) {
        signal(SIGSEGV, SIG_DFL);
        raise(SIGSEGV);
    }
    if (strcmp(fault, "exit") == 0)
        exit(0);
    while (strcmp(fault, "hang") == 0)
        pause();
    return (CUresult)strtol(fault, NULL, 10);
}
