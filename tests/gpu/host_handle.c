/* Whether kernels, atomics and cuBLAS work on a handle in the host's memory, and how fast. */
#include "gpu/probes.h"
#include "gpu/ptx.h"

#include <dlfcn.h>
#include <string.h>

#define BYTES (64 * MIB)
#define BLOCKS 1024
#define THREADS 256
#define SIDE 2048 /* three matrices of floats fit in BYTES */

/* The second of two runs, so that nothing is still being loaded. */
#define TIME(seconds, call)                                                                        \
    for (int run = 0; run < 2; run++) {                                                            \
        CUevent start = record_event(NULL);                                                        \
        call;                                                                                      \
        (seconds) = seconds_between(start, record_event(NULL));                                    \
    }

static void launch_grid(const char *name, uint64_t first, uint64_t second, uint64_t third)
{
    static CUmodule module;
    CUfunction kernel = NULL;
    if (!module)
        VP_CHECK(cuModuleLoadData(&module, vp_grid_ptx));
    VP_CHECK(cuModuleGetFunction(&kernel, module, name));
    VP_CHECK(cuLaunchKernel(kernel, BLOCKS, 1, 1, THREADS, 1, 1, 0, NULL,
                            (void *[]){&first, &second, &third}, NULL));
}

static void try_copy(const char *what, CUdeviceptr to, CUdeviceptr from)
{
    double seconds = 0;
    VP_CHECK(cuMemsetD32(from, MARK, BYTES / 4));
    VP_CHECK(cuMemsetD32(to, 0, BYTES / 4));
    TIME(seconds, launch_grid("vp_grid_copy", to, from, BYTES / 16))
    printf("a kernel %s it rightly: %s\n", what,
           vp_word_at(to) == MARK && vp_word_at(to + BYTES - 4) == MARK ? "yes" : "no");
    printf("# %s_gb_s %.1f\n", what, BYTES / seconds / 1e9);
}

static void try_atomics(CUdeviceptr memory)
{
    double seconds = 0;
    VP_CHECK(cuMemsetD32(memory, 0, 1));
    TIME(seconds, launch_grid("vp_grid_count", memory, 0, 0))
    say_whether("atomics add up", vp_word_at(memory) == 2 * BLOCKS * THREADS);
    printf("# atomics_per_us %.1f\n", BLOCKS * THREADS / seconds / 1e6);
}

/* The system's own may be too new for the driver, so gpu-check also names one of Python's. */
static void *start_cublas(void **handle)
{
    const char *names[] = {"libcublas.so.13", "libcublas.so.12", getenv("PROBES_CUBLAS")};
    for (size_t index = 0; index < COUNT(names); index++) {
        void *library = names[index] && *names[index] ? dlopen(names[index], RTLD_LAZY) : NULL;
        int (*create)(void **) = library ? dlsym(library, "cublasCreate_v2") : NULL;
        if (create && create(handle) == 0)
            return library;
    }
    return NULL;
}

static void try_cublas(CUdeviceptr memory)
{
    void *handle = NULL, *library = start_cublas(&handle);
    int (*multiply)(void *, int, int, int, int, int, const float *, CUdeviceptr, int, CUdeviceptr,
                    int, const float *, CUdeviceptr, int) =
        library ? dlsym(library, "cublasSgemm_v2") : NULL;
    if (!multiply) {
        puts("cuBLAS multiplies rightly: unknown, since it is missing or does not start");
        return;
    }
    const float one = 1, zero = 0;
    const size_t elements = (size_t)SIDE * SIDE;
    CUdeviceptr second = memory + 4 * elements, product = second + 4 * elements;
    uint32_t bits;
    memcpy(&bits, &one, sizeof bits);
    VP_CHECK(cuMemsetD32(memory, bits, 3 * elements));

    int status = 0;
    double seconds = 0;
    float corner = 0;
    TIME(seconds, status |= multiply(handle, 0, 0, SIDE, SIDE, SIDE, &one, memory, SIDE, second,
                                     SIDE, &zero, product, SIDE))
    VP_CHECK(cuMemcpyDtoH(&corner, product + 4 * (elements - 1), sizeof corner));
    say_whether("cuBLAS multiplies rightly", !status && corner == SIDE);
    printf("# cublas_tflop_s %.2f\n", 2.0 * SIDE * SIDE * SIDE / seconds / 1e12);
}

static void work_on(CUmemLocationType place)
{
    struct mapping mapping;
    use_device(0);
    if (show("making and mapping it", map_new(place, BYTES, &mapping)))
        return;
    CUdeviceptr plain = vp_alloc(BYTES);
    try_copy("reads", plain, mapping.address);
    try_copy("writes", mapping.address, plain);
    try_atomics(mapping.address);
    try_cublas(mapping.address);
}

CASE(handle_on_the_device)
{
    work_on(CU_MEM_LOCATION_TYPE_DEVICE);
}

CASE(handle_on_a_numa_node)
{
    work_on(CU_MEM_LOCATION_TYPE_HOST_NUMA);
}

CASE(handle_on_the_host)
{
    work_on(CU_MEM_LOCATION_TYPE_HOST);
}
