/* Whether a run would fit a card, as far as its record can tell. */
#ifndef VP_ANALYZE_REPLAY_VERDICT_H
#define VP_ANALYZE_REPLAY_VERDICT_H

#include "analyze/workload/workload.h"

enum vp_verdict {
    VP_DOES_NOT_FIT,
    VP_FITS,
    VP_MAY_FIT
};

/* NULL, or how the run failed, as in "the run ...". Its record ends early or took another course,
 * so no card is known to fit. */
static inline const char *vp_workload_failure(const struct vp_workload *workload)
{
    return workload->error_count > 0 ? "ran out of memory" : workload->failure;
}

/* For a run with a framework's cache: a card that would do, or VP_UNKNOWN. */
static inline int64_t vp_cache_enough_bytes(const struct vp_workload *workload)
{
    return vp_workload_failure(workload) ? VP_UNKNOWN : workload->cache.enough_bytes;
}

/* `is_served` says whether a replay got every allocation. It means nothing for a framework's cache,
 * which would ask for other segments on another card. */
static inline enum vp_verdict vp_verdict_on(const struct vp_workload *workload, uint64_t card_bytes,
                                            bool is_served)
{
    if (!workload->cache.name)
        return !is_served ? VP_DOES_NOT_FIT : vp_workload_failure(workload) ? VP_MAY_FIT : VP_FITS;
    int64_t enough_bytes = vp_cache_enough_bytes(workload);
    if ((uint64_t)workload->cache.least_bytes > card_bytes ||
        (workload->died_for_its_card && (int64_t)card_bytes == workload->total_bytes))
        return VP_DOES_NOT_FIT;
    return enough_bytes != VP_UNKNOWN && (uint64_t)enough_bytes <= card_bytes ? VP_FITS
                                                                              : VP_MAY_FIT;
}

#endif
