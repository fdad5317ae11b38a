/* A CUDA program with known traffic. Its arguments are steps, done in order:
 *   alloc=MIB   allocate, and remember the block      free    free the newest block
 *   up, down    copy 2 MiB to or from that block      ms=N    sleep
 *   hold        print "holding", and wait for standard input to end */
#include <cuda.h>
#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define MOST_BLOCKS 64
#define CALL(name, ...) ((__typeof__(name) *)dlsym(driver, #name))(__VA_ARGS__)

static void *driver;
static CUdeviceptr blocks[MOST_BLOCKS];
static int held;
static char host[2 << 20];

static CUresult step(const char *word)
{
    size_t number = strchr(word, '=') ? strtoul(strchr(word, '=') + 1, NULL, 10) : 0;
    if (strncmp(word, "alloc=", strlen("alloc=")) == 0 && held < MOST_BLOCKS) {
        CUresult result = CALL(cuMemAlloc_v2, &blocks[held], number << 20);
        held += result == CUDA_SUCCESS;
        return result == CUDA_ERROR_OUT_OF_MEMORY ? CUDA_SUCCESS : result;
    }
    if (strcmp(word, "free") == 0 && held)
        return CALL(cuMemFree_v2, blocks[--held]);
    if (strcmp(word, "up") == 0 && held)
        return CALL(cuMemcpyHtoD_v2, blocks[held - 1], host, sizeof host);
    if (strcmp(word, "down") == 0 && held)
        return CALL(cuMemcpyDtoH_v2, host, blocks[held - 1], sizeof host);
    if (strncmp(word, "ms=", strlen("ms=")) == 0) {
        usleep(number * 1000);
        return CUDA_SUCCESS;
    }
    if (strcmp(word, "hold") != 0)
        return CUDA_ERROR_INVALID_VALUE;
    puts("holding");
    fflush(stdout);
    while (getchar() != EOF)
        continue;
    return CUDA_SUCCESS;
}

int main(int argc, char **argv)
{
    CUcontext context;
    driver = dlopen("libcuda.so.1", RTLD_NOW);
    if (!driver || CALL(cuInit, 0) || CALL(cuDevicePrimaryCtxRetain, &context, 0) ||
        CALL(cuCtxSetCurrent, context)) {
        fputs("no usable GPU\n", stderr);
        return 1;
    }
    for (int i = 1; i < argc; i++) {
        CUresult result = step(argv[i]);
        if (result != CUDA_SUCCESS) {
            fprintf(stderr, "%s failed with %d\n", argv[i], result);
            return 1;
        }
    }
    return 0;
}
