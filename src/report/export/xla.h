/* Packed workloads as an HloProto, which XLA's tools and our own reader open. */
#ifndef VP_REPORT_EXPORT_XLA_H
#define VP_REPORT_EXPORT_XLA_H

#include "analyze/workload/workload.h"

struct vp_xla_arena {
    const struct vp_workload *workload;
    const uint64_t *offsets; /* one for each buffer */
    uint64_t size;
};

/* Each arena becomes an allocation in the memory space that has its index, since viewers open
 * space 0. Errors are left in the stream. */
void vp_xla_write(const struct vp_xla_arena *arenas, size_t count, const char *module_name,
                  FILE *out);

#endif
