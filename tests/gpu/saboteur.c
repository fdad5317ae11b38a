/* Preloaded ahead of the library, this gives it the fault that SABOTAGE names, so that the tests
 * can see gpu-check notice:
 *
 *   trim    the pool is emptied after each free, so it is on and never hits
 *   hang    a free never returns
 *   NAME    the first digit of that field of the log is wrong
 */
#include "vrampool.h"

#include <cuda.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <unistd.h>

static int is_wanted(const char *fault)
{
    const char *wanted = getenv("SABOTAGE");
    return wanted && strcmp(wanted, fault) == 0;
}

CUresult cuMemFree(CUdeviceptr block)
{
    while (is_wanted("hang"))
        pause();
    /* The library's hooks have a version that dlsym does not see, and it swaps the driver's. */
    void *driver = dlopen("libcuda.so.1", RTLD_LAZY | RTLD_NOLOAD);
    CUresult result = ((CUresult(*)(CUdeviceptr))dlsym(driver, "cuMemFree_v2"))(block);
    if (is_wanted("trim"))
        vrampool_trim(VRAMPOOL_ALL_DEVICES);
    return result;
}

ssize_t write(int descriptor, const void *data, size_t size)
{
    const char *field = getenv("SABOTAGE");
    char *copy = field && size && *(const char *)data == '{' ? strndup(data, size) : NULL;
    for (char *at = copy; at && (at = strstr(at, field)); at++) {
        char *after = at + strlen(field);
        if (at[-1] != '"' || strncmp(after, "\":", 2) != 0)
            continue;
        char *digit = after + 2 + strspn(after + 2, " 0.");
        if (*digit >= '1' && *digit <= '9')
            *digit = *digit < '5' ? '9' : '1';
    }
    ssize_t written = syscall(SYS_write, descriptor, copy ? copy : data, size);
    free(copy);
    return written;
}
