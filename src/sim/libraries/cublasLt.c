#include "sim/libraries/library.h"

/* cublasLtMatmulHeuristicResult_t */
struct heuristic {
    uint64_t algorithm[8];
    size_t workspace_bytes;
    int status;
    float waves;
    int reserved[4];
};

SIM_API(int, cublasLtMatmulAlgoGetHeuristic, SIM_IGNORED(handle), SIM_IGNORED(operation),
        SIM_IGNORED(a), SIM_IGNORED(b), SIM_IGNORED(c), SIM_IGNORED(d), SIM_IGNORED(preference),
        int room, struct heuristic *found, int *count)
{
    return room < 1 || SIM_STORE(found, (struct heuristic){.waves = 1}) || SIM_STORE(count, 1);
}

SIM_API(int, cublasLtMatmul, SIM_IGNORED(handle), SIM_IGNORED(operation), SIM_IGNORED(alpha),
        SIM_IGNORED(a), SIM_IGNORED(a_layout), SIM_IGNORED(b), SIM_IGNORED(b_layout),
        SIM_IGNORED(beta), SIM_IGNORED(c), SIM_IGNORED(c_layout), SIM_IGNORED(d),
        SIM_IGNORED(d_layout), SIM_IGNORED(algorithm), SIM_IGNORED(workspace),
        SIM_IGNORED(workspace_bytes), void *stream)
{
    return sim_stream_work(stream);
}

SIM_API(size_t, cublasLtGetVersion, void)
{
    return SIM_CUDA_MAJOR * 10000 + 900;
}

SIM_API(const char *, cublasLtGetStatusName, int status)
{
    return status ? "CUBLAS_STATUS_NOT_SUPPORTED" : "CUBLAS_STATUS_SUCCESS";
}

SIM_API(const char *, cublasLtGetStatusString, int status)
{
    return status ? "the simulated cuBLASLt could not do this" : "success";
}
