/* The same few calls, reached by each route that a program can take to the driver.
 *
 * Built with LINKED it takes no arguments. Otherwise: workload ROUTE DRIVER. */
#include "preload/loader.h"

#include <cuda.h>
#include <link.h>

#ifdef LINKED
#define API(function) function
#else
#define API(function) ((__typeof__(&(function)))look_up(#function, EXPORTED_NAME(function)))

#ifdef CUDA_API_PER_THREAD_DEFAULT_STREAM
#define STREAM_FLAG CU_GET_PROC_ADDRESS_PER_THREAD_DEFAULT_STREAM
#else
#define STREAM_FLAG CU_GET_PROC_ADDRESS_LEGACY_STREAM
#endif

static const char *route;
static __typeof__(&dlsym) find_symbol = dlsym;
static void *scope;

static void *by_get_proc_address(const char *name)
{
    void *found = NULL;
    if (is(route, "proc_v1")) {
        CUresult (*get)(const char *, void **, int, cuuint64_t) = dlsym(scope, "cuGetProcAddress");
        REQUIRE(get && get(name, &found, 11080, STREAM_FLAG) == CUDA_SUCCESS);
        return found;
    }
    __typeof__(&cuGetProcAddress_v2) get = dlsym(scope, "cuGetProcAddress_v2");
    /* NVIDIA's runtime first asks the function for itself. */
    if (is(route, "runtime"))
        REQUIRE(get && get("cuGetProcAddress", (void **)&get, 12000, 0, NULL) == CUDA_SUCCESS);
    REQUIRE(get && get(name, &found, 12000, STREAM_FLAG, NULL) == CUDA_SUCCESS);
    return found;
}

static void *look_up(const char *name, const char *exported)
{
    int by_name = strncmp(route, "proc", 4) == 0 || is(route, "runtime");
    void *found = by_name ? by_get_proc_address(name) : find_symbol(scope, exported);
    require(found != NULL, exported);
    return found;
}

static void choose_route(int argc, char **argv)
{
    REQUIRE(argc == 3);
    route = argv[1];
    int global = is(route, "default") || is(route, "next") || is(route, "program");
    scope = open_library(argv[2], global ? RTLD_GLOBAL : RTLD_LOCAL);
    if (is(route, "ctypes"))
        find_symbol = dlsym(open_library("libdl.so.2", 0), "dlsym");
    if (is(route, "default"))
        scope = RTLD_DEFAULT;
    if (is(route, "next"))
        scope = RTLD_NEXT;
    if (is(route, "program"))
        scope = open_library(NULL, 0);
}
#endif

enum {
    BLOCK_BYTES = 4 << 20,
    COPIED_BYTES = 4096
};

static void use_a_block(unsigned char fill)
{
    static unsigned char host[COPIED_BYTES];
    CUdeviceptr block = 0;
    REQUIRE(API(cuMemAlloc)(&block, BLOCK_BYTES) == CUDA_SUCCESS);
    REQUIRE(API(cuMemsetD8Async)(block, fill, COPIED_BYTES, NULL) == CUDA_SUCCESS);
    REQUIRE(API(cuMemcpyDtoH)(host, block, COPIED_BYTES) == CUDA_SUCCESS);
    REQUIRE(API(cuMemFree)(block) == CUDA_SUCCESS);
    printf("read %d\n", host[COPIED_BYTES - 1]);
}

static int print_if_driver(struct dl_phdr_info *object, size_t size, void *unused)
{
    (void)size;
    (void)unused;
    if (strstr(object->dlpi_name, "/libcuda.so"))
        printf("driver %s\n", object->dlpi_name);
    return 0;
}

int main(int argc, char **argv)
{
#ifdef LINKED
    (void)argc;
    (void)argv;
#else
    choose_route(argc, argv);
#endif
    CUcontext context = NULL;
    REQUIRE(API(cuInit)(0) == CUDA_SUCCESS);
    REQUIRE(API(cuDevicePrimaryCtxRetain)(&context, 0) == CUDA_SUCCESS);
    REQUIRE(API(cuCtxSetCurrent)(context) == CUDA_SUCCESS);
    use_a_block(5);
    use_a_block(7);
    use_a_block(9);
    dl_iterate_phdr(print_if_driver, NULL);
    return 0;
}
