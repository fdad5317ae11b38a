/* Lets a Python program call the reader of frames through ctypes. */
#include "stack/fingerprint.h"
#include "stack/python.h"

#include <dlfcn.h>
#include <errno.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#define MOST 16
#define SEEN_SLOTS 65536

void *__real_calloc(size_t count, size_t size);
void *__wrap_calloc(size_t count, size_t size);
size_t probe_capture(struct vp_python_frame **frames, size_t most);
size_t probe_count(void);
size_t probe_count_in_new_thread(void);
void probe_outlive_python(void);

const char *probe_reason;
size_t probe_count_at_load;
atomic_long probe_repeats, probe_allocations, probe_failing_allocation = -1;
atomic_bool probe_is_waiting;
static atomic_bool python_has_ended, has_counted;

void *__wrap_calloc(size_t count, size_t size)
{
    if (probe_allocations++ != probe_failing_allocation)
        return __real_calloc(count, size);
    errno = ENOMEM;
    return NULL;
}

/* A fingerprint that comes again must come with the same frames. A slot has half of each's bits. */
static void check_fingerprint(struct vp_python_frame **frames, size_t count, size_t most)
{
    static _Atomic uint64_t seen[SEEN_SLOTS];
    size_t whole_count;
    uint64_t fingerprint = vp_python_fingerprint(VP_EMPTY_FINGERPRINT, most, &whole_count);
    uint64_t digest = VP_EMPTY_FINGERPRINT;
    if (!fingerprint || whole_count != count)
        return;
    for (size_t at = 0; at < count; at++)
        digest = vp_fingerprint_add(digest, (uintptr_t)frames[at], 0);
    uint64_t now = fingerprint >> 32 << 32 | (uint32_t)digest;
    uint64_t before = atomic_exchange(&seen[fingerprint % SEEN_SLOTS], now);
    if (before >> 32 == now >> 32 && before != now)
        abort();
    probe_repeats += before == now;
}

size_t probe_capture(struct vp_python_frame **frames, size_t most)
{
    errno = EDOM;
    size_t count = vp_python_capture((void **)frames, most);
    check_fingerprint(frames, count, most);
    if (errno != EDOM)
        abort();
    return count;
}

size_t probe_count(void)
{
    struct vp_python_frame *frames[MOST];
    return probe_capture(frames, MOST);
}

static void *count_into(void *count)
{
    *(size_t *)count = probe_count();
    return NULL;
}

size_t probe_count_in_new_thread(void)
{
    size_t count = MOST;
    pthread_t thread;
    if (!pthread_create(&thread, NULL, count_into, &count))
        pthread_join(thread, NULL);
    return count;
}

/* For a daemon thread: counts again once finalization has freed its state. */
void probe_outlive_python(void)
{
    size_t before = probe_count();
    probe_is_waiting = true;
    while (!python_has_ended)
        usleep(1000);
    printf("daemon: %zu then %zu\n", before, probe_count());
    has_counted = true;
    for (;;)
        pause();
}

/* Preloaded, this runs before Py_Initialize. */
__attribute__((constructor)) static void start(void)
{
    if (probe_count())
        abort();
    errno = EDOM;
    probe_reason = vp_python_start();
    if (errno != EDOM || dlerror())
        abort();
    probe_count_at_load = probe_count();
}

__attribute__((destructor)) static void end(void)
{
    python_has_ended = true;
    while (probe_is_waiting && !has_counted)
        usleep(1000);
    printf("off: %s; at load: %zu; at end: %zu\n", probe_reason ? probe_reason : "no",
           probe_count_at_load, probe_count());
}
