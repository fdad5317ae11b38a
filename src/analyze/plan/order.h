/* Orders in which to place buffers. */
#ifndef VP_ANALYZE_PLAN_ORDER_H
#define VP_ANALYZE_PLAN_ORDER_H

#include "analyze/plan/problem.h"

enum vp_order {
    VP_BULKIEST_FIRST, /* by size times lifetime */
    VP_LONGEST_FIRST,
    VP_LARGEST_FIRST,
    VP_EARLIEST_FIRST,
    VP_ORDERS
};

void vp_order_buffers(const struct vp_plan_problem *problem, enum vp_order kind, uint32_t *order);

/* The indexes below `count`, by rising key, then by index. */
void vp_order_by(const uint64_t *keys, uint32_t count, uint32_t *order);

#endif
