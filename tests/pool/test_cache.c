#include "pool/pool.h"
#include "support/suite.h"

#include <stdlib.h>

#define DECAY 1000
#define SLOTS 64
#define CARD (80 * VP_GIB)

static const struct vp_pool_ops *const ops = &vp_cache_pool;
static struct vp_account account;
static struct vp_blocks blocks;
static struct vp_pool *pool;

static bool free_blocks(void *self, struct vp_pool_block *list)
{
    (void)self;
    for (struct vp_pool_block *next; list; list = next) {
        next = list->next;
        free(list);
    }
    return true;
}

static void start(uint64_t most_idle)
{
    vp_blocks_start(&blocks, &account);
    pool = ops->create(&(struct vp_pool_setup){&blocks, .backend.free_blocks = free_blocks,
                                               .most_idle = most_idle, .decay = DECAY});
}

static void release(int64_t now, uint64_t room_bytes, uint64_t coming_bytes)
{
    ops->release(pool, &(struct vp_pool_bounds){now, room_bytes, coming_bytes, UINT64_MAX});
}

static struct vp_pool_block *ask(struct vp_pool_request request)
{
    static uint64_t next_base;
    struct vp_pool_block *block = ops->take(pool, &request);
    if (!block) {
        block = malloc(sizeof *block);
        vp_pool_adopt(&blocks, &request, ++next_base, true, block);
    }
    return block;
}

static struct vp_pool_block *take(uint64_t bytes, int64_t now)
{
    return ask((struct vp_pool_request){bytes, .now = now});
}

/* Returns whether the block was kept. */
static bool give(struct vp_pool_block *block, int64_t now)
{
    bool is_kept = ops->admits(pool, block, now);
    ops->note_free(pool, block, now);
    if (is_kept) {
        ops->put(pool, block, now);
    } else {
        vp_blocks_move(&blocks, &block->block, VP_BLOCK_ABSENT, VP_CAUSE_FREE);
        free(block);
    }
    return is_kept;
}

static void leave_idle(uint64_t bytes, int64_t now)
{
    give(take(bytes, now), now);
    ck_assert(give(take(bytes, now), now));
}

START_TEST(a_size_is_kept_only_once_it_has_come_back_soon)
{
    uint64_t bytes = _i ? VP_GIB : 1;
    start(VP_CACHE_AUTO);
    ck_assert(!give(take(bytes, 0), 0));
    ck_assert(!give(take(bytes, DECAY + 1), DECAY + 1));
    ck_assert(give(take(bytes, DECAY + 2), DECAY + 2));
    ck_assert_msg(!give(take(bytes, DECAY + 3), 2 * DECAY + 4), "a block that lived long must go");
    ck_assert_uint_eq(account.window_counts.pool_hits, 1);
}
END_TEST

START_TEST(a_frameworks_segment_neither_takes_nor_leaves_a_block)
{
    start(VP_CACHE_AUTO);
    leave_idle(2 * VP_MIB, 0);
    for (int left = 3; left--;)
        ck_assert(!give(ask((struct vp_pool_request){2 * VP_MIB, .is_cache_segment = true}), 0));
    ck_assert_uint_eq(account.window_counts.pool_hits, 0);
    ck_assert_uint_eq(account.gauges.cached, 2 * VP_MIB);
}
END_TEST

START_TEST(a_size_in_the_setting_keeps_every_block_up_to_it)
{
    start(8 * VP_MIB);
    ck_assert(give(ask((struct vp_pool_request){8 * VP_MIB, .is_cache_segment = true}), 0));
    ck_assert(!give(take(8 * VP_MIB + 1, 0), 0));
}
END_TEST

START_TEST(a_request_gets_only_a_block_of_its_own_rounded_size)
{
    start(VP_CACHE_AUTO);
    leave_idle(100 * VP_MIB, 0);
    take(98 * VP_MIB, 0);
    take(100 * VP_MIB + 1, 0);
    ck_assert_uint_eq(account.window_counts.pool_hits, 0);
    take(98 * VP_MIB + 1, 0);
    ck_assert_uint_eq(account.window_counts.pool_hits, 1);
}
END_TEST

START_TEST(age_evicts_the_oldest_and_pressure_the_largest)
{
    start(VP_CACHE_AUTO);
    leave_idle(512, 0);
    leave_idle(8 * VP_MIB, 1);
    leave_idle(VP_GIB, 2);
    release(DECAY - 1, CARD, 0);
    ck_assert_uint_eq(ops->idle_bytes(pool), VP_GIB + 8 * VP_MIB + 512);
    release(DECAY, CARD, 0);
    ck_assert_uint_eq(ops->idle_bytes(pool), VP_GIB + 8 * VP_MIB);
    release(DECAY, CARD, VP_GIB);
    ck_assert_uint_eq(ops->idle_bytes(pool), 8 * VP_MIB);
}
END_TEST

START_TEST(random_use_keeps_the_rules)
{
    struct vp_pool_block *live[SLOTS] = {0};
    uint64_t seed = (uint64_t)_i, needed = 0, peak = 0;
    int64_t now = 0;
    start(VP_CACHE_AUTO);
    for (; now < 20000; now++) {
        uint64_t bytes = (1 + vp_test_random(&seed, 7)) << vp_test_random(&seed, 29);
        struct vp_pool_block **slot = &live[vp_test_random(&seed, SLOTS)];
        if (*slot) {
            needed -= vp_footprint((*slot)->block.requested);
            give(*slot, now);
            *slot = NULL;
        } else {
            *slot = take(bytes, now);
            needed += vp_footprint(bytes);
        }
        peak = vp_max(peak, needed);
        uint64_t room = vp_test_random(&seed, 50) ? CARD : 0;
        release(now, room, 0);
        uint64_t idle = ops->idle_bytes(pool), owned = account.gauges.owned;
        ck_assert(idle == account.gauges.cached && owned == needed + idle &&
                  owned <= peak + peak / 4 + VP_POOL_ALLOWANCE &&
                  idle <= vp_max(vp_excess(room, owned), VP_POOL_ALLOWANCE));
    }
    ck_assert_uint_gt(account.window_counts.pool_hits, 1000);
    release(now + DECAY, CARD, 0);
    ck_assert_uint_eq(account.gauges.owned, needed);
}
END_TEST

void vp_test_add(TCase *tests)
{
    tcase_add_loop_test(tests, a_size_is_kept_only_once_it_has_come_back_soon, 0, 2);
    tcase_add_test(tests, a_frameworks_segment_neither_takes_nor_leaves_a_block);
    tcase_add_test(tests, a_size_in_the_setting_keeps_every_block_up_to_it);
    tcase_add_test(tests, a_request_gets_only_a_block_of_its_own_rounded_size);
    tcase_add_test(tests, age_evicts_the_oldest_and_pressure_the_largest);
    tcase_add_loop_test(tests, random_use_keeps_the_rules, 0, 3);
}
