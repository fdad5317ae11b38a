/* Preloaded ahead of the stub runtime, whose checks would be charged to a peer: each call on a
 * peer's warm path is one jump to the instant driver. The thread must have a context. */
#include "sim/libraries/library.h"

#include <cuda.h>

SIM_API(CUresult, cudaGetDevice, int *device)
{
    return cuCtxGetDevice(device);
}

SIM_API(CUresult, cudaEventQuery, CUevent event)
{
    return cuEventQuery(event);
}

SIM_API(CUresult, cudaEventRecord, CUevent event, CUstream stream)
{
    return cuEventRecord(event, stream);
}

SIM_API(CUresult, cudaStreamGetId, CUstream stream, unsigned long long *id)
{
    return cuStreamGetId(stream, id);
}
