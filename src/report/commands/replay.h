/* What `replay` found, for a person and as JSON. */
#ifndef VP_REPORT_COMMANDS_REPLAY_H
#define VP_REPORT_COMMANDS_REPLAY_H

#include "analyze/replay/replay.h"

struct vp_replays {
    const struct vp_workload *workload;
    uint64_t card_bytes;
    int count;
    int chosen; /* the one whose figures head the JSON */
    struct vp_pool_replay {
        const char *pool;
        struct vp_replay replay;
        int64_t smallest_card;
    } of[VP_POOL_MODES];
};

void vp_replays_text(const struct vp_replays *replays, FILE *out);
void vp_replays_json(const struct vp_model *model, const struct vp_replays *replays, FILE *out);

#endif
