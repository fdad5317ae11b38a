#include "ledger/blocks.h"

#include "base/granule.h"

static struct vp_gauges carved_share_of(const struct vp_block *block)
{
    if (block->state == VP_BLOCK_OFFLOADED)
        return (struct vp_gauges){.offloaded = block->requested};
    if (block->state == VP_BLOCK_PENDING)
        return (struct vp_gauges){0};
    return (struct vp_gauges){.live = block->requested, .cached = -block->range.size};
}

static struct vp_gauges share_of(const struct vp_block *block)
{
    if (block->state == VP_BLOCK_ABSENT)
        return (struct vp_gauges){0};
    if (block->is_carved)
        return carved_share_of(block);
    uint64_t footprint = vp_footprint(block->range.size);
    struct vp_gauges share = {.owned = footprint, .mapped = footprint};
    if (block->state == VP_BLOCK_IDLE || block->state == VP_BLOCK_PENDING) {
        share.cached = footprint;
    } else if (block->state == VP_BLOCK_STRANDED) {
        share.slack = footprint;
    } else {
        share.live = block->requested;
        share.slack = footprint - vp_footprint(block->requested);
    }
    return share;
}

bool vp_blocks_move(struct vp_blocks *blocks, struct vp_block *block, enum vp_block_state state,
                    enum vp_cause cause)
{
    if (block->state == VP_BLOCK_ABSENT && state != VP_BLOCK_ABSENT) {
        HASH_ADD(hh, blocks->by_base, range.base, sizeof(uint64_t), block);
        if (!block->hh.tbl)
            return false;
        block->is_in_order = false;
        DL_APPEND(blocks->unordered, block);
    } else if (block->state != VP_BLOCK_ABSENT && state == VP_BLOCK_ABSENT) {
        HASH_DELETE(hh, blocks->by_base, block);
        if (block->is_in_order)
            vp_ranges_remove(&blocks->by_range, &block->range);
        else
            DL_DELETE(blocks->unordered, block);
    }
    struct vp_change change = {
        .cause = cause, .before = share_of(block), .site = block->site, .key = block->range.base};
    block->state = state;
    change.after = share_of(block);
    vp_account_apply(blocks->account, &change);
    return true;
}

struct vp_block *vp_blocks_find(struct vp_blocks *blocks, uint64_t address)
{
    struct vp_block *block;
    HASH_FIND(hh, blocks->by_base, &address, sizeof address, block);
    return block ? block : vp_blocks_overlap(blocks, address, 1);
}

struct vp_block *vp_blocks_overlap(struct vp_blocks *blocks, uint64_t base, uint64_t size)
{
    for (; blocks->unordered; blocks->unordered = blocks->unordered->next) {
        vp_ranges_insert(&blocks->by_range, &blocks->unordered->range);
        blocks->unordered->is_in_order = true;
    }
    struct vp_range *range = vp_ranges_overlap(&blocks->by_range, base, size);
    return range ? VP_CONTAINER(range, struct vp_block, range) : NULL;
}
