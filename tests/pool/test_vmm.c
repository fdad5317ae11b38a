/* The vmm pool over a strict model of the driver. */
#include "base/figures.h"
#include "pool/vmm.h"
#include "support/suite.h"

#include <string.h>

#define CARD (384 * VP_MIB)
#define LARGE_CARD (8 * VP_GIB)
#define MOST_PAGES (5 * LARGE_CARD / VP_PAGE)
#define SLOTS 24
#define DECAY 300
#define NEVER UINT64_MAX

/* Check's own assertions cost a system call each. */
#define REQUIRE(condition)                                                                         \
    do {                                                                                           \
        if (!(condition))                                                                          \
            ck_abort_msg("%s, with call %llu failing", #condition,                                 \
                         (unsigned long long)model.failing);                                       \
    } while (0)

struct handle {
    uint64_t pages, first_page;
    bool is_alive, is_mapped, held_small_blocks, was_exported;
};

static struct vp_vmm pool;
static struct model {
    uint64_t card, owned, calls, creations, seed;
    uint64_t failing, failures; /* the first call to fail, and how many do */
    bool races, is_evacuating;
    struct vp_extent *blocks[SLOTS];
    struct vp_extent **exported; /* another thread frees it during the next call */
    struct handle handles[MOST_PAGES];
    struct {
        struct handle *handle;
        bool is_granted;
    } pages[MOST_PAGES];
} model;

static uint64_t random_size(void)
{
    static const uint64_t bounds[] = {2000, VP_MIB, 9 * VP_MIB, 150 * VP_MIB};
    uint64_t size = 1 + vp_test_random(&model.seed, bounds[vp_test_random(&model.seed, 4)]);
    return vp_test_random(&model.seed, 4) ? size : vp_footprint(size);
}

static void adopt(struct vp_extent **slot, struct vp_extent *block, uint64_t size)
{
    REQUIRE(block->size >= size && block->size < size + 512);
    REQUIRE(block->offset % (size % VP_PAGE ? 512 : VP_PAGE) == 0);
    for (int other = 0; other < SLOTS; other++) {
        const struct vp_extent *live = model.blocks[other];
        REQUIRE(!live || live->offset + live->size <= block->offset ||
                block->offset + block->size <= live->offset);
    }
    for (uint64_t at = block->offset / VP_PAGE; at * VP_PAGE < block->offset + size; at++) {
        REQUIRE(model.pages[at].is_granted);
        REQUIRE(size <= VP_LARGEST_SMALL || !model.pages[at].handle->held_small_blocks);
        model.pages[at].handle->held_small_blocks = size <= VP_LARGEST_SMALL;
    }
    *slot = block;
}

static void give(struct vp_extent **slot)
{
    vp_vmm_free(&pool, *slot);
    *slot = NULL;
}

/* Another thread's step, while the lock is dropped. The upper half of the slots is its own. */
static void race(void)
{
    struct vp_extent **slot = &model.blocks[SLOTS / 2 + vp_test_random(&model.seed, SLOTS / 2)];
    uint64_t size = random_size();
    struct vp_extent *block = *slot ? NULL : vp_vmm_take_ready(&pool, size);
    if (block)
        adopt(slot, block, size);
    else if (*slot)
        give(slot);
}

static bool call(void)
{
    if (model.exported && *model.exported) {
        model.pages[(*model.exported)->offset / VP_PAGE].handle->was_exported = true;
        give(model.exported);
        pool.has_exported_pages = true;
    }
    if (model.races && !model.is_evacuating)
        race();
    return model.calls++ - model.failing >= model.failures;
}

static uint64_t room(void *self)
{
    (void)self;
    return model.card - model.owned;
}

static enum vp_pool_status create(void *self, uint64_t bytes, uint64_t *handle)
{
    REQUIRE(bytes && bytes % VP_PAGE == 0);
    if (!call())
        return model.calls % 2 ? VP_POOL_FAILED : VP_POOL_NO_MEMORY;
    if (bytes > room(self))
        return VP_POOL_NO_MEMORY;
    for (*handle = 0; model.handles[*handle].is_alive;)
        ++*handle;
    model.handles[*handle] = (struct handle){bytes / VP_PAGE, .is_alive = true};
    model.owned += bytes;
    model.creations++;
    return VP_POOL_OK;
}

static bool map(void *self, uint64_t offset, uint64_t bytes, uint64_t value)
{
    (void)self;
    struct handle *handle = &model.handles[value];
    REQUIRE(handle->is_alive && !handle->is_mapped && handle->pages * VP_PAGE == bytes);
    REQUIRE(!handle->was_exported);
    REQUIRE(offset % VP_PAGE == 0 && offset + bytes <= vp_vmm_span(model.card));
    if (!call())
        return false;
    handle->is_mapped = true;
    handle->first_page = offset / VP_PAGE;
    for (uint64_t at = offset / VP_PAGE; at < (offset + bytes) / VP_PAGE; at++) {
        REQUIRE(!model.pages[at].handle);
        model.pages[at].handle = handle;
    }
    return true;
}

