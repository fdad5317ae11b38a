#include "base/figures.h"
#include "pool/cache.h"
#include "support/suite.h"

#define DECAY 1000
#define SLOTS 64

static struct vp_cache cache;

static void set_up(void)
{
    cache.most_idle = VP_CACHE_AUTO;
    cache.decay = DECAY;
}

/* Returns whether the block was kept. */
static bool give(struct vp_cache_entry *entry, int64_t now)
{
    bool admitted = vp_cache_admits(&cache, entry, now);
    if (admitted)
        vp_cache_keep(&cache, entry, now);
    else
        vp_cache_note_free(&cache, entry, now);
    return admitted;
}

static bool make_and_give(struct vp_cache_entry *entry, uint64_t need, int64_t now)
{
    vp_cache_adopt(&cache, need, now, entry);
    return give(entry, now);
}

START_TEST(a_large_size_earns_room_only_by_coming_back_soon)
{
    struct vp_cache_entry entry;
    ck_assert(!make_and_give(&entry, VP_GIB, 0));
    ck_assert(!make_and_give(&entry, VP_GIB, DECAY + 1));
    ck_assert(make_and_give(&entry, VP_GIB, DECAY + 2));
    ck_assert_ptr_eq(vp_cache_take(&cache, VP_GIB, 0, DECAY + 3), &entry);
    ck_assert_msg(!give(&entry, 2 * DECAY + 4), "the room must lapse");
}
END_TEST

START_TEST(loans_are_bounded)
{
    struct vp_cache_entry large, larger;
    make_and_give(&large, 2 * VP_MIB, 0);
    make_and_give(&larger, 100 * VP_MIB, 0);
    ck_assert_ptr_null(vp_cache_take(&cache, VP_MIB, 0, 0));
    ck_assert_ptr_null(vp_cache_take(&cache, 48 * VP_MIB, 0, 0));
    ck_assert_ptr_null(vp_cache_take(&cache, 60 * VP_MIB, VP_CACHE_ALLOWANCE - 38 * VP_MIB, 0));
    ck_assert_ptr_eq(vp_cache_take(&cache, 60 * VP_MIB, VP_CACHE_ALLOWANCE - 40 * VP_MIB, 0),
                     &larger);
}
END_TEST

START_TEST(age_evicts_the_oldest_and_pressure_the_largest)
{
    struct vp_cache_entry old, big;
    make_and_give(&old, 512, 0);
    make_and_give(&big, 8 * VP_MIB, 1);
    struct vp_cache_pressure calm = {DECAY - 1, VP_GIB, VP_GIB, VP_GIB}, late = calm, tight = calm;
    late.now++;
    tight.owned = VP_GIB + VP_GIB / 4 + VP_CACHE_ALLOWANCE + 1;
    ck_assert_ptr_null(vp_cache_surplus(&cache, &calm));
    ck_assert_ptr_eq(vp_cache_surplus(&cache, &late), &old);
    ck_assert_ptr_eq(vp_cache_surplus(&cache, &tight), &big);
}
END_TEST

struct model {
    struct vp_cache_entry entries[20000], *live[SLOTS];
    int made;
    uint64_t owned, needed, slack, peak;
};

static void toggle(struct model *model, struct vp_cache_entry **slot, uint64_t need, int64_t now)
{
    struct vp_cache_entry *entry = *slot;
    if (entry) {
        model->needed -= entry->need;
        model->slack -= entry->capacity - entry->need;
        model->owned -= give(entry, now) ? 0 : entry->capacity;
        *slot = NULL;
        return;
    }
    entry = vp_cache_take(&cache, need, model->slack, now);
    if (!entry) {
        entry = &model->entries[model->made++];
        vp_cache_adopt(&cache, need, now, entry);
        model->owned += need;
    }
    ck_assert_uint_ge(entry->capacity, need);
    model->needed += need;
    model->slack += entry->capacity - need;
    model->peak = vp_max(model->peak, model->needed);
    *slot = entry;
}

START_TEST(random_use_keeps_the_rules)
{
    static struct model model;
    uint64_t seed = (uint64_t)_i;
    for (int64_t now = 0; now < VP_TEST_COUNT(model.entries); now++) {
        uint64_t need = vp_footprint((1 + vp_test_random(&seed, 7)) << vp_test_random(&seed, 29));
        toggle(&model, &model.live[vp_test_random(&seed, SLOTS)], need, now);

        struct vp_cache_entry *surplus;
        uint64_t device_free = vp_test_random(&seed, 50) ? 80 * VP_GIB : 0;
        while (
            (surplus = vp_cache_surplus(
                 &cache, &(struct vp_cache_pressure){now, model.owned, model.peak, device_free}))) {
            vp_cache_remove(&cache, surplus);
            model.owned -= surplus->capacity;
        }
        ck_assert_pstr_eq(vp_cache_first_violation(&cache), NULL);
        ck_assert(model.owned == model.needed + model.slack + cache.idle_bytes &&
                  model.slack <= VP_CACHE_ALLOWANCE &&
                  model.owned <= model.peak + model.peak / 4 + VP_CACHE_ALLOWANCE &&
                  cache.idle_bytes <= vp_max(device_free, VP_CACHE_ALLOWANCE) &&
                  (!cache.by_age || now - cache.by_age->idle_since < DECAY));
    }
}
END_TEST

void vp_test_add(TCase *tests)
{
    tcase_add_checked_fixture(tests, set_up, NULL);
    tcase_add_test(tests, a_large_size_earns_room_only_by_coming_back_soon);
    tcase_add_test(tests, loans_are_bounded);
    tcase_add_test(tests, age_evicts_the_oldest_and_pressure_the_largest);
    tcase_add_loop_test(tests, random_use_keeps_the_rules, 0, 3);
}
