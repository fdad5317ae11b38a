/* The interface of a pool. The library and replay drive the same pools through it, the first over
 * the driver and the second over a backend that only counts. docs/pool.md states the rules.
 *
 * A pool decides which blocks to keep, and books them in the ledger. The caller holds one lock for
 * every call, and sees to it that no work can touch a block that it puts in. `grow` and `release`
 * call the backend, which may drop that lock for a while. Times are nanoseconds. */
#ifndef VP_POOL_POOL_H
#define VP_POOL_POOL_H

#include "base/granule.h"
#include "base/options.h"
#include "ledger/blocks.h"
#include "pool/backend.h"

/* So many idle bytes may stay whatever the pressure, until they decay. */
#define VP_POOL_ALLOWANCE (256 * VP_MIB)

/* The record of a block from cuMemAlloc, pooled or not. It heads a larger record of the caller's,
 * which comes from malloc. */
struct vp_pool_block {
    struct vp_block block;
    bool is_reusable;      /* false if it bypassed the pool, or has escaped */
    bool is_cache_segment; /* a framework's own cache asked for it */

    /* The pool's own. */
    int64_t keep_until, idle_since;
    void *placement;
    struct vp_pool_block *prev, *next, *older, *newer;
};

struct vp_pool_request {
    uint64_t bytes;
    struct vp_site *site;
    int64_t now;
    bool is_cache_segment;
    int64_t keep_until; /* set by a `take` that misses, if the pool may keep the driver's block */
};

/* What may stay idle. The pool's own rules always apply as well. */
struct vp_pool_bounds {
    int64_t now;
    uint64_t room_bytes;   /* the most that the process could own */
    uint64_t coming_bytes; /* are about to be allocated */
    uint64_t most_idle;
};

struct vp_pool_setup {
    struct vp_blocks *blocks;
    struct vp_pool_backend backend;
    size_t record_bytes;
    uint64_t card_bytes;
    uint64_t most_idle; /* or VP_CACHE_AUTO */
    int64_t decay;
};

/* It heads each pool's own state. */
struct vp_pool {
    const struct vp_pool_ops *ops;
    struct vp_pool_setup setup;
    uint64_t base, span; /* the addresses that it has reserved, if any */
};

struct vp_pool_ops {
    /* Its blocks are parts of memory that it maps itself. The driver cannot free one, releasing
     * memory may wait for the device, and calls that use the backend must not overlap. */
    bool suballocates;

    /* Needs no lock. NULL if the host or the backend refuses. */
    struct vp_pool *(*create)(const struct vp_pool_setup *setup);
    void (*destroy)(struct vp_pool *pool); /* frees only the host's memory, and no block's record */

    /* A block that is ready, booked as live; or NULL. */
    struct vp_pool_block *(*take)(struct vp_pool *pool, struct vp_pool_request *request);

    /* After a miss, in a pool that suballocates. */
    enum vp_pool_status (*grow)(struct vp_pool *pool, const struct vp_pool_request *request,
                                struct vp_pool_block **block);

    /* Whether it wants a reusable block that the program is freeing. */
    bool (*admits)(const struct vp_pool *pool, const struct vp_pool_block *block, int64_t now);

    /* Tells it of each free of a reusable block, whether or not it gets the block. */
    void (*note_free)(struct vp_pool *pool, const struct vp_pool_block *block, int64_t now);

    /* Takes over a block and its record. One that is not reusable only waits to be released. */
    void (*put)(struct vp_pool *pool, struct vp_pool_block *block, int64_t now);

    /* Lets go of a block that is idle or suballocated, whose context has ended. */
    void (*forget)(struct vp_pool *pool, struct vp_pool_block *block);

    /* What it could release, and what it cannot since blocks share pages with it. */
    uint64_t (*idle_bytes)(const struct vp_pool *pool);
    uint64_t (*trapped_bytes)(const struct vp_pool *pool);

    /* Call it at least three times in a decay. */
    void (*advance)(struct vp_pool *pool, int64_t now);

    /* Whether `release` would do anything. That returns false if the backend refused. */
    bool (*has_surplus)(const struct vp_pool *pool, const struct vp_pool_bounds *bounds);
    bool (*release)(struct vp_pool *pool, const struct vp_pool_bounds *bounds);
};

#define VP_POOL_DECLARATION(name, NAME) extern const struct vp_pool_ops vp_##name##_pool;
VP_POOLS(VP_POOL_DECLARATION)

/* NULL for VP_POOL_OFF. */
const struct vp_pool_ops *vp_pool_ops_of(enum vp_pool_mode mode);
const char *vp_pool_name(enum vp_pool_mode mode);

/* What to ask of the driver after a miss. A block that may be kept takes its whole footprint, so
 * that any request of its size class fits it later. */
static inline uint64_t vp_pool_driver_bytes(const struct vp_pool_request *request)
{
    return request->keep_until ? vp_footprint(request->bytes) : request->bytes;
}

/* Books the block that the driver has made for the request. */
void vp_pool_adopt(struct vp_blocks *blocks, const struct vp_pool_request *request, uint64_t base,
                   bool is_reusable, struct vp_pool_block *block);

/* A program that frees most of what the card has for it may be making way for another. */
static inline bool vp_burst_makes_way(uint64_t burst_bytes, uint64_t room_bytes)
{
    return burst_bytes > room_bytes / 2;
}

#endif
