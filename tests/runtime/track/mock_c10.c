#include "mock_pytorch.h"

static uint64_t checksum;

void report_error(int64_t bytes, size_t allocated, size_t reserved, struct c10_device device)
{
    checksum = checksum * 31 + (uint64_t)bytes + 3 * allocated + 5 * reserved +
               7 * (uint64_t)device.type + 11 * (uint64_t)device.index;
}

void report_usage(void *address, int64_t bytes, size_t allocated, size_t reserved,
                  struct c10_device device)
{
    checksum = checksum * 37 + (uintptr_t)address % SLOT_BYTES + (uint64_t)bytes + 3 * allocated +
               5 * reserved + 7 * (uint64_t)device.type + 11 * (uint64_t)device.index;
}

uint64_t mock_checksum(void)
{
    return checksum;
}
