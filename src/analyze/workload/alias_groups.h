/* A walk over a workload's steps. Buffers that share an offset count as the largest of them that is
 * live, so bytes that a larger one has left may serve another buffer. */
#ifndef VP_ANALYZE_WORKLOAD_ALIAS_GROUPS_H
#define VP_ANALYZE_WORKLOAD_ALIAS_GROUPS_H

#include "analyze/workload/workload.h"

struct vp_alias_groups {
    const struct vp_workload *workload;
    struct vp_alias *nodes;
    uint32_t steps_done;
};

/* What the buffers at one offset count as. */
struct vp_resize {
    uint64_t before, after;
};

struct vp_alias_groups vp_alias_groups_open(const struct vp_workload *workload);
void vp_alias_groups_close(struct vp_alias_groups *groups);

/* Takes the next step, which moves the offset of that step's buffer alone. */
struct vp_resize vp_alias_groups_step(struct vp_alias_groups *groups);

/* The buffers that count now, largest first. The caller frees them. */
uint32_t *vp_alias_groups_live(const struct vp_alias_groups *groups, uint32_t *count);

/* The same after that step, for a caller that has no walk of its own. */
uint32_t *vp_workload_live_after(const struct vp_workload *workload, uint32_t step,
                                 uint32_t *count);

#endif