static void require_whole_mappings(uint64_t offset, uint64_t bytes)
{
    uint64_t at = offset / VP_PAGE;
    for (; at < (offset + bytes) / VP_PAGE; at += model.pages[at].handle->pages)
        REQUIRE(model.pages[at].handle && model.pages[at].handle->first_page == at);
    REQUIRE(bytes && at * VP_PAGE == offset + bytes);
}

static bool grant(void *self, uint64_t offset, uint64_t bytes)
{
    (void)self;
    require_whole_mappings(offset, bytes);
    if (!call())
        return false;
    for (uint64_t at = offset / VP_PAGE; at < (offset + bytes) / VP_PAGE; at++)
        model.pages[at].is_granted = true;
    return true;
}

static bool unmap(void *self, uint64_t offset, uint64_t bytes)
{
    (void)self;
    require_whole_mappings(offset, bytes);
    if (!call())
        return false;
    for (int slot = 0; slot < SLOTS && !model.is_evacuating; slot++) {
        const struct vp_extent *live = model.blocks[slot];
        REQUIRE(!live || live->offset + live->size <= offset || offset + bytes <= live->offset);
    }
    for (uint64_t at = offset / VP_PAGE; at < (offset + bytes) / VP_PAGE; at++) {
        model.pages[at].handle->is_mapped = model.pages[at].is_granted = false;
        model.pages[at].handle = NULL;
    }
    return true;
}

static void release(void *self, uint64_t value, uint64_t bytes)
{
    (void)self;
    struct handle *handle = &model.handles[value];
    REQUIRE(handle->is_alive && !handle->is_mapped && handle->pages * VP_PAGE == bytes);
    call();
    handle->is_alive = false;
    model.owned -= bytes;
}

static void start(uint64_t card)
{
    vp_vmm_end(&pool);
    uint64_t pages = vp_vmm_span(card) / VP_PAGE;
    memset(&model, 0, offsetof(struct model, handles) + pages * sizeof *model.handles);
    memset(model.pages, 0, pages * sizeof *model.pages);
    model.card = card;
    pool = (struct vp_vmm){{room, create, map, grant, unmap, release, .self = NULL},
                           VP_CACHE_AUTO,
                           DECAY,
                           .groups = NULL};
    REQUIRE(vp_vmm_start(&pool, card));
}

static void check(void)
{
    const char *violation = vp_vmm_first_violation(&pool);
    if (violation)
        ck_abort_msg("%s, with call %llu failing", violation, (unsigned long long)model.failing);
    REQUIRE(model.owned == (pool.busy_pages + pool.spare_pages) * VP_PAGE);
    for (int slot = 0; slot < SLOTS; slot++) {
        const struct vp_extent *live = model.blocks[slot];
        for (uint64_t at = 0; live && at < live->size; at += VP_PAGE)
            REQUIRE(model.pages[(live->offset + at) / VP_PAGE].is_granted);
    }
}

static bool has_failed_since(uint64_t calls)
{
    return model.calls > model.failing && calls < model.failing + model.failures;
}

static void take(int slot, uint64_t size)
{
    struct vp_extent *block;
    uint64_t calls = model.calls;
    bool surely_fits = (pool.busy_pages + 2) * VP_PAGE + size <= model.card && !model.races;
    if (vp_vmm_take(&pool, size, &block) == VP_POOL_OK)
        adopt(&model.blocks[slot], block, size);
    else
        REQUIRE(!block && (!surely_fits || has_failed_since(calls)));
}

static void sleep_and_wake(void)
{
    model.is_evacuating = true;
    if (vp_vmm_evacuate(&pool))
        REQUIRE(model.owned == 0);
    while (vp_vmm_restore(&pool) != VP_POOL_OK)
        vp_vmm_evacuate(&pool);
    model.is_evacuating = false;
}

/* Returns how many calls it made. */
static uint64_t play(uint64_t seed, int steps, uint64_t failing, uint64_t failures)
{
    start(CARD);
    model.seed = seed;
    model.races = seed % 2;
    model.failing = failing;
    model.failures = failures;
    for (int64_t now = 0; now < steps; now++) {
        int slot = (int)vp_test_random(&model.seed, model.races ? SLOTS / 2 : SLOTS);
        if (model.blocks[slot])
            give(&model.blocks[slot]);
        else
            take(slot, random_size());
        vp_vmm_advance(&pool, now * 20);
        if (now % 97 == 96)
            sleep_and_wake();
        else if (now % 7 == 0 && vp_vmm_trim_stale(&pool))
            vp_vmm_trim_surplus(&pool, CARD);
        check();
    }
    model.races = false;
    for (int slot = 0; slot < SLOTS; slot++) {
        if (model.blocks[slot])
            give(&model.blocks[slot]);
    }
    while (!vp_vmm_trim_to(&pool, 0))
        check();
    REQUIRE(model.owned == 0);
    return model.calls;
}

