/* The buffers that are not placed yet, to be found by where their hulls fit. */
#ifndef VP_ANALYZE_PLAN_WAITING_H
#define VP_ANALYZE_PLAN_WAITING_H

#include "analyze/plan/problem.h"

struct vp_waiting *vp_waiting_make(const struct vp_plan_problem *problem);

/* All buffers wait again. It keeps the pointer. */
void vp_waiting_fill(struct vp_waiting *waiting, const uint32_t *order);

/* Removes the first in that order that lies within [begin, end); VP_NO_PLAN_BUFFER if none does. */
uint32_t vp_waiting_take(struct vp_waiting *waiting, uint32_t begin, uint32_t end);

void vp_waiting_free(struct vp_waiting *waiting);

#endif
