/* vrampool's optional C API. docs/api.md is its manual.
 *
 * Do not link libvrampool.so. The functions here look for it in the running process, and say that
 * it is absent if it was not preloaded. Other languages find the same names there, as in Python's
 * ctypes.CDLL(None). All may be called from any thread, but not from a CUDA host function. */
#ifndef VRAMPOOL_H
#define VRAMPOOL_H

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

/* Later versions only add functions, statuses and members at the end of a struct. */
#define VRAMPOOL_API_VERSION 2

enum vrampool_status {
    VRAMPOOL_OK = 0,
    VRAMPOOL_ABSENT = 1,   /* not preloaded, disabled, or in a child forked after cuInit */
    VRAMPOOL_UNUSED = 2,   /* the process has not used that device, or any */
    VRAMPOOL_INVALID = 3,  /* a null pointer, a size of 0, a negative device */
    VRAMPOOL_BUSY = 4,     /* a stream capture is under way, or running work did not end */
    VRAMPOOL_REFUSED = 5,  /* this pool or process cannot sleep */
    VRAMPOOL_NO_MEMORY = 6 /* the host or the device lacks memory; nothing is lost, try again */
};

#define VRAMPOOL_ALL_DEVICES (-1)
#define VRAMPOOL_UNKNOWN UINT64_MAX

/* The log's fields of the same names. Counts are for the whole run. */
struct vrampool_stats {
    uint64_t live_bytes, owned_bytes, mapped_bytes, cached_bytes, imported_bytes;
    uint64_t untracked_bytes; /* or VRAMPOOL_UNKNOWN */
    uint64_t pinned_host_bytes, managed_bytes, offloaded_bytes;
    uint64_t peak_live_bytes, peak_owned_bytes, peak_mapped_bytes;
    uint64_t limit_bytes; /* VRAMPOOL_UNKNOWN if there is none */
    uint64_t alloc_count, free_count, pool_hits, driver_alloc_count, oom_count;
};

#ifdef VRAMPOOL_BUILDING_LIBRARY
#define VRAMPOOL_FUNCTION(type, name, parameters, arguments, if_absent)                            \
    __attribute__((visibility("default"))) type name parameters;
#else
#include <dlfcn.h>
#include <string.h>
/* NOLINTBEGIN(bugprone-macro-parentheses): types and parameter lists */
#define VRAMPOOL_FUNCTION(type, name, parameters, arguments, if_absent)                            \
    static inline type name parameters                                                             \
    {                                                                                              \
        type(*function) parameters;                                                                \
        void *process = dlopen(NULL, RTLD_LAZY);                                                   \
        void *found = process ? dlsym(process, #name) : NULL;                                      \
        if (process)                                                                               \
            dlclose(process);                                                                      \
        memcpy(&function, &found, sizeof function);                                                \
        return found ? function arguments : (if_absent);                                           \
    }
/* NOLINTEND(bugprone-macro-parentheses) */
#endif

/* clang-format off */

/* The library's VRAMPOOL_API_VERSION, or 0. */
VRAMPOOL_FUNCTION(int, vrampool_api_version, (void), (), 0)

/* Its release, such as "0.2.0", or NULL. */
VRAMPOOL_FUNCTION(const char *, vrampool_version, (void), (), NULL)

/* Pass sizeof *stats. Members that the library does not know become VRAMPOOL_UNKNOWN. */
VRAMPOOL_FUNCTION(int, vrampool_device_stats,
                  (int device, struct vrampool_stats *stats, size_t size),
                  (device, stats, size), VRAMPOOL_ABSENT)

/* Gives the pool's idle memory back. Like a free, it may wait for the device. */
VRAMPOOL_FUNCTION(int, vrampool_trim, (int device), (device), VRAMPOOL_ABSENT)

/* Puts a name on the timeline. Its first 256 bytes are kept. */
VRAMPOOL_FUNCTION(int, vrampool_mark, (const char *name), (name), VRAMPOOL_ABSENT)

/* Since version 2. Moves the vmm pool's memory to the host, once running work has ended, for which
 * it waits a minute at most. CUDA calls then wait until a wake. */
VRAMPOOL_FUNCTION(int, vrampool_sleep, (void), (), VRAMPOOL_ABSENT)

/* Since version 2. Brings the memory back, to the same addresses. */
VRAMPOOL_FUNCTION(int, vrampool_wake, (void), (), VRAMPOOL_ABSENT)

/* clang-format on */

#undef VRAMPOOL_FUNCTION

#ifdef __cplusplus
}
#endif

#endif
