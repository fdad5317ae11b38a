/* The calls that nvcc writes into a program to register its kernels, and launches of those. */
#include "sim/runtime/calls.h"
#include "sim/runtime/types.h"
#include "sim/settings.h"

#include <dlfcn.h>
#include <pthread.h>
#include <stdatomic.h>
#include <string.h>
#include <uthash.h>
#include <utlist.h>

#define MOST_NESTED_LAUNCHES 16

struct kernel {
    const void *host_function;
    const char *name;
    struct binary *binary;
    CUkernel loaded;
    struct kernel *next;
    UT_hash_handle hh;
};

struct binary {
    const void *image;
    CUlibrary loaded;
    struct kernel *kernels;
    _Atomic enum {
        MAKER_UNKNOWN,
        MAKER_PYTORCH,
        MAKER_OTHER
    } maker;
};

/* Grows at each launch or lookup of a kernel that is not PyTorch's own. The Python shim reads it,
 * since it cannot see what such a kernel writes. */
SIM_EXPORT _Atomic uint64_t vpsim_extension_launches;

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct kernel *by_host_function;

static void *allocate(size_t bytes)
{
    void *memory = calloc(1, bytes);
    if (!memory) {
        sim_say("the host has no memory to register a kernel");
        abort();
    }
    return memory;
}

SIM_API(struct binary *, __cudaRegisterFatBinary, const void *image)
{
    struct binary *binary = allocate(sizeof *binary);
    binary->image = image;
    return binary;
}

SIM_API(void, __cudaRegisterFunction, struct binary *binary, const void *host_function,
        SIM_IGNORED(device_function), const char *name)
{
    struct kernel *kernel = allocate(sizeof *kernel);
    *kernel = (struct kernel){.host_function = host_function, .name = name, .binary = binary};
    pthread_mutex_lock(&lock);
    LL_PREPEND(binary->kernels, kernel);
    HASH_ADD_PTR(by_host_function, host_function, kernel);
    pthread_mutex_unlock(&lock);
}

SIM_API(void, __cudaUnregisterFatBinary, struct binary *binary)
{
    struct kernel *kernel, *next;
    pthread_mutex_lock(&lock);
    LL_FOREACH_SAFE (binary->kernels, kernel, next) {
        if (by_host_function)
            HASH_DEL(by_host_function, kernel);
        free(kernel);
    }
    pthread_mutex_unlock(&lock);
    free(binary);
}

SIM_API(char, __cudaInitModule, SIM_IGNORED(binary))
{
    return 1;
}

static int load(struct kernel *kernel)
{
    struct binary *binary = kernel->binary;
    int result = binary->loaded ? 0
                                : RT_CALL(RT_DRIVER, cuLibraryLoadData, , 12000, &binary->loaded,
                                          binary->image, NULL, NULL, 0, NULL, NULL, 0);
    return result ? result
                  : RT_CALL(RT_DRIVER, cuLibraryGetKernel, , 12000, &kernel->loaded, binary->loaded,
                            kernel->name);
}

/* Without the lock, which the loader takes under its own when it registers a library's kernels. */
static bool is_extension(struct binary *binary)
{
    if (binary->maker == MAKER_UNKNOWN) {
        Dl_info library;
        bool is_pytorchs = dladdr(binary->image, &library) &&
                           strncmp(basename(library.dli_fname), "libtorch_", 9) == 0;
        binary->maker = is_pytorchs ? MAKER_PYTORCH : MAKER_OTHER;
    }
    return binary->maker == MAKER_OTHER;
}

/* Takes a registered host function, or a kernel's handle. */
SIM_API(int, cudaGetKernel, CUkernel *out, const void *function)
{
    struct kernel *kernel;
    pthread_mutex_lock(&lock);
    HASH_FIND_PTR(by_host_function, &function, kernel);
    int result = kernel && !kernel->loaded ? load(kernel) : 0;
    CUkernel found = kernel ? kernel->loaded : (CUkernel)function;
    pthread_mutex_unlock(&lock);
    if (kernel && is_extension(kernel->binary))
        vpsim_extension_launches++;
    return result ? result : rt_note(SIM_STORE(out, found));
}

/* Called once for each kernel, with no way to report a failure; the launch then loads it. */
SIM_API(int, __cudaGetKernel, const void **out, const void *function)
{
    return SIM_STORE(out, function);
}

SIM_API(int, cudaGetFuncBySymbol, CUfunction *out, const void *symbol)
{
    CUkernel kernel = NULL;
    int result = cudaGetKernel(&kernel, symbol);
    return result ? result : RT_CALL(RT_CONTEXT, cuKernelGetFunction, , 12000, out, kernel);
}

SIM_API(int, cudaLaunchKernelExC, const struct rt_launch_config *config, const void *symbol,
        void **arguments)
{
    CUfunction function = NULL;
    int result = config ? cudaGetFuncBySymbol(&function, symbol) : rt_note(RT_INVALID_VALUE);
    if (result)
        return result;
    struct rt_dim3 grid = config->gridDim, block = config->blockDim;
    unsigned shared = (unsigned)config->dynamicSmemBytes;
    CUlaunchConfig shape = {grid.x,  grid.y, grid.z,         block.x,       block.y,
                            block.z, shared, config->stream, config->attrs, config->numAttrs};
    if (config->numAttrs)
        result = RT_CALL(RT_CONTEXT, cuLaunchKernelEx, , 11060, &shape, function, arguments, NULL);
    else
        result = RT_CALL(RT_CONTEXT, cuLaunchKernel, , 4000, function, grid.x, grid.y, grid.z,
                         block.x, block.y, block.z, shared, config->stream, arguments, NULL);
    return result == RT_INVALID_VALUE ? rt_note(RT_INVALID_CONFIGURATION) : result;
}

