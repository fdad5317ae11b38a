#include "pool/pages.h"

static uint64_t unearned_in(const struct vp_page_group *group)
{
    return vp_bit_count(vp_group_spare(group) & ~group->is[VP_PAGE_EARNED]);
}

void vp_pages_set(struct vp_vmm *pool, struct vp_pages pages, enum vp_page_flag flag, bool value)
{
    VP_EACH_GROUP (page, pages) {
        struct vp_page_group *group = vp_group_of(pool, page);
        uint64_t mask = vp_group_mask(page, pages.end);
        pool->spare_pages -= vp_bit_count(vp_group_spare(group));
        pool->unearned_pages -= unearned_in(group);
        group->is[flag] = value ? group->is[flag] | mask : group->is[flag] & ~mask;
        pool->spare_pages += vp_bit_count(vp_group_spare(group));
        pool->unearned_pages += unearned_in(group);
    }
}

uint64_t vp_pages_count(const struct vp_vmm *pool, struct vp_pages pages, enum vp_page_flag flag)
{
    uint64_t count = 0;
    VP_EACH_GROUP (page, pages)
        count += vp_bit_count(vp_group_of(pool, page)->is[flag] & vp_group_mask(page, pages.end));
    return count;
}

uint64_t vp_pages_find(const struct vp_vmm *pool, struct vp_pages pages, enum vp_page_flag flag,
                       bool value)
{
    VP_EACH_GROUP (page, pages) {
        uint64_t bits = vp_group_of(pool, page)->is[flag];
        bits = (value ? bits : ~bits) & vp_group_mask(page, pages.end);
        if (bits)
            return page - page % VP_GROUP_PAGES + (uint64_t)__builtin_ctzll(bits);
    }
    return pages.end;
}

struct vp_pages vp_handle_pages(const struct vp_vmm *pool, uint64_t page)
{
    struct vp_pages pages = {page, page + 1};
    while (vp_page_is(pool, pages.first, VP_PAGE_INNER))
        pages.first--;
    while (vp_page_is(pool, pages.end, VP_PAGE_INNER))
        pages.end++;
    return pages;
}

static bool next_run(const struct vp_vmm *pool, enum vp_page_flag flag, struct vp_run *run)
{
    for (int kind = 0; kind < VP_HEAPS; kind++) {
        struct vp_pages rest = vp_heap_pages(&pool->heaps[kind]);
        rest.first = vp_max(rest.first, (run->offset + run->size) / VP_PAGE);
        rest.first = vp_pages_find(pool, rest, flag, true);
        if (rest.first < rest.end) {
            uint64_t end = vp_pages_find(pool, rest, flag, false);
            *run = (struct vp_run){rest.first * VP_PAGE, (end - rest.first) * VP_PAGE};
            return true;
        }
    }
    return false;
}

bool vp_vmm_next_busy(const struct vp_vmm *pool, struct vp_run *run)
{
    return next_run(pool, VP_PAGE_BUSY, run);
}

bool vp_vmm_next_mapped(const struct vp_vmm *pool, struct vp_run *run)
{
    return next_run(pool, VP_PAGE_MAPPED, run);
}

static void age(struct vp_vmm *pool, struct vp_page_group *group)
{
    group->freed_in[pool->period] = group->earned_in[pool->period] = 0;
    group->is[VP_PAGE_FREED] = group->is[VP_PAGE_EARNED] = 0;
    for (int period = 0; period < VP_PERIODS; period++) {
        group->is[VP_PAGE_FREED] |= group->freed_in[period];
        group->is[VP_PAGE_EARNED] |= group->earned_in[period];
    }
    group->is[VP_PAGE_SEAM] &= group->is[VP_PAGE_BUSY] | group->is[VP_PAGE_FREED];
    pool->unearned_pages += unearned_in(group);
    pool->may_have_stale_pages |= (vp_group_spare(group) & ~group->is[VP_PAGE_FREED]) != 0;
}

void vp_vmm_advance(struct vp_vmm *pool, int64_t now)
{
    int64_t length = pool->decay / (VP_PERIODS - 1);
    if (!pool->period_ends)
        pool->period_ends = now + length;
    if (now < pool->period_ends)
        return;
    /* A late call ends only one period, or what was freed just now would count as old. */
    pool->period_ends =
        now - pool->period_ends < length ? pool->period_ends + length : now + length;
    pool->period = (pool->period + 1) % VP_PERIODS;
    pool->unearned_pages = 0;
    for (int kind = 0; kind < VP_HEAPS; kind++) {
        VP_EACH_GROUP (page, vp_heap_pages(&pool->heaps[kind]))
            age(pool, vp_group_of(pool, page));
    }
}
