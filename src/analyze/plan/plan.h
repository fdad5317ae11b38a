/* Gives each buffer an offset in one arena, so that no two that live at once overlap. */
#ifndef VP_ANALYZE_PLAN_PLAN_H
#define VP_ANALYZE_PLAN_PLAN_H

#include "analyze/workload/workload.h"

#define VP_ANY_ROUNDS UINT64_MAX

/* The first plan is always finished. The search after it ends when no packing can be
 * smaller, or at either limit. */
struct vp_plan_options {
    double seconds; /* for both together; may be INFINITY */
    uint64_t rounds, seed;
    uint64_t alignment; /* a power of two, up to VP_LARGEST_BUFFER; sizes are rounded up to it */
};

struct vp_plan {
    uint64_t *offsets; /* one a buffer */
    uint64_t packed_bytes, lower_bound_bytes;
    uint32_t peak_step; /* the first after which the lower bound is live */
    uint64_t alignment;
    bool is_optimal; /* no packing is smaller */
    uint64_t rounds; /* that the search finished */
};

struct vp_plan vp_plan_make_with(const struct vp_workload *workload,
                                 const struct vp_plan_options *options);

/* With no alignment. Seconds 0 gives the first plan alone. */
struct vp_plan vp_plan_make(const struct vp_workload *workload, double seconds, uint64_t seed);

void vp_plan_free(struct vp_plan *plan);

#endif
