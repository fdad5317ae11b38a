/* Keeps up with the logs of running processes, reading each line once. */
#ifndef VP_ANALYZE_FILES_FOLLOW_H
#define VP_ANALYZE_FILES_FOLLOW_H

#include "analyze/model/model.h"

struct vp_followed;

/* Set the first two; the rest starts zeroed. */
struct vp_follower {
    const char *path; /* a log, a trace or a folder, which need not exist yet */
    const char *run;  /* an id, VP_LATEST_RUN, or NULL for all */
    struct vp_followed *logs;
    const struct vp_process **running; /* by run and rank; valid until the next look */
    size_t count;
};

void vp_follower_look(struct vp_follower *follower);
void vp_follower_free(struct vp_follower *follower);

#endif
