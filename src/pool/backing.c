/* The vmm pool's handles: made, moved and released. Each flag is cleared before the backend's
 * call and set after it, since other threads take ready pages meanwhile. */
#include "pool/pages.h"

#define LONGEST_HANDLE 64 /* pages */
#define MOST_DONORS_COMPARED 32
#define MOST_PIECES_A_GAP 8

static const struct vp_pages no_pages;

static uint64_t length_of(struct vp_pages pages)
{
    return pages.end - pages.first;
}

static uint64_t bytes_of(struct vp_pages pages)
{
    return length_of(pages) * VP_PAGE;
}

static struct vp_pages inner_of(struct vp_pages pages)
{
    return (struct vp_pages){pages.first + 1, pages.end};
}

static bool unmap(struct vp_vmm *pool, struct vp_pages pages)
{
    vp_pages_set(pool, pages, VP_PAGE_READY, false);
    if (!pool->backend.unmap(pool->backend.self, pages.first * VP_PAGE, bytes_of(pages)))
        return false;
    vp_pages_set(pool, pages, VP_PAGE_MAPPED, false);
    return true;
}

static bool discard(struct vp_vmm *pool, struct vp_pages pages)
{
    if (!unmap(pool, pages))
        return false;
    vp_pages_set(pool, pages, VP_PAGE_INNER, false);
    pool->backend.release(pool->backend.self, pool->handles[pages.first], bytes_of(pages));
    return true;
}

static enum vp_pool_status map(struct vp_vmm *pool, struct vp_pages pages, uint64_t handle)
{
    const struct vp_pool_backend *backend = &pool->backend;
    if (!backend->map(backend->self, pages.first * VP_PAGE, bytes_of(pages), handle)) {
        backend->release(backend->self, handle, bytes_of(pages));
        return VP_POOL_FAILED;
    }
    pool->handles[pages.first] = handle;
    vp_pages_set(pool, pages, VP_PAGE_MAPPED, true);
    vp_pages_set(pool, inner_of(pages), VP_PAGE_INNER, true);
    return VP_POOL_OK;
}

static enum vp_pool_status create(struct vp_vmm *pool, struct vp_pages pages)
{
    uint64_t handle;
    enum vp_pool_status status = pool->backend.create(pool->backend.self, bytes_of(pages), &handle);
    return status == VP_POOL_OK ? map(pool, pages, handle) : status;
}

static enum vp_pool_status move(struct vp_vmm *pool, struct vp_pages from, uint64_t to)
{
    if (!unmap(pool, from))
        return VP_POOL_FAILED;
    vp_pages_set(pool, from, VP_PAGE_INNER, false);
    return map(pool, (struct vp_pages){to, to + length_of(from)}, pool->handles[from.first]);
}

/* One call for all. The pages between the first and the last that lack rights are the caller's. */
static enum vp_pool_status grant(struct vp_vmm *pool, struct vp_pages pages)
{
    pages.first = vp_pages_find(pool, pages, VP_PAGE_READY, false);
    if (pages.first == pages.end)
        return VP_POOL_OK;
    while (vp_page_is(pool, pages.end - 1, VP_PAGE_READY))
        pages.end--;
    if (!pool->backend.grant(pool->backend.self, pages.first * VP_PAGE, bytes_of(pages)))
        return VP_POOL_FAILED;
    vp_pages_set(pool, pages, VP_PAGE_READY, true);
    return VP_POOL_OK;
}

/* The highest spare handle below `end` with a page that lacks the flag. */
static struct vp_pages spare_below(const struct vp_vmm *pool, const struct vp_heap *heap,
                                   uint64_t end, enum vp_page_flag lacking)
{
    while (end > heap->first_page) {
        uint64_t start = (end - 1) - (end - 1) % VP_GROUP_PAGES;
        const struct vp_page_group *group = vp_group_of(pool, start);
        uint64_t bits = vp_group_spare(group) & ~group->is[lacking] & vp_group_mask(start, end);
        if (bits)
            return vp_handle_pages(pool, start + 63 - (uint64_t)__builtin_clzll(bits));
        end = start;
    }
    return no_pages;
}

