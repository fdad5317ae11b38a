/* The vmm pool's invariants. */
#include "pool/pages.h"

struct tally {
    uint64_t taken_bytes, busy_pages;
};

static const char *block_violation(const struct vp_vmm *pool, const struct vp_extent *block)
{
    struct vp_pages touched = vp_pages_touched(block->offset, block->size);
    struct vp_pages covered = vp_pages_covered(block->offset, block->size);
    if (vp_pages_find(pool, touched, VP_PAGE_BUSY, false) != touched.end)
        return "a block touches a page that counts as free";
    if (vp_pages_find(pool, touched, VP_PAGE_READY, false) != touched.end)
        return "a block has no memory behind it";
    const uint64_t edges[] = {touched.first, covered.first, covered.end, touched.end};
    for (size_t at = 0; at < sizeof edges / sizeof *edges; at++) {
        if (vp_page_is(pool, edges[at], VP_PAGE_INNER))
            return "a handle of several pages lies partly in a block";
    }
    return NULL;
}

static const char *heap_violation(const struct vp_vmm *pool, const struct vp_heap *heap,
                                  struct tally *tally)
{
    const char *violation = vp_fit_first_violation(&heap->fit);
    uint64_t counted_to = 0;
    for (const struct vp_extent *at = heap->fit.first; at && !violation; at = at->after) {
        if (at->is_free)
            continue;
        struct vp_pages touched = vp_pages_touched(at->offset, at->size);
        tally->taken_bytes += at->size;
        tally->busy_pages += touched.end - vp_max(touched.first, counted_to);
        counted_to = touched.end;
        violation = touched.end > heap->end_page ? "a block lies past its heap's end"
                                                 : block_violation(pool, at);
    }
    return violation;
}

const char *vp_vmm_first_violation(const struct vp_vmm *pool)
{
    struct tally tally = {0};
    uint64_t busy = 0, spare = 0, unearned = 0;
    for (int kind = 0; kind < VP_HEAPS; kind++) {
        const char *violation = heap_violation(pool, &pool->heaps[kind], &tally);
        if (violation)
            return violation;
        VP_EACH_GROUP (page, vp_heap_pages(&pool->heaps[kind])) {
            const struct vp_page_group *group = vp_group_of(pool, page);
            if ((group->is[VP_PAGE_READY] | group->is[VP_PAGE_INNER]) & ~group->is[VP_PAGE_MAPPED])
                return "a page that is not mapped has a handle's flags";
            busy += vp_bit_count(group->is[VP_PAGE_BUSY]);
            spare += vp_bit_count(vp_group_spare(group));
            unearned += vp_bit_count(vp_group_spare(group) & ~group->is[VP_PAGE_EARNED]);
        }
    }
    if (tally.taken_bytes != pool->taken_bytes)
        return "taken_bytes is wrong";
    if (tally.busy_pages != busy || busy != pool->busy_pages)
        return "a page that no block touches counts as busy";
    return spare == pool->spare_pages && unearned == pool->unearned_pages
               ? NULL
               : "the count of spare pages is wrong";
}