#define LAUNCH(name)                                                                               \
    SIM_API(int, name, const void *symbol, struct rt_dim3 grid, struct rt_dim3 block,              \
            void **arguments, size_t shared_bytes, CUstream stream)                                \
    {                                                                                              \
        struct rt_launch_config config = {grid, block, shared_bytes, stream, NULL, 0};             \
        return cudaLaunchKernelExC(&config, symbol, arguments);                                    \
    }

/* clang-format off */
LAUNCH(cudaLaunchKernel)
LAUNCH(cudaLaunchCooperativeKernel)
LAUNCH(__cudaLaunchKernel)
/* clang-format on */

/* <<<...>>> pushes its shape, and the kernel's stub pops it. An argument may itself launch. */
static _Thread_local struct rt_launch_config pushed[MOST_NESTED_LAUNCHES];
static _Thread_local int pushed_count;

SIM_API(unsigned, __cudaPushCallConfiguration, struct rt_dim3 grid, struct rt_dim3 block,
        size_t shared_bytes, CUstream stream)
{
    if (pushed_count == MOST_NESTED_LAUNCHES)
        return (unsigned)sim_library_refuse("so deep a nesting of launches", RT_INVALID_VALUE);
    pushed[pushed_count++] = (struct rt_launch_config){grid, block, shared_bytes, stream, NULL, 0};
    return 0;
}

SIM_API(int, __cudaPopCallConfiguration, struct rt_dim3 *grid, struct rt_dim3 *block,
        size_t *shared_bytes, CUstream *stream)
{
    if (!pushed_count)
        return rt_note(RT_MISSING_CONFIGURATION);
    const struct rt_launch_config *config = &pushed[--pushed_count];
    *grid = config->gridDim;
    *block = config->blockDim;
    *shared_bytes = config->dynamicSmemBytes;
    *stream = config->stream;
    return 0;
}

static int attribute_of(CUfunction function, CUfunction_attribute attribute)
{
    int value = 0;
    RT_CALL(RT_CONTEXT, cuFuncGetAttribute, , 2020, &value, attribute, function);
    return value;
}

/* PyTorch has no code for Ada, which runs Ampere's. CUB refuses a version that it was not built
 * for. */
static int built_for(int capability)
{
    return capability == 89 ? 86 : capability;
}

SIM_API(int, cudaFuncGetAttributes, struct rt_function_attributes *out, const void *symbol)
{
    CUfunction function = NULL;
    int result = out ? cudaGetFuncBySymbol(&function, symbol) : rt_note(RT_INVALID_VALUE);
    if (result || !out)
        return result;
#define OF(name) attribute_of(function, CU_FUNC_ATTRIBUTE_##name)
    *out = (struct rt_function_attributes){
        .sharedSizeBytes = (size_t)OF(SHARED_SIZE_BYTES),
        .maxThreadsPerBlock = OF(MAX_THREADS_PER_BLOCK),
        .numRegs = OF(NUM_REGS),
        .ptxVersion = built_for(OF(PTX_VERSION)),
        .binaryVersion = built_for(OF(BINARY_VERSION)),
        .maxDynamicSharedSizeBytes = OF(MAX_DYNAMIC_SHARED_SIZE_BYTES),
        .preferredShmemCarveout = OF(PREFERRED_SHARED_MEMORY_CARVEOUT),
    };
    return 0;
}

/* Ends a function that has `symbol`, with a call of the driver's on its `function`. */
#define ON_FUNCTION(name, version, ...)                                                            \
    CUfunction function = NULL;                                                                    \
    int result = cudaGetFuncBySymbol(&function, symbol);                                           \
    return result ? result : RT_CALL(RT_CONTEXT, name, , version, __VA_ARGS__)

SIM_API(int, cudaFuncSetAttribute, const void *symbol, CUfunction_attribute attribute, int value)
{
    ON_FUNCTION(cuFuncSetAttribute, 9000, function, attribute, value);
}

SIM_API(int, cudaFuncSetCacheConfig, const void *symbol, CUfunc_cache config)
{
    ON_FUNCTION(cuFuncSetCacheConfig, 3000, function, config);
}

SIM_API(int, cudaKernelSetAttributeForDevice, const void *symbol, CUfunction_attribute attribute,
        int value, int device)
{
    CUkernel kernel = NULL;
    int result = cudaGetKernel(&kernel, symbol);
    return result ? result
                  : RT_CALL(RT_DRIVER, cuKernelSetAttribute, , 12000, attribute, value, kernel,
                            device);
}

SIM_API(int, cudaOccupancyMaxActiveBlocksPerMultiprocessorWithFlags, int *blocks,
        const void *symbol, int threads, size_t shared_bytes, unsigned flags)
{
    ON_FUNCTION(cuOccupancyMaxActiveBlocksPerMultiprocessorWithFlags, 7000, blocks, function,
                threads, shared_bytes, flags);
}

SIM_API(int, cudaOccupancyMaxActiveBlocksPerMultiprocessor, int *blocks, const void *symbol,
        int threads, size_t shared_bytes)
{
    return cudaOccupancyMaxActiveBlocksPerMultiprocessorWithFlags(blocks, symbol, threads,
                                                                  shared_bytes, 0);
}