/* With VP_PAGE_BUSY, any spare handle. High ones go first, since blocks are placed there last. */
VP_APART static struct vp_pages spare_lacking(const struct vp_vmm *pool, enum vp_page_flag flag)
{
    struct vp_pages found = no_pages;
    for (int kind = VP_HEAPS; kind-- && !found.end;)
        found = spare_below(pool, &pool->heaps[kind], pool->heaps[kind].end_page, flag);
    return found;
}

/* A spare handle that fills a good part of the gap. Many small ones would cost a call each at
 * every later move, and are better exchanged for one new one. */
static struct vp_pages donor_for(const struct vp_vmm *pool, struct vp_pages gap)
{
    bool is_large = gap.first >= pool->heaps[VP_HEAP_LARGE].first_page;
    const struct vp_heap *heap = &pool->heaps[is_large ? VP_HEAP_LARGE : VP_HEAP_SMALL];
    struct vp_pages best = no_pages, next = {heap->end_page, 0};
    for (int left = MOST_DONORS_COMPARED; left-- && length_of(best) < length_of(gap);) {
        next = spare_below(pool, heap, next.first, VP_PAGE_BUSY);
        if (length_of(next) <= length_of(gap) && length_of(next) > length_of(best))
            best = next;
    }
    return MOST_PIECES_A_GAP * length_of(best) >= length_of(gap) ? best : no_pages;
}

static struct vp_pages first_gap(const struct vp_vmm *pool, struct vp_pages pages)
{
    struct vp_pages gap = {vp_pages_find(pool, pages, VP_PAGE_MAPPED, false), pages.end};
    gap.end = vp_min(gap.end, gap.first + LONGEST_HANDLE);
    gap.end = vp_pages_find(pool, gap, VP_PAGE_MAPPED, true);
    gap.end = vp_pages_find(pool, inner_of(gap), VP_PAGE_SEAM, true);
    return gap;
}

/* `lacking` pages must come from spare handles. */
static enum vp_pool_status fill(struct vp_vmm *pool, struct vp_pages pages, uint64_t lacking)
{
    enum vp_pool_status status = VP_POOL_OK;
    struct vp_pages gap;
    while (status == VP_POOL_OK && (gap = first_gap(pool, pages)).first < pages.end) {
        pages.first = gap.first;
        struct vp_pages donor =
            lacking && !pool->has_exported_pages ? donor_for(pool, gap) : no_pages;
        if (donor.end) {
            status = move(pool, donor, gap.first);
        } else if (lacking && (donor = spare_lacking(pool, VP_PAGE_BUSY)).end) {
            status = discard(pool, donor) ? VP_POOL_OK : VP_POOL_FAILED;
        } else if ((status = create(pool, gap)) == VP_POOL_NO_MEMORY && pool->spare_pages) {
            lacking = length_of(gap); /* others have taken the room meanwhile */
            status = VP_POOL_OK;
        }
        lacking = vp_excess(lacking, length_of(donor));
    }
    return status;
}

enum vp_pool_status vp_pages_back(struct vp_vmm *pool, const struct vp_extent *extent)
{
    struct vp_pages pages = vp_pages_touched(extent->offset, extent->size);
    struct vp_pages covered = vp_pages_covered(extent->offset, extent->size);
    uint64_t room = pool->backend.room(pool->backend.self) / VP_PAGE;
    if (length_of(pages) - vp_pages_count(pool, pages, VP_PAGE_MAPPED) > room + pool->spare_pages)
        return VP_POOL_NO_MEMORY;

