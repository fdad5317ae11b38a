/* Memory that we count but never pool: stream-ordered allocations, arrays, managed and pinned
 * memory, and IPC imports. A record is found by its key alone, so a free may be of any kind that
 * the driver accepts. */
#ifndef VP_RUNTIME_HOLDINGS_H
#define VP_RUNTIME_HOLDINGS_H

#include "runtime/driver_pools.h"
#include "runtime/limit.h"

enum vp_key_space {
    VP_BY_ADDRESS,
    VP_BY_ARRAY,
    VP_BY_MIPMAP,
    VP_KEY_SPACES
};

struct vp_holding {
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
void vp_holding_add(struct vp_holding model);

/* Around any call that may free what has this key. */
struct vp_parting {
    enum vp_key_space space;
    uint64_t key;
    struct vp_holding *detached;
    bool stays_open;
    struct vp_departure departure;
};
void vp_parting_begin(struct vp_parting *parting, enum vp_key_space space, uint64_t key);
CUresult vp_parting_end(struct vp_parting *parting, CUresult result);

void vp_holdings_forget(const struct vp_context *context);

#endif
