/* Whether a call that failed on a full card had no effect, and works once memory is free.
 *
 * A small kernel never fails so, because its code fits where the driver has room already. These
 * need hundreds of MiB for their stacks, or 64 MiB for their module's data. */
#include "gpu/probes.h"
#include "gpu/ptx.h"

static uint32_t *word;
static CUfunction function;
static CUmodule module;

static CUresult launch(void)
{
    return VP_LAUNCH(function, NULL, (uintptr_t)word, 1, MARK, 0);
}

static CUresult load_and_launch(void)
{
    CUresult result = module ? CUDA_SUCCESS : cuModuleLoadData(&module, vp_large_module_ptx);
    if (result)
        module = NULL;
    else
        result = cuModuleGetFunction(&function, module, "vp_fill");
    return result ? result : launch();
}

static void attempt(const char *when, CUresult (*call)(void))
{
    *word = 0;
    CUresult result = call(), waited = cuCtxSynchronize();
    printf("%s: %s; then a wait: %s; the kernel ran: %s\n", when, vp_result_name(result),
           vp_result_name(waited), *word == MARK ? "yes" : "no");
}

static void try_on_a_full_card(CUresult (*call)(void), size_t spare_bytes)
{
    CUdeviceptr filler;
    VP_CHECK(cuMemHostAlloc((void **)&word, sizeof *word, CU_MEMHOSTALLOC_DEVICEMAP));
    if (spare_bytes > free_memory() / 3)
        spare_bytes = free_memory() / 3 / GIB * GIB + 256 * MIB;
    /* Under the preload, the free below then leaves this in the pool, which must give it back. */
    churn(spare_bytes);
    CUdeviceptr spare = vp_alloc(spare_bytes);
    for (size_t size = 16 * GIB; size >= MIB / 4; size /= 2) {
        while (cuMemAlloc(&filler, size) == CUDA_SUCCESS)
            ;
    }
    attempt("on a full card", call);
    SHOW(cuMemFree(spare));
    attempt("after the free", call);
}

CASE(launch_that_needs_a_larger_stack)
{
    use_device(0);
    VP_CHECK(cuModuleLoadData(&module, vp_deep_stack_ptx));
    VP_CHECK(cuModuleGetFunction(&function, module, "vp_fill"));
    size_t threads = (size_t)device_attribute(CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT) *
                     (size_t)device_attribute(CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_MULTIPROCESSOR);
    try_on_a_full_card(launch, 2 * threads * VP_FRAME_BYTES);
}

/* A CUkernel, unlike a module's function, is loaded into the context by its first launch. */
CASE(launch_that_loads_its_code)
{
    CUlibrary library = NULL;
    CUkernel kernel = NULL;
    use_device(0);
    VP_CHECK(cuLibraryLoadData(&library, vp_large_module_ptx, NULL, NULL, 0, NULL, NULL, 0));
    VP_CHECK(cuLibraryGetKernel(&kernel, library, "vp_fill"));
    function = (CUfunction)kernel;
    try_on_a_full_card(launch, 224 * MIB);
}

CASE(load_of_a_module)
{
    use_device(0);
    try_on_a_full_card(load_and_launch, 224 * MIB);
}
