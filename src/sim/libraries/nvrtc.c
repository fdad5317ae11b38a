/* The simulated driver loads any image, and finds any name in it. */
#include "sim/libraries/library.h"

#include <string.h>

static const char image[] = "// compiled by vrampool's simulator: no code";

/* No release has this version, so a cache of kernels never takes ours for a real one. */
SIM_API(int, nvrtcVersion, int *major, int *minor)
{
    return SIM_STORE(major, SIM_CUDA_MAJOR) || SIM_STORE(minor, 99);
}

SIM_API(int, nvrtcDestroyProgram, void **program)
{
    free(program ? *program : NULL);
    return SIM_STORE(program, NULL);
}

SIM_API(int, nvrtcGetLoweredName, SIM_IGNORED(program), const char *expression SIM_UNUSED,
        const char **name)
{
    return SIM_STORE(name, "stub");
}

SIM_API(const char *, nvrtcGetErrorString, int status)
{
    return status ? "the simulated NVRTC could not do this" : "NVRTC_SUCCESS";
}

#define PRODUCT(getter, text)                                                                      \
    SIM_API(int, getter##Size, SIM_IGNORED(program), size_t *bytes)                                \
    {                                                                                              \
        return SIM_STORE(bytes, sizeof(text));                                                     \
    }                                                                                              \
    SIM_API(int, getter, SIM_IGNORED(program), char *buffer)                                       \
    {                                                                                              \
        return buffer && memcpy(buffer, text, sizeof(text)) ? 0 : SIM_FAILED;                      \
    }

/* clang-format off */
PRODUCT(nvrtcGetPTX, image)
PRODUCT(nvrtcGetCUBIN, image)
PRODUCT(nvrtcGetProgramLog, "")
/* clang-format on */
