/* One device's blocks: allocations with one address and one owner, as cuMemAlloc makes them. */
#ifndef VP_LEDGER_BLOCKS_H
#define VP_LEDGER_BLOCKS_H

#include "base/ranges.h"
#include "base/table.h"
#include "ledger/account.h"

#include <stdbool.h>

enum vp_block_state {
    VP_BLOCK_ABSENT, /* in no table and no gauge */
    VP_BLOCK_LIVE,
    VP_BLOCK_SETTLING, /* the program is inside its free; still counts as live */
    VP_BLOCK_PENDING,  /* freed while work may still touch it; counts as idle */
    VP_BLOCK_IDLE,
    VP_BLOCK_STRANDED,  /* the driver refused to take it back; owned until its context ends */
    VP_BLOCK_OFFLOADED, /* carved, and on the host */
};

/* The caller owns the record. */
struct vp_block {
    struct vp_range range; /* as asked of the driver */
    uint64_t requested;    /* as the program asked; change it only while the block is idle */
    struct vp_site *site;  /* likewise */
    enum vp_block_state state;
    bool is_carved; /* from handles that are booked apart; see pool_handles.h */
    bool is_in_order;
    struct vp_block *prev, *next; /* until it is */
    UT_hash_handle hh;
};

struct vp_blocks {
    struct vp_account *account;
    struct vp_block *by_base;
    struct vp_ranges by_range;
    struct vp_block *unordered; /* most are gone before anyone asks about a range */
};

/* Books the change of state. Leaving ABSENT needs a range that overlaps no other, and fails,
 * changing nothing, when there is no memory for the table. */
bool vp_blocks_move(struct vp_blocks *blocks, struct vp_block *block, enum vp_block_state state,
                    enum vp_cause cause);

/* The block that holds this address, in constant time for a base. */
struct vp_block *vp_blocks_find(struct vp_blocks *blocks, uint64_t address);
struct vp_block *vp_blocks_overlap(struct vp_blocks *blocks, uint64_t base, uint64_t size);

#endif
