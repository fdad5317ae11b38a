/* Where blocks go. backing.c puts memory behind them. */
#include "pool/pages.h"

#include <stdlib.h>

#define GROUP_BYTES (VP_GROUP_PAGES * VP_PAGE)
#define LARGE_HEAP_CARDS 4 /* holes cost addresses alone */
#define MOST_PADDING (8 * VP_MIB)

static uint64_t round_up(uint64_t bytes, uint64_t unit)
{
    return (bytes + unit - 1) / unit * unit;
}

uint64_t vp_vmm_span(uint64_t card_bytes)
{
    return (1 + LARGE_HEAP_CARDS) * round_up(card_bytes, GROUP_BYTES);
}

static bool start_heap(struct vp_heap *heap, uint64_t offset, uint64_t size)
{
    heap->first_page = heap->end_page = offset / VP_PAGE;
    return vp_fit_start(&heap->fit, offset, size);
}

bool vp_vmm_start(struct vp_vmm *pool, uint64_t card_bytes)
{
    uint64_t card = round_up(card_bytes, GROUP_BYTES), span = vp_vmm_span(card_bytes);
    if (!card_bytes || card_bytes > VP_FIT_MOST_BYTES / LARGE_HEAP_CARDS)
        return false;
    pool->groups = calloc(span / GROUP_BYTES + 1, sizeof *pool->groups);
    pool->handles = calloc(span / VP_PAGE, sizeof *pool->handles);
    if (pool->groups && pool->handles && start_heap(&pool->heaps[VP_HEAP_SMALL], 0, card) &&
        start_heap(&pool->heaps[VP_HEAP_LARGE], card, span - card))
        return true;
    vp_vmm_end(pool);
    return false;
}

void vp_vmm_end(struct vp_vmm *pool)
{
    for (int kind = 0; kind < VP_HEAPS; kind++)
        vp_fit_end(&pool->heaps[kind].fit);
    free(pool->groups);
    free(pool->handles);
    pool->groups = NULL;
    pool->handles = NULL;
}

static struct vp_heap *heap_for(struct vp_vmm *pool, uint64_t size)
{
    return &pool->heaps[size > VP_LARGEST_SMALL ? VP_HEAP_LARGE : VP_HEAP_SMALL];
}

struct place {
    struct vp_heap *heap;
    struct vp_extent *hole; /* NULL if the addresses have run out */
    uint64_t offset, size;
};

/* The driver starts every large block on a page, which can waste nearly a page each. */
static bool is_to_be_aligned(const struct vp_vmm *pool, uint64_t size)
{
    uint64_t padding = pool->busy_pages * VP_PAGE - pool->taken_bytes;
    return size % VP_PAGE == 0 || (size > VP_LARGEST_SMALL && padding <= MOST_PADDING);
}

static struct place find_place(struct vp_vmm *pool, uint64_t bytes)
{
    struct place place = {heap_for(pool, bytes), .size = round_up(bytes, VP_FIT_UNIT)};
    place.hole = place.size ? vp_fit_find(&place.heap->fit, place.size) : NULL;
    if (!place.hole)
        return place;
    place.offset = place.hole->offset;
    if (place.offset % VP_PAGE && is_to_be_aligned(pool, place.size)) {
        if (round_up(place.offset, VP_PAGE) + place.size > place.offset + place.hole->size)
            place.hole = vp_fit_find(&place.heap->fit, place.size + VP_PAGE);
        place.offset = place.hole ? round_up(place.hole->offset, VP_PAGE) : 0;
    }
    return place;
}

static bool is_ready(const struct vp_vmm *pool, struct place place)
{
    struct vp_pages touched = vp_pages_touched(place.offset, place.size);
    struct vp_pages covered = vp_pages_covered(place.offset, place.size);
    VP_EACH_GROUP (page, touched) {
        if (~vp_group_of(pool, page)->is[VP_PAGE_READY] & vp_group_mask(page, touched.end))
            return false;
    }
    return !(vp_page_is(pool, touched.first, VP_PAGE_INNER) ||
             vp_page_is(pool, touched.end, VP_PAGE_INNER) ||
             vp_page_is(pool, covered.first, VP_PAGE_INNER) ||
             vp_page_is(pool, covered.end, VP_PAGE_INNER));
}

