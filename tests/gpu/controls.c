/* Programs for the limit, and for sleep and wake. */
#include "gpu/probes.h"

#define CHUNK (64 * MIB)
#define MOST_CHUNKS 32

CASE(allocate_until_refused)
{
    CUdeviceptr blocks[MOST_CHUNKS];
    size_t count = 0, total = 0;
    use_device(0);
    VP_CHECK(cuDeviceTotalMem(&total, 0));
    figure("total_bytes", (double)total);
    nvml_figures();
    pause_at("empty");

    churn(CHUNK / 2); /* idle memory must make way */
    CUresult result = CUDA_SUCCESS;
    while (count < MOST_CHUNKS && !(result = cuMemAlloc(&blocks[count], CHUNK)))
        count++;
    figure("taken_bytes", (double)(count * CHUNK));
    figure("refused", result == CUDA_ERROR_OUT_OF_MEMORY);
    nvml_figures();
    pause_at("full");

    if (count)
        VP_CHECK(cuMemFree(blocks[0]));
    figure("served_after_a_free", cuMemAlloc(&blocks[0], CHUNK) == CUDA_SUCCESS);
}

/* gpu-check puts it to sleep at the first pause, and wakes it at the second. */
CASE(hold_data_through_a_sleep)
{
    static const size_t sizes[] = {SMALL, 3 * MIB, CHUNK, 3 * CHUNK};
    CUdeviceptr blocks[COUNT(sizes)];
    size_t bytes = 0;
    use_device(0);
    CUfunction sum = vp_kernel("vp_sum");
    CUdeviceptr result = vp_alloc(sizeof(uint64_t));
    for (size_t index = 0; index < COUNT(sizes); index++) {
        blocks[index] = vp_alloc(sizes[index]);
        VP_CHECK(cuMemsetD32(blocks[index], index + 1, sizes[index] / 4));
        bytes += sizes[index];
    }
    VP_CHECK(cuCtxSynchronize());
    figure("held_bytes", (double)bytes);
    nvml_figures();
    pause_at("awake");
    nvml_figures();
    pause_at("asleep");

    int wrong = 0;
    for (size_t index = 0; index < COUNT(sizes); index++) {
        for (size_t offset = 0; offset < sizes[index]; offset += MIB)
            wrong += vp_word_at(blocks[index] + offset) != index + 1;
        VP_CHECK(VP_LAUNCH(sum, NULL, blocks[index] + sizes[index] - SMALL, SMALL / 4, result, 0));
        wrong += vp_word_at(result) != (index + 1) * SMALL / 4;
    }
    figure("wrong", wrong);
}
