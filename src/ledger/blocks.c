#include "ledger/blocks.h"

#include "base/granule.h"
#include "base/hot.h"

#include <stdlib.h>
#include <utlist.h>

static struct vp_gauges share_of(const struct vp_block *block, bool is_suballocated,
                                 enum vp_block_state state)
{
    bool is_idle = state == VP_BLOCK_IDLE || state == VP_BLOCK_PENDING;
    if (state == VP_BLOCK_ABSENT || (is_suballocated && is_idle))
        return (struct vp_gauges){0};
    if (state == VP_BLOCK_OFFLOADED)
        return (struct vp_gauges){.offloaded = block->requested};
    if (is_suballocated)
        return (struct vp_gauges){.live = block->requested, .cached = -block->range.size};
    uint64_t footprint = vp_footprint(block->range.size);
    struct vp_gauges share = {.owned = footprint, .mapped = footprint};
    if (is_idle)
        share.cached = footprint;
    else if (state == VP_BLOCK_STRANDED)
        share.stranded = footprint;
    else
        share.live = block->requested;
    return share;
}

static struct vp_block **bucket_of(const struct vp_blocks *blocks, uint64_t base)
{
    return &blocks->buckets[(base * UINT64_C(0x9e3779b97f4a7c15) >> 32) & blocks->bucket_mask];
}

static void put_in_bucket(struct vp_blocks *blocks, struct vp_block *block)
{
    struct vp_block **bucket = bucket_of(blocks, block->range.base);
    block->same_bucket = *bucket;
    *bucket = block;
}

void vp_blocks_start(struct vp_blocks *blocks, struct vp_account *account)
{
    *blocks =
        (struct vp_blocks){account, blocks->first_buckets, .bucket_mask = VP_FIRST_BUCKETS - 1};
}

void vp_blocks_end(struct vp_blocks *blocks)
{
    if (blocks->buckets != blocks->first_buckets)
        free((void *)blocks->buckets);
}

/* Without the memory, the chains only get longer. */
VP_RARE static void add_buckets(struct vp_blocks *blocks)
{
    size_t count = 4 * (blocks->bucket_mask + 1);
    struct vp_block **buckets = (struct vp_block **)calloc(count, sizeof(struct vp_block *));
    if (!buckets)
        return;
    vp_blocks_end(blocks);
    blocks->buckets = buckets;
    blocks->bucket_mask = count - 1;
    for (struct vp_block *block = blocks->all; block; block = block->next)
        put_in_bucket(blocks, block);
}

static void add(struct vp_blocks *blocks, struct vp_block *block)
{
    if (++blocks->count > blocks->bucket_mask / 2)
        add_buckets(blocks);
    put_in_bucket(blocks, block);
    block->is_in_order = false;
    DL_PREPEND(blocks->all, block);
}

VP_APART static void take_out_of_order(struct vp_blocks *blocks, struct vp_block *block)
{
    vp_ranges_remove(&blocks->by_range, &block->range);
}

static void take_out(struct vp_blocks *blocks, struct vp_block *block)
{
    struct vp_block **link = bucket_of(blocks, block->range.base);
    while (*link != block)
        link = &(*link)->same_bucket;
    *link = block->same_bucket;
    blocks->count--;
    DL_DELETE(blocks->all, block);
    if (block->is_in_order)
        take_out_of_order(blocks, block);
}

void vp_blocks_move_as(struct vp_blocks *blocks, struct vp_block *block, bool is_suballocated,
                       enum vp_block_state from, enum vp_block_state to, enum vp_cause cause)
{
    struct vp_change change = {cause, share_of(block, is_suballocated, from),
                               share_of(block, is_suballocated, to), block->site,
                               .key = block->range.base};
    if (from == VP_BLOCK_ABSENT && to != VP_BLOCK_ABSENT)
        add(blocks, block);
    else if (from != VP_BLOCK_ABSENT && to == VP_BLOCK_ABSENT)
        take_out(blocks, block);
    block->state = to;
    vp_account_apply(blocks->account, &change);
}

VP_APART void vp_blocks_move(struct vp_blocks *blocks, struct vp_block *block,
                             enum vp_block_state state, enum vp_cause cause)
{
    vp_blocks_move_as(blocks, block, block->is_suballocated, block->state, state, cause);
}

struct vp_block *vp_blocks_at(const struct vp_blocks *blocks, uint64_t base)
{
    struct vp_block *block = *bucket_of(blocks, base);
    while (block && block->range.base != base)
        block = block->same_bucket;
    return block;
}

struct vp_block *vp_blocks_find(struct vp_blocks *blocks, uint64_t address)
{
    struct vp_block *block = vp_blocks_at(blocks, address);
    return block ? block : vp_blocks_overlap(blocks, address, 1);
}

struct vp_block *vp_blocks_overlap(struct vp_blocks *blocks, uint64_t base, uint64_t size)
{
    /* Only now, because most blocks are gone before anyone asks about a range. */
    for (struct vp_block *block = blocks->all; block && !block->is_in_order; block = block->next) {
        vp_ranges_insert(&blocks->by_range, &block->range);
        block->is_in_order = true;
    }
    struct vp_range *range = vp_ranges_overlap(&blocks->by_range, base, size);
    return range ? VP_CONTAINER(range, struct vp_block, range) : NULL;
}
