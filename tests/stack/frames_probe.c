/* Lets a Python program call the reader of frames through ctypes. */
#include "stack/python.h"

#include <dlfcn.h>
#include <errno.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#define MOST 16

void *__real_calloc(size_t count, size_t size);
void *__wrap_calloc(size_t count, size_t size);
size_t probe_capture(struct vp_python_frame **frames, size_t most);
size_t probe_count(void);
size_t probe_count_in_new_thread(void);
void probe_outlive_python(void);

const char *probe_reason;
size_t probe_count_at_load;
atomic_long probe_allocations, probe_failing_allocation = -1;
atomic_bool probe_is_waiting;
static atomic_bool python_has_ended, has_counted;

void *__wrap_calloc(size_t count, size_t size)
{
    if (probe_allocations++ != probe_failing_allocation)
        return __real_calloc(count, size);
    errno = ENOMEM;
    return NULL;
}

size_t probe_capture(struct vp_python_frame **frames, size_t most)
{
    errno = EDOM;
    size_t count = vp_python_capture((void **)frames, most);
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