    const uint64_t seams[] = {pages.first, covered.first, covered.end, pages.end};
    for (size_t at = 0; at < sizeof seams / sizeof *seams; at++) {
        vp_pages_set(pool, (struct vp_pages){seams[at], seams[at] + 1}, VP_PAGE_SEAM, true);
        if (!vp_page_is(pool, seams[at], VP_PAGE_INNER))
            continue;
        struct vp_pages across = vp_handle_pages(pool, seams[at]);
        if (!discard(pool, across))
            return VP_POOL_FAILED;
        room += length_of(across);
    }
    uint64_t absent = length_of(pages) - vp_pages_count(pool, pages, VP_PAGE_MAPPED);
    enum vp_pool_status status = fill(pool, pages, vp_excess(absent, room));
    return status == VP_POOL_OK ? grant(pool, pages) : status;
}

static struct vp_pages surplus_of(const struct vp_vmm *pool, uint64_t room_bytes)
{
    uint64_t spare = pool->spare_pages * VP_PAGE;
    if (pool->most_idle != VP_CACHE_AUTO)
        return spare > pool->most_idle ? spare_lacking(pool, VP_PAGE_BUSY) : no_pages;
    if (pool->unearned_pages * VP_PAGE > VP_POOL_ALLOWANCE)
        return spare_lacking(pool, VP_PAGE_EARNED);
    if (spare > VP_POOL_ALLOWANCE && vp_burst_makes_way(pool->burst_bytes, room_bytes))
        return spare_lacking(pool, VP_PAGE_BUSY);
    return no_pages;
}

bool vp_vmm_has_surplus(const struct vp_vmm *pool, uint64_t room_bytes)
{
    return surplus_of(pool, room_bytes).end;
}

bool vp_vmm_trim_stale(struct vp_vmm *pool)
{
    struct vp_pages handle;
    while (pool->may_have_stale_pages && (handle = spare_lacking(pool, VP_PAGE_FREED)).end) {
        if (!discard(pool, handle))
            return false;
    }
    pool->may_have_stale_pages = false;
    return true;
}

bool vp_vmm_trim_surplus(struct vp_vmm *pool, uint64_t room_bytes)
{
    struct vp_pages handle;
    while ((handle = surplus_of(pool, room_bytes)).end) {
        if (!discard(pool, handle))
            return false;
    }
    return true;
}

bool vp_vmm_trim_to(struct vp_vmm *pool, uint64_t kept_bytes)
{
    while (pool->spare_pages * VP_PAGE > kept_bytes) {
        if (!discard(pool, spare_lacking(pool, VP_PAGE_BUSY)))
            return false;
    }
    return true;
}

/* Busy pages keep their layout, for restoring. */
bool vp_vmm_evacuate(struct vp_vmm *pool)
{
    bool is_empty = vp_vmm_trim_to(pool, 0);
    for (struct vp_run run = {0}; vp_vmm_next_busy(pool, &run);) {
        struct vp_pages pages = vp_pages_touched(run.offset, run.size), handle;
        for (; pages.first < pages.end; pages.first = handle.end) {
            handle = vp_handle_pages(pool, pages.first);
            if (!vp_page_is(pool, handle.first, VP_PAGE_MAPPED))
                continue;
            if (unmap(pool, handle))
                pool->backend.release(pool->backend.self, pool->handles[handle.first],
                                      bytes_of(handle));
            else
                is_empty = false;
        }
    }
    return is_empty;
}

enum vp_pool_status vp_vmm_restore(struct vp_vmm *pool)
{
    enum vp_pool_status status = VP_POOL_OK;
    for (struct vp_run run = {0}; status == VP_POOL_OK && vp_vmm_next_busy(pool, &run);) {
        struct vp_pages pages = vp_pages_touched(run.offset, run.size), handle;
        for (uint64_t page = pages.first; status == VP_POOL_OK && page < pages.end;
             page = handle.end) {
            handle = vp_handle_pages(pool, page);
            if (!vp_page_is(pool, page, VP_PAGE_MAPPED))
                status = create(pool, handle);
        }
        if (status == VP_POOL_OK)
            status = grant(pool, pages);
    }
    return status;
}
