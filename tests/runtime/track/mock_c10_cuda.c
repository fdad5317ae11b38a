#include "mock_pytorch.h"
#include "support/program.h"

#define RESERVED ((size_t)SLOTS * SLOT_BYTES)

void mock_perform(struct mock_operation operation)
{
    static const struct c10_device cpu = {0, -1}, gpu = {1, 0};
    static CUdeviceptr segment;
    static int64_t sizes[SLOTS];
    static size_t allocated;
    if (operation.action == MOCK_ON_CPU) {
        report_usage(NULL, operation.bytes, 0, 0, cpu);
        return;
    }
    if (!segment) {
        vp_use_device(0);
        segment = vp_alloc(RESERVED);
    }
    int64_t bytes = operation.action == MOCK_FREE ? -sizes[operation.slot] : operation.bytes;
    if (operation.action == MOCK_ERROR) {
        report_error(bytes, allocated, RESERVED, gpu);
        return;
    }
    allocated += (size_t)bytes;
    if (operation.action != MOCK_MISCOUNT) {
        sizes[operation.slot] += bytes;
        report_usage((void *)(segment + (size_t)operation.slot * SLOT_BYTES), bytes, allocated,
                     RESERVED, gpu);
    }
}
