/* The buffers that are live, by the id or address that a file gives them. */
#ifndef VP_ANALYZE_WORKLOAD_LIVE_H
#define VP_ANALYZE_WORKLOAD_LIVE_H

#include "analyze/workload/workload.h"

/* Starts as NULL. */
struct vp_live;

struct vp_live_key {
    uint64_t space, id; /* equal ids in different spaces are different buffers */
};

/* Both give one that has the key, or VP_NEVER. */
uint32_t vp_live_find(struct vp_live *live, struct vp_live_key key);
uint32_t vp_live_take(struct vp_live **live, struct vp_live_key key);

void vp_live_add(struct vp_live **live, struct vp_live_key key, uint32_t buffer);
void vp_live_clear(struct vp_live **live);

#endif
