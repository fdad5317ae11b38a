/* A device's untracked bytes and their parts, worked out from one reading after another. */
#ifndef VP_STATS_UNTRACKED_ESTIMATE_H
#define VP_STATS_UNTRACKED_ESTIMATE_H

#include "base/figures.h"

struct vp_untracked_estimate {
    struct vp_untracked untracked;
    uint64_t unexplained_bytes; /* untracked, and not code */
    uint64_t doubt_bytes;       /* how much more than untracked.bytes it may be */
};

struct vp_untracked_reading {
    uint64_t least, most; /* they differ if the program allocated or freed meanwhile */
    uint64_t code_bytes;  /* as measured */
    bool of_process, has_context;
    bool contexts_changed; /* since the last reading */
};

/* For a reading during which no memory call was in flight. Contexts are charged with what has
 * changed, code aside, since the reading before theirs. */
void vp_untracked_take_exact(struct vp_untracked_estimate *last, struct vp_untracked_reading now);

/* For any other. Its range is narrowed by the last one if the two overlap, and the lower end is
 * reported. A loop soon leaves one value. Returns whether that value is the last one again. */
bool vp_untracked_take_range(struct vp_untracked_estimate *last, struct vp_untracked_reading now);

#endif
