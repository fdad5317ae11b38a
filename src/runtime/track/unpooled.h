/* Memory that we count but never pool: stream-ordered allocations, arrays, managed and pinned
 * memory, and IPC imports. A record is found by its key alone, so a free may be of any kind that
 * the driver accepts. */
#ifndef VP_RUNTIME_TRACK_UNPOOLED_H
#define VP_RUNTIME_TRACK_UNPOOLED_H

#include "runtime/alloc/limit.h"
#include "runtime/core/context.h"
#include "runtime/track/driver_pools.h"

enum vp_key_space {
    VP_BY_ADDRESS,
    VP_BY_ARRAY,
    VP_BY_MIPMAP,
    VP_KEY_SPACES
};

struct vp_unpooled {
    enum vp_key_space space;
    uint64_t key;
    struct vp_device *device;
    struct vp_context *context;  /* with which it ends, or NULL */
    struct vp_driver_pool *pool; /* that holds its bytes, or NULL */
    struct vp_gauges share;
    struct vp_site *site;

    /* The table's own. */
    uint64_t generation;
    uint64_t opens;
    UT_hash_handle hh;
};

/* Books what the driver has just made. An import that is open already is counted once. */
void vp_unpooled_add(struct vp_unpooled model);

/* Around any call that may free what has this key. */
struct vp_unpooled_free {
    enum vp_key_space space;
    uint64_t key;
    struct vp_unpooled *detached;
    bool stays_open;
    struct vp_free_in_flight in_flight;
};
void vp_unpooled_free_begin(struct vp_unpooled_free *call, enum vp_key_space space, uint64_t key);
CUresult vp_unpooled_free_end(struct vp_unpooled_free *call, CUresult result);

vp_context_listener vp_unpooled_end_context;

#endif
