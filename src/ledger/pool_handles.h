/* What the vmm pool's own handles do to the gauges. All of a handle counts as cached, and each
 * suballocated block takes its share off that. */
#ifndef VP_LEDGER_POOL_HANDLES_H
#define VP_LEDGER_POOL_HANDLES_H

#include "ledger/account.h"

static inline struct vp_change vp_pool_created(uint64_t handle, uint64_t bytes)
{
    return (struct vp_change){VP_CAUSE_POOL_GROWTH, .after = {.owned = bytes, .cached = bytes},
                              .key = handle};
}

static inline struct vp_change vp_pool_released(uint64_t handle, uint64_t bytes)
{
    return (struct vp_change){VP_CAUSE_OTHER, .before = {.owned = bytes, .cached = bytes},
                              .key = handle};
}

static inline struct vp_change vp_pool_mapped(uint64_t address, uint64_t bytes)
{
    return (struct vp_change){VP_CAUSE_OTHER, .after.mapped = bytes, .key = address};
}

static inline struct vp_change vp_pool_unmapped(uint64_t address, uint64_t bytes)
{
    return (struct vp_change){VP_CAUSE_OTHER, .before.mapped = bytes, .key = address};
}

#endif