START_TEST(long_random_use_keeps_the_invariants)
{
    ck_assert_uint_gt(play((uint64_t)_i, 10000, NEVER, 0), 10000);
}
END_TEST

START_TEST(so_does_a_failure_of_every_call_in_turn)
{
    uint64_t calls = play((uint64_t)_i, 200, NEVER, 0);
    ck_assert_uint_gt(calls, 300);
    for (uint64_t failing = 0; failing < calls; failing++)
        play((uint64_t)_i, 200, failing, _i < 2 ? 1 : 3);
}
END_TEST

START_TEST(free_pages_between_survivors_move_to_a_large_request)
{
    start(CARD);
    for (int slot = 0; slot < SLOTS; slot++)
        take(slot, CARD / SLOTS);
    for (int slot = 0; slot < SLOTS; slot += 2)
        give(&model.blocks[slot]);
    model.creations = 0;
    take(0, CARD / 2);
    ck_assert(model.blocks[0] && model.creations == 0);
    uint64_t calls = model.calls;
    take(2, 1);
    ck_assert(!model.blocks[2] && model.calls == calls);
}
END_TEST

START_TEST(the_pages_of_an_exported_block_never_move_to_another)
{
    start(CARD);
    for (int slot = 0; slot < SLOTS; slot++)
        take(slot, CARD / SLOTS);
    give(&model.blocks[0]);
    give(&model.blocks[2]);
    model.exported = &model.blocks[SLOTS - 2];
    take(0, 2 * CARD / SLOTS);
    ck_assert(model.blocks[0] && !*model.exported);
    check();
}
END_TEST

START_TEST(a_large_block_takes_few_handles)
{
    start(LARGE_CARD);
    take(0, 3 * VP_MIB);
    model.creations = 0;
    take(1, 2 * VP_GIB + (uint64_t)_i * 12345);
    ck_assert_uint_le(model.creations, 18);
}
END_TEST

static uint64_t idle_after_a_use_of(uint64_t size, int64_t from, int64_t until)
{
    take(0, size);
    for (int64_t now = from; now < until; now++)
        vp_vmm_advance(&pool, now);
    give(&model.blocks[0]);
    vp_vmm_trim_surplus(&pool, LARGE_CARD);
    return model.owned;
}

START_TEST(room_is_earned_by_coming_back_soon_and_lapses)
{
    start(LARGE_CARD);
    ck_assert_uint_eq(idle_after_a_use_of(VP_GIB, 0, 1), VP_POOL_ALLOWANCE);
    ck_assert_uint_eq(idle_after_a_use_of(VP_GIB, 1, 2), VP_GIB);
    ck_assert_uint_eq(idle_after_a_use_of(3 * VP_GIB, 2, 3), VP_GIB + VP_POOL_ALLOWANCE);
    ck_assert_uint_eq(idle_after_a_use_of(3 * VP_GIB, 3, 3 + 2 * DECAY), VP_POOL_ALLOWANCE);
    for (int round = 0; round < 3; round++)
        ck_assert_uint_eq(idle_after_a_use_of(5 * VP_GIB, 0, 0), VP_POOL_ALLOWANCE);
}
END_TEST

START_TEST(free_pages_go_after_the_decay_and_not_before)
{
    start(LARGE_CARD);
    idle_after_a_use_of(8 * VP_MIB, 0, 1 + 37 * _i);
    int64_t age = 0;
    while (!pool.may_have_stale_pages)
        vp_vmm_advance(&pool, 37 * _i + ++age);
    ck_assert(age >= DECAY && age <= DECAY * 4 / 3);
    ck_assert(vp_vmm_trim_stale(&pool) && model.owned == 0);
}
END_TEST

static void tear_down(void)
{
    vp_vmm_end(&pool);
}

void vp_test_add(TCase *tests)
{
    tcase_add_checked_fixture(tests, NULL, tear_down);
    tcase_add_loop_test(tests, long_random_use_keeps_the_invariants, 0, 4);
    tcase_add_loop_test(tests, so_does_a_failure_of_every_call_in_turn, 0, 4);
    tcase_add_test(tests, free_pages_between_survivors_move_to_a_large_request);
    tcase_add_test(tests, the_pages_of_an_exported_block_never_move_to_another);
    tcase_add_loop_test(tests, a_large_block_takes_few_handles, 0, 2);
    tcase_add_test(tests, room_is_earned_by_coming_back_soon_and_lapses);
    tcase_add_loop_test(tests, free_pages_go_after_the_decay_and_not_before, 0, 5);
}
