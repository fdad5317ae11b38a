/* Two small libraries with the names and the calls of PyTorch's, for tests that need millions of
 * events, or reports that no real PyTorch makes. */
#ifndef VP_TESTS_MOCK_PYTORCH_H
#define VP_TESTS_MOCK_PYTORCH_H

#include "preload/pytorch_names.h"

#include <stddef.h>
#include <stdint.h>

#define EXPORTED __attribute__((visibility("default")))
#define SLOTS 4096
#define SLOT_BYTES (64 << 10)

struct c10_device {
    int8_t type, index;
};

/* libc10.so. It adds up its arguments, to show that each call arrived whole. */
EXPORTED void report_usage(void *address, int64_t bytes, size_t allocated, size_t reserved,
                           struct c10_device device) __asm__(VP_REPORT_USAGE);
EXPORTED void report_error(int64_t bytes, size_t allocated, size_t reserved,
                           struct c10_device device) __asm__(VP_REPORT_ERROR);
EXPORTED uint64_t mock_checksum(void);

enum mock_action {
    MOCK_ALLOC,
    MOCK_FREE,
    MOCK_ERROR,
    MOCK_MISCOUNT, /* the total grows with no report */
    MOCK_ON_CPU
};

struct mock_operation {
    uint8_t action, maker;
    uint16_t slot;
    uint32_t bytes;
};

/* libc10_cuda.so. Each slot has its own place in one segment. */
typedef void mock_perform_fn(struct mock_operation operation);
EXPORTED mock_perform_fn mock_perform;

#endif
