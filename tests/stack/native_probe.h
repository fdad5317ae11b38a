/* A shared library that holds the unwinder, as libvrampool.so does. */
#ifndef VP_TESTS_NATIVE_PROBE_H
#define VP_TESTS_NATIVE_PROBE_H

#include "stack/native.h"

#define PROBE_MOST_FRAMES 256

struct probe {
    size_t count, expected_count;
    struct vp_native_frame *frames[PROBE_MOST_FRAMES];
    void *expected[PROBE_MOST_FRAMES]; /* from backtrace() */
};

#pragma GCC visibility push(default)

/* Aborts if errno changes, or if a memo has other frames than the walk finds. */
void probe_capture(struct probe *probe, size_t most);
void probe_capture_and_backtrace(struct probe *probe, size_t most);
/* How many frames, from the innermost, are those of backtrace() and the loader. */
size_t probe_agreeing(const struct probe *probe);

unsigned probe_files_opened(void);
unsigned probe_memos_found(void);
/* Fails one of the unwinder's allocations, counted from 1. Returns what was left of the last
 * count. */
unsigned probe_fail_allocation(unsigned number);

#pragma GCC visibility pop

#endif
