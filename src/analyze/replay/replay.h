/* What a workload would need of a card, under one pool. */
#ifndef VP_ANALYZE_REPLAY_REPLAY_H
#define VP_ANALYZE_REPLAY_REPLAY_H

#include "analyze/replay/card.h"
#include "analyze/workload/workload.h"

#define VP_LARGEST_CARD (UINT64_C(1) << 42)

/* The figures reach as far as the first refusal. */
struct vp_replay {
    bool fits;
    uint32_t refused_step;
    struct vp_peaks peaks;
    struct vp_memory_counts counts;
    uint64_t driver_calls;
};

struct vp_replay vp_replay(const struct vp_workload *workload, struct vp_card_setup setup);

/* In whole MiB, with one less too few; VP_UNKNOWN if no card is large enough. */
int64_t vp_replay_smallest_card(const struct vp_workload *workload, struct vp_card_setup setup);

#endif
