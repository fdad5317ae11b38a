#include "base/granule.h"
#include "ledger/blocks.h"
#include "support/suite.h"

static struct vp_account account;
static struct vp_blocks blocks;

START_TEST(footprints)
{
    ck_assert_uint_eq(vp_footprint(1), 512);
    ck_assert_uint_eq(vp_footprint(VP_MIB), VP_MIB);
    ck_assert_uint_eq(vp_footprint(VP_MIB + 1), 2 * VP_MIB);
    ck_assert_uint_eq(vp_footprint(4 * VP_MIB + 1), 6 * VP_MIB);
}
END_TEST

START_TEST(a_reused_block_is_owned_whole_and_live_in_part)
{
    struct vp_block block = {.range = {.base = VP_GIB, .size = 8 * VP_MIB},
                             .requested = 7 * VP_MIB};
    vp_blocks_start(&blocks, &account);
    vp_blocks_move(&blocks, &block, VP_BLOCK_LIVE, VP_CAUSE_DRIVER_ALLOC);
    vp_blocks_move(&blocks, &block, VP_BLOCK_IDLE, VP_CAUSE_FREE);
    ck_assert(account.gauges.cached == 8 * VP_MIB && account.gauges.live == 0);
    block.requested = 6 * VP_MIB + 1;
    vp_blocks_move(&blocks, &block, VP_BLOCK_LIVE, VP_CAUSE_POOL_HIT);

    ck_assert_uint_eq(account.gauges.live, 6 * VP_MIB + 1);
    ck_assert_uint_eq(account.gauges.owned, 8 * VP_MIB);
    ck_assert_uint_eq(vp_account_unpooled(&account), 8 * VP_MIB);
    ck_assert_uint_eq(account.window_counts.additional_owned_bytes, 8 * VP_MIB);
    ck_assert_ptr_eq(vp_blocks_find(&blocks, VP_GIB + 8 * VP_MIB - 1), &block);
    ck_assert_ptr_null(vp_blocks_find(&blocks, VP_GIB + 8 * VP_MIB));
    vp_blocks_move(&blocks, &block, VP_BLOCK_ABSENT, VP_CAUSE_FREE);
    ck_assert_mem_eq(&account.gauges, &(struct vp_gauges){0}, sizeof account.gauges);
}
END_TEST

void vp_test_add(TCase *tests)
{
    tcase_add_test(tests, footprints);
    tcase_add_test(tests, a_reused_block_is_owned_whole_and_live_in_part);
}
