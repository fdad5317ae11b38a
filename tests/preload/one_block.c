/* Holds one block of 4 MiB while it does something that must not move the device's figures:
 * one_block odd_calls|fork|clone. */
#include "preload/loader.h"

#include <cuda.h>
#include <signal.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#define SHOW(call) printf("%s = %d\n", #call, (int)(call))

enum {
    MIB = 1 << 20,
    CHILDREN = 20
};

static void make_odd_calls(CUdeviceptr block)
{
    CUdeviceptr unseen = block + ((CUdeviceptr)1 << 44), out = 0;
    CUmemGenericAllocationHandle handle = 0;
    CUmemAllocationProp on_device = {.type = CU_MEM_ALLOCATION_TYPE_PINNED,
                                     .location.type = CU_MEM_LOCATION_TYPE_DEVICE};
    CUmemAllocationProp on_host = {.type = CU_MEM_ALLOCATION_TYPE_PINNED,
                                   .location.type = CU_MEM_LOCATION_TYPE_HOST_NUMA};
    size_t size = 0;

    SHOW(cuMemAlloc(NULL, MIB));
    SHOW(cuMemAlloc(&out, 0));
    SHOW(cuMemAllocPitch(NULL, &size, 100, 100, 4));
    SHOW(cuMemAllocPitch(&out, NULL, 100, 100, 4));
    SHOW(cuMemCreate(NULL, 2 * MIB, &on_device, 0));
    SHOW(cuMemCreate(&handle, 2 * MIB, NULL, 0));
    SHOW(cuMemRetainAllocationHandle(NULL, (void *)block));
    SHOW(cuMemGetInfo(NULL, NULL));
    SHOW(cuMemGetAddressRange(NULL, NULL, block));
    SHOW(cuPointerGetAttribute(NULL, CU_POINTER_ATTRIBUTE_RANGE_SIZE, block));
    SHOW(cuDevicePrimaryCtxRetain(NULL, 0));
    SHOW(cuGetProcAddress("cuMemAlloc", NULL, 12000, 0, NULL));

    SHOW(cuMemFree(0));
    SHOW(cuMemFree(unseen));
    SHOW(cuMemFree(block + 512));
    SHOW(cuMemGetAddressRange(&out, &size, unseen));
    SHOW(cuMemUnmap(unseen, 2 * MIB));
    SHOW(cuMemRelease(unseen));

    REQUIRE(cuCtxSetCurrent(NULL) == CUDA_SUCCESS);
    SHOW(cuMemAlloc(&out, MIB));
    REQUIRE(cuMemCreate(&handle, 8 * MIB, &on_host, 0) == CUDA_SUCCESS);
    SHOW(cuMemRelease(handle));
}

/* A raw clone runs no fork handlers, and exit still runs every destructor. */
static void let_children_exit(int raw)
{
    for (int i = 0; i < CHILDREN; i++) {
        pid_t child = raw ? (pid_t)syscall(SYS_clone, SIGCHLD, 0, 0, 0, 0) : fork();
        if (child == 0)
            exit(0);
        int status = -1;
        REQUIRE(child > 0 && waitpid(child, &status, 0) == child && status == 0);
    }
}

int main(int argc, char **argv)
{
    CUcontext context = NULL;
    CUdeviceptr block = 0;
    REQUIRE(argc == 2);
    REQUIRE(cuInit(0) == CUDA_SUCCESS && cuDevicePrimaryCtxRetain(&context, 0) == CUDA_SUCCESS);
    REQUIRE(cuCtxSetCurrent(context) == CUDA_SUCCESS);
    REQUIRE(cuMemAlloc(&block, 4 * MIB) == CUDA_SUCCESS);

    if (is(argv[1], "odd_calls"))
        make_odd_calls(block);
    else
        let_children_exit(is(argv[1], "clone"));

    REQUIRE(cuCtxSetCurrent(context) == CUDA_SUCCESS);
    SHOW(cuMemsetD8(block, 1, 1));
    return 0;
}
