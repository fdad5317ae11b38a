/* Linked ahead of the simulator, this makes a driver for timing the CPU: the calls on a warm path
 * only count themselves. No work is ever queued, so it can check nothing. */
#include "sim/driver/work.h"

static _Thread_local __attribute__((tls_model("initial-exec"))) uint64_t calls;

/* The calling thread's, of the functions here. */
SIM_EXPORT uint64_t vpsim_instant_calls(void);
uint64_t vpsim_instant_calls(void)
{
    return calls;
}

/* NOLINTBEGIN(bugprone-macro-parentheses): the arguments are names and lists */
#define INSTANT(name, parameters, result)                                                          \
    SIM_EXPORT CUresult instant_##name parameters __asm__(#name);                                  \
    CUresult instant_##name parameters                                                             \
    {                                                                                              \
        calls++;                                                                                   \
        return result;                                                                             \
    }
#define DOES_NOTHING(name) INSTANT(name, (void), CUDA_SUCCESS)
/* NOLINTEND(bugprone-macro-parentheses) */

/* clang-format off */
DOES_NOTHING(cuCtxRecordEvent)
DOES_NOTHING(cuCtxSynchronize)
DOES_NOTHING(cuEventQuery)
DOES_NOTHING(cuEventRecord)
DOES_NOTHING(cuEventSynchronize)
DOES_NOTHING(cuLaunchKernel)
DOES_NOTHING(cuMemsetD8Async)
DOES_NOTHING(cuStreamSynchronize)
DOES_NOTHING(cuStreamWaitEvent)
INSTANT(cuCtxGetCurrent, (CUcontext *out), sim_cuCtxGetCurrent(out))
INSTANT(cuCtxGetDevice, (CUdevice *out), sim_current() ? sim_cuCtxGetDevice(out) : CUDA_ERROR_INVALID_CONTEXT)
INSTANT(cuEventElapsedTime, (float *ms), (*ms = 0, CUDA_SUCCESS))
INSTANT(cuStreamGetCtx, (CUstream stream, CUcontext *out), ((void)stream, sim_cuCtxGetCurrent(out)))
INSTANT(cuStreamGetId, (CUstream stream, unsigned long long *out), (*out = (uintptr_t)stream, CUDA_SUCCESS))
INSTANT(cuStreamIsCapturing, (CUstream stream, CUstreamCaptureStatus *out),
        ((void)stream, *out = CU_STREAM_CAPTURE_STATUS_NONE, CUDA_SUCCESS))
INSTANT(cuThreadExchangeStreamCaptureMode, (CUstreamCaptureMode *mode), ((void)mode, CUDA_SUCCESS))
/* clang-format on */

/* The simulator would take the block only at a synchronize of the stream, which does nothing here.
 */
SIM_EXPORT CUresult instant_free_async(CUdeviceptr address) __asm__("cuMemFreeAsync");
CUresult instant_free_async(CUdeviceptr address)
{
    sim_lock();
    CUresult result = sim_cuMemFree_v2(address);
    sim_unlock();
    return result;
}
