/* Preloaded ahead of the library, this gives it the fault that SABOTAGE names, so that the tests
 * can see gpu-check notice:
 *
 *   trim    the pool is emptied after each free, so it is on and never hits
 *   hang    a free never returns
 *   lie     every free succeeds
 *   A,B...  the first digit of those fields of the log is wrong
 */
#include "vrampool.h"

#include <cuda.h>
#include <stdarg.h>
#include <stdbool.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <unistd.h>

static bool is_wanted(const char *fault)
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
    return is_wanted("lie") ? CUDA_SUCCESS : result;
}

static void falsify(char *text, const char *field, size_t length)
{
    for (char *at = text; (at = strchr(at, '"')); at++) {
        if (strncmp(at + 1, field, length) != 0 || strncmp(at + 1 + length, "\":", 2) != 0)
            continue;
        char *digit = at + length + 3;
        digit += strspn(digit, " 0.");
        if (*digit >= '1' && *digit <= '9')
            *digit = *digit < '5' ? '9' : '1';
    }
}

/* The library writes its files through this, and not through write. */
long syscall(long number, ...)
{
    long words[6];
    va_list list;
    va_start(list, number);
    for (int at = 0; at < 6; at++)
        words[at] = va_arg(list, long);
    va_end(list);

    const char *fields = getenv("SABOTAGE"), *data = (const char *)words[1];
    bool writes = (number == SYS_write || number == SYS_pwrite64) && words[2] > 0;
    char *copy = fields && writes && *data == '{' ? calloc(1, words[2] + 1) : NULL;
    if (copy)
        words[1] = (long)memcpy(copy, data, words[2]);
    for (; copy && *fields; fields += strspn(fields, ",")) {
        size_t length = strcspn(fields, ",");
        falsify(copy, fields, length);
        fields += length;
    }
    static long (*_Atomic real)(long, ...);
    if (!real)
        real = dlsym(RTLD_NEXT, "syscall");
    long result = real(number, words[0], words[1], words[2], words[3], words[4], words[5]);
    free(copy);
    return result;
}
