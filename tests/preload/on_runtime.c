/* Linked with NVIDIA's real runtime by test_real_driver.py. It makes no lookup of its own, so any
 * hook that is handed out went to the runtime. */
#include <stdio.h>

/* The runtime's header needs the compiler's headers, which are a further download. */
int cudaMalloc(void **block, size_t bytes);
const char *cudaGetErrorName(int error);
const char *cudaGetErrorString(int error);

int main(void)
{
    void *block = NULL;
    int error = cudaMalloc(&block, 1 << 20);
    printf("%d %s: %s\n", error, cudaGetErrorName(error), cudaGetErrorString(error));
    return 0;
}
