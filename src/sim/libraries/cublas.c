#include "sim/libraries/library.h"

#define SETTING(getter, setter, type, field)                                                       \
    SIM_API(int, getter, const struct sim_handle *handle, __typeof__(type) *out)                   \
    {                                                                                              \
        return handle ? SIM_STORE(out, handle->field) : SIM_FAILED;                                \
    }                                                                                              \
    SIM_API(int, setter, struct sim_handle *handle, type value)                                    \
    {                                                                                              \
        return handle ? (handle->field = value, 0) : SIM_FAILED;                                   \
    }

/* clang-format off */
SETTING(cublasGetStream_v2, cublasSetStream_v2, void *, stream)
SETTING(cublasGetPointerMode_v2, cublasSetPointerMode_v2, int, pointer_mode)
SETTING(cublasGetMathMode, cublasSetMathMode, int, math_mode)
/* clang-format on */

SIM_API(int, cublasGetVersion_v2, void *handle SIM_UNUSED, int *version)
{
    return SIM_STORE(version, SIM_CUDA_MAJOR * 10000 + 900);
}

SIM_API(int, cublasGetProperty, int part, int *value)
{
    return SIM_STORE(value, part == 0 ? SIM_CUDA_MAJOR : part == 1 ? 9 : 0);
}

SIM_API(const char *, cublasGetStatusName, int status)
{
    return status ? "CUBLAS_STATUS_NOT_SUPPORTED" : "CUBLAS_STATUS_SUCCESS";
}

SIM_API(const char *, cublasGetStatusString, int status)
{
    return status ? "the simulated cuBLAS could not do this" : "success";
}
