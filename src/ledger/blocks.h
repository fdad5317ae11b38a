/* One device's blocks: allocations with one address and one owner, as cuMemAlloc makes them. */
#ifndef VP_LEDGER_BLOCKS_H
#define VP_LEDGER_BLOCKS_H

#include "base/ranges.h"
#include "ledger/account.h"

#include <stdbool.h>

enum vp_block_state {
    VP_BLOCK_ABSENT, /* in no table and no gauge */
    VP_BLOCK_LIVE,
    VP_BLOCK_FREEING, /* the program is inside its free; counts as live, so just set it */
    VP_BLOCK_PENDING, /* freed while work may still touch it; counts as idle */
    VP_BLOCK_IDLE,
    VP_BLOCK_STRANDED,  /* the driver refused to take it back; owned until its context ends */
    VP_BLOCK_OFFLOADED, /* suballocated, and on the host */
};

/* The caller owns the record. */
struct vp_block {
    struct vp_range range; /* as asked of the driver */
    uint64_t requested;    /* as the program asked; change it only while the block is idle */
    struct vp_site *site;  /* likewise */
    enum vp_block_state state;
    bool is_suballocated; /* from handles that are booked apart; see pool_handles.h */
    bool is_in_order;     /* and so are all older ones */
    struct vp_block *same_bucket, *prev, *next;
};

#define VP_FIRST_BUCKETS 1024

/* The table is its own, since adding to it must be quick and may not fail. */
struct vp_blocks {
    struct vp_account *account;
    struct vp_block **buckets;
    size_t bucket_mask, count;
    struct vp_block *all; /* the newest first */
    struct vp_ranges by_range;
    struct vp_block *first_buckets[VP_FIRST_BUCKETS];
};

void vp_blocks_start(struct vp_blocks *blocks, struct vp_account *account);
void vp_blocks_end(struct vp_blocks *blocks);

/* Books the change of state. Leaving ABSENT needs a range that overlaps no other. */
void vp_blocks_move(struct vp_blocks *blocks, struct vp_block *block, enum vp_block_state state,
                    enum vp_cause cause);

/* The same for a caller that knows the block, so that the compiler can work most of it out. */
void vp_blocks_move_as(struct vp_blocks *blocks, struct vp_block *block, bool is_suballocated,
                       enum vp_block_state from, enum vp_block_state to, enum vp_cause cause);

/* Likewise, for a block that goes to a pool. That counts as its free, unless it was pending. */
static inline void vp_blocks_put(struct vp_blocks *blocks, struct vp_block *block,
                                 bool is_suballocated, enum vp_block_state to)
{
    if (block->state == VP_BLOCK_PENDING)
        vp_blocks_move(blocks, block, to, VP_CAUSE_OTHER);
    else
        vp_blocks_move_as(blocks, block, is_suballocated, VP_BLOCK_FREEING, to, VP_CAUSE_FREE);
}

struct vp_block *vp_blocks_at(const struct vp_blocks *blocks, uint64_t base);

/* The block that holds this address, in constant time for a base. */
struct vp_block *vp_blocks_find(struct vp_blocks *blocks, uint64_t address);
struct vp_block *vp_blocks_overlap(struct vp_blocks *blocks, uint64_t base, uint64_t size);

#endif
