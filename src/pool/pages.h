/* The vmm pool's page table, a bit a page. For src/pool alone. */
#ifndef VP_POOL_PAGES_H
#define VP_POOL_PAGES_H

#include "base/figures.h"
#include "base/hot.h"
#include "pool/vmm.h"

#include <stddef.h>

#define VP_GROUP_PAGES 64
#define VP_PERIODS 4

enum vp_page_flag {
    VP_PAGE_BUSY,
    VP_PAGE_MAPPED,
    VP_PAGE_READY,  /* and has its access rights */
    VP_PAGE_INNER,  /* in the same handle as the page before */
    VP_PAGE_SEAM,   /* a handle has had to start here, and probably will again */
    VP_PAGE_FREED,  /* within the decay */
    VP_PAGE_EARNED, /* within the decay, asked for again while it counted as freed */
    VP_PAGE_FLAGS
};

struct vp_page_group {
    uint64_t is[VP_PAGE_FLAGS];
    uint64_t freed_in[VP_PERIODS], earned_in[VP_PERIODS];
};

struct vp_pages {
    uint64_t first, end;
};

static inline struct vp_pages vp_pages_touched(uint64_t offset, uint64_t size)
{
    return (struct vp_pages){offset / VP_PAGE, (offset + size + VP_PAGE - 1) / VP_PAGE};
}

/* Empty, with its end perhaps before its first, if no page is covered whole. */
static inline struct vp_pages vp_pages_covered(uint64_t offset, uint64_t size)
{
    return (struct vp_pages){(offset + VP_PAGE - 1) / VP_PAGE, (offset + size) / VP_PAGE};
}

static inline struct vp_page_group *vp_group_of(const struct vp_vmm *pool, uint64_t page)
{
    return &pool->groups[page / VP_GROUP_PAGES];
}

static inline bool vp_page_is(const struct vp_vmm *pool, uint64_t page, enum vp_page_flag flag)
{
    return vp_group_of(pool, page)->is[flag] >> page % VP_GROUP_PAGES & 1;
}

/* The bits from `page` to `end` that lie in the page's group. */
static inline uint64_t vp_group_mask(uint64_t page, uint64_t end)
{
    uint64_t count = vp_min(end - page, VP_GROUP_PAGES);
    return UINT64_MAX >> (VP_GROUP_PAGES - count) << page % VP_GROUP_PAGES;
}

/* NOLINTBEGIN(bugprone-macro-parentheses): this declares a variable */
#define VP_EACH_GROUP(page, pages)                                                                 \
    for (uint64_t page = (pages).first; page < (pages).end;                                        \
         page = (page | (VP_GROUP_PAGES - 1)) + 1)
/* NOLINTEND(bugprone-macro-parentheses) */

static inline uint64_t vp_bit_count(uint64_t bits)
{
    return bits ? (uint64_t)__builtin_popcountll(bits) : 0;
}

static inline uint64_t vp_group_spare(const struct vp_page_group *group)
{
    return group->is[VP_PAGE_MAPPED] & ~group->is[VP_PAGE_BUSY];
}

static inline struct vp_pages vp_heap_pages(const struct vp_heap *heap)
{
    return (struct vp_pages){heap->first_page, heap->end_page};
}

/* Keeps the counts of spare pages right. Not for VP_PAGE_BUSY. */
void vp_pages_set(struct vp_vmm *pool, struct vp_pages pages, enum vp_page_flag flag, bool value);

uint64_t vp_pages_count(const struct vp_vmm *pool, struct vp_pages pages, enum vp_page_flag flag);

/* The first page with that value, or else the end. */
uint64_t vp_pages_find(const struct vp_vmm *pool, struct vp_pages pages, enum vp_page_flag flag,
                       bool value);

/* The pages of the handle that holds, or before an evacuation held, this one. */
struct vp_pages vp_handle_pages(const struct vp_vmm *pool, uint64_t page);

/* Serial: puts memory behind a block that has just been taken. */
enum vp_pool_status vp_pages_back(struct vp_vmm *pool, const struct vp_extent *extent);

#endif
