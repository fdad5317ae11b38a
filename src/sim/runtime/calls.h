/* How the stub runtime reaches the driver: as NVIDIA's does, by one dlsym for
 * cuGetProcAddress_v2, and from there by name and version. */
#ifndef VP_SIM_RUNTIME_CALLS_H
#define VP_SIM_RUNTIME_CALLS_H

#include "sim/libraries/library.h"

#define __CUDA_API_VERSION_INTERNAL /* NOLINT: declares every version under its own name */
#include <cuda.h>

enum {
    RT_INVALID_VALUE = 1,
    RT_INVALID_CONFIGURATION = 9,
    RT_INVALID_DIRECTION = 21,
    RT_INSUFFICIENT_DRIVER = 35,
    RT_NEWER_DRIVER = 36,
    RT_MISSING_CONFIGURATION = 52,
    RT_INVALID_DEVICE = 101,
};

enum rt_needs {
    RT_NOTHING,
    RT_DRIVER,  /* started */
    RT_CONTEXT, /* current: the primary of the thread's device, if there was none */
};

/* Set inside a _ptds or _ptsz call. */
extern _Thread_local bool rt_per_thread;

int rt_prepare(enum rt_needs needs);
int rt_enter_context(void);
int rt_primary_context(int device, CUcontext *out);

/* `cache` has room for both variants. */
int rt_find(void *_Atomic *cache, const char *name, int version, void **out);

/* Makes an error the thread's last one, and returns it. */
int rt_note(int result);

/* Calls the driver's `name` at that version, and gives the noted result. */
#define RT_CALL_AS(needs, type, name, version, ...)                                                \
    __extension__({                                                                                \
        static void *_Atomic cache[2];                                                             \
        void *callee = NULL;                                                                       \
        int failure = rt_prepare(needs);                                                           \
        failure = failure ? failure : rt_find(cache, #name, version, &callee);                     \
        rt_note(failure ? failure : (int)((type *)callee)(__VA_ARGS__));                           \
    })

/* `suffix` is that of the export which this version gives. */
#define RT_CALL(needs, name, suffix, version, ...)                                                 \
    RT_CALL_AS(needs, __typeof__(name##suffix), name, version, __VA_ARGS__)

/* Generated from driver_types.h. Ends with an entry that has no name. */
extern const struct rt_error_name {
    int code;
    const char *name;
} rt_error_names[];

#endif