static struct vp_extent *occupy(struct vp_vmm *pool, struct place place)
{
    struct vp_extent *extent = vp_fit_take(&place.heap->fit, place.hole, place.offset, place.size);
    if (!extent)
        return NULL;
    struct vp_pages pages = vp_pages_touched(place.offset, place.size);
    pages.first += vp_page_is(pool, pages.first, VP_PAGE_BUSY);
    pages.end -= pages.first < pages.end && vp_page_is(pool, pages.end - 1, VP_PAGE_BUSY);
    VP_EACH_GROUP (page, pages) {
        struct vp_page_group *group = vp_group_of(pool, page);
        uint64_t mask = vp_group_mask(page, pages.end), earned = mask & group->is[VP_PAGE_FREED];
        uint64_t absent = mask & ~group->is[VP_PAGE_MAPPED];
        pool->spare_pages += vp_bit_count(absent);
        pool->unearned_pages -= vp_bit_count(mask & ~absent & ~group->is[VP_PAGE_EARNED]);
        group->is[VP_PAGE_BUSY] |= mask;
        group->is[VP_PAGE_EARNED] |= earned;
        group->earned_in[pool->period] |= earned;
    }
    pool->spare_pages -= pages.end - pages.first;
    pool->busy_pages += pages.end - pages.first;
    pool->taken_bytes += place.size;
    pool->burst_bytes = 0;
    return extent;
}

struct vp_extent *vp_vmm_take_ready(struct vp_vmm *pool, uint64_t bytes)
{
    struct place place = find_place(pool, bytes);
    return place.hole && is_ready(pool, place) ? occupy(pool, place) : NULL;
}

static void vacate(struct vp_vmm *pool, struct vp_extent *extent)
{
    struct vp_pages pages = vp_pages_touched(extent->offset, extent->size);
    pool->taken_bytes -= extent->size;
    const struct vp_extent *hole = vp_fit_free(&heap_for(pool, extent->size)->fit, extent);
    struct vp_pages vacant = vp_pages_covered(hole->offset, hole->size);
    pages.first = vp_max(pages.first, vacant.first);
    pages.end = vp_max(pages.first, vp_min(pages.end, vacant.end));
    VP_EACH_GROUP (page, pages) {
        struct vp_page_group *group = vp_group_of(pool, page);
        uint64_t mask = vp_group_mask(page, pages.end), absent = mask & ~group->is[VP_PAGE_MAPPED];
        pool->spare_pages -= vp_bit_count(absent);
        pool->unearned_pages += vp_bit_count(mask & ~absent & ~group->is[VP_PAGE_EARNED]);
        group->is[VP_PAGE_BUSY] &= ~mask;
        group->is[VP_PAGE_FREED] |= mask & ~absent;
        group->freed_in[pool->period] |= mask & ~absent;
    }
    pool->spare_pages += pages.end - pages.first;
    pool->busy_pages -= pages.end - pages.first;
}

void vp_vmm_free(struct vp_vmm *pool, struct vp_extent *extent)
{
    pool->burst_bytes += extent->size;
    vacate(pool, extent);
}

enum vp_pool_status vp_vmm_take(struct vp_vmm *pool, uint64_t bytes, struct vp_extent **extent)
{
    struct place place = find_place(pool, bytes);
    *extent = place.hole ? occupy(pool, place) : NULL;
    if (!*extent)
        return VP_POOL_FAILED;
    place.heap->end_page =
        vp_max(place.heap->end_page, vp_pages_touched(place.offset, place.size).end);
    enum vp_pool_status status = is_ready(pool, place) ? VP_POOL_OK : vp_pages_back(pool, *extent);
    if (status != VP_POOL_OK) {
        vacate(pool, *extent);
        *extent = NULL;
    }
    return status;
}
