/* starved FIRST COUNT: from the library's FIRSTth request for memory or a thread, COUNT of them
 * fail. Prints how many did. */
#include "faults/workload.h"

#include <dlfcn.h>
#include <errno.h>
#include <link.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <string.h>

/* A sanitizer calls malloc before it is ready to check it. */
#define UNCHECKED __attribute__((no_sanitize("address", "thread", "undefined")))

void *__libc_malloc(size_t);
void *__libc_calloc(size_t, size_t);
__attribute__((weak)) __typeof__(malloc) __interceptor_malloc;
__attribute__((weak)) __typeof__(calloc) __interceptor_calloc;
__attribute__((weak)) __typeof__(pthread_create) __interceptor_pthread_create;

static uintptr_t code_start, code_bytes;
static long first, count;
static atomic_long requests, refusals;

UNCHECKED static bool refuses(const void *caller)
{
    if ((uintptr_t)caller - code_start >= code_bytes)
        return false;
    long number = ++requests;
    bool refused = number >= first && number - first < count;
    refusals += refused;
    return refused;
}

UNCHECKED void *malloc(size_t bytes)
{
    if (refuses(__builtin_return_address(0)))
        return NULL;
    return (__interceptor_malloc ? __interceptor_malloc : __libc_malloc)(bytes);
}

UNCHECKED void *calloc(size_t items, size_t bytes)
{
    if (refuses(__builtin_return_address(0)))
        return NULL;
    return (__interceptor_calloc ? __interceptor_calloc : __libc_calloc)(items, bytes);
}

/* The leak checker excuses the loader only where that is malloc's direct caller. */
const char *__lsan_default_suppressions(void);
const char *__lsan_default_suppressions(void)
{
    return "leak:ld-linux";
}

const char *__lsan_default_options(void);
const char *__lsan_default_options(void)
{
    return "print_suppressions=0";
}

UNCHECKED int pthread_create(pthread_t *thread, const pthread_attr_t *attributes,
                             void *(*run)(void *), void *argument)
{
    if (refuses(__builtin_return_address(0)))
        return EAGAIN;
    __typeof__(&pthread_create) next = __interceptor_pthread_create;
    if (!next)
        next = dlsym(RTLD_NEXT, "pthread_create");
    return next(thread, attributes, run, argument);
}

static int find_library(struct dl_phdr_info *object, size_t size, void *unused)
{
    (void)size, (void)unused;
    for (int at = 0; strstr(object->dlpi_name, "libvrampool") && at < object->dlpi_phnum; at++) {
        const ElfW(Phdr) *segment = &object->dlpi_phdr[at];
        if (segment->p_type == PT_LOAD && (segment->p_flags & PF_X)) {
            code_start = object->dlpi_addr + segment->p_vaddr;
            code_bytes = segment->p_memsz;
        }
    }
    return 0;
}

static void use_a_handle(void)
{
    CUmemAllocationProp properties = {.type = CU_MEM_ALLOCATION_TYPE_PINNED,
                                      .location.type = CU_MEM_LOCATION_TYPE_DEVICE};
    CUmemGenericAllocationHandle handle = 0;
    CUdeviceptr address = 0;
    VP_CHECK(cuMemAddressReserve(&address, BLOCK_BYTES, 0, 0, 0));
    VP_CHECK(cuMemCreate(&handle, BLOCK_BYTES, &properties, 0));
    VP_CHECK(cuMemMap(address, BLOCK_BYTES, 0, handle, 0));
    VP_CHECK(cuMemRelease(handle));
    VP_CHECK(cuMemUnmap(address, BLOCK_BYTES));
}

int main(int argc, char **argv)
{
    CUcontext second = NULL;
    if (argc != 3)
        return 2;
    first = strtol(argv[1], NULL, 10);
    count = strtol(argv[2], NULL, 10);
    dl_iterate_phdr(find_library, NULL);

    vp_use_device(0);
    work(2);
    use_a_handle();
    VP_CHECK(cuCtxCreate(&second, NULL, 0, 0));
    work(1);
    VP_CHECK(cuCtxDestroy(second));
    work(1);
    printf("%ld\n", refusals);
    return 0;
}
