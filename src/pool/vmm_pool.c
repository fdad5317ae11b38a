/* The vmm pool behind the pool interface: a record and a ledger entry for each of its extents. */
#include "pool/vmm_pool.h"

#include "base/hot.h"
#include "base/table.h"

#include <stdlib.h>

#define MOST_SPARE_RECORDS 1024

struct vmm_pool {
    struct vp_pool pool;
    struct vp_pool_block *spare_records;
    int spare_record_count;
    struct vp_vmm pages;
};

static struct vmm_pool *state_of(const struct vp_pool *pool)
{
    return VP_CONTAINER(pool, struct vmm_pool, pool);
}

static struct vp_vmm *pages_of(const struct vp_pool *pool)
{
    return &state_of(pool)->pages;
}

struct vp_vmm *vp_vmm_of(struct vp_pool *pool)
{
    return pool && pool->ops == &vp_vmm_pool ? pages_of(pool) : NULL;
}

static void destroy(struct vp_pool *pool)
{
    struct vp_pool_block *record, *next;
    LL_FOREACH_SAFE (state_of(pool)->spare_records, record, next)
        free(record);
    vp_vmm_end(pages_of(pool));
    free(state_of(pool));
}

static struct vp_pool *create(const struct vp_pool_setup *setup)
{
    struct vmm_pool *state = calloc(1, sizeof *state);
    if (!state)
        return NULL;
    struct vp_pool *pool = &state->pool;
    *pool = (struct vp_pool){&vp_vmm_pool, *setup, .span = vp_vmm_span(setup->card_bytes)};
    state->pages.backend = setup->backend;
    state->pages.most_idle = setup->decay ? setup->most_idle : 0;
    state->pages.decay = setup->decay;
    if (vp_vmm_start(&state->pages, setup->card_bytes) &&
        setup->backend.reserve(setup->backend.self, pool->span, &pool->base))
        return pool;
    destroy(pool);
    return NULL;
}

/* NULL, with the extent freed, if the host has no memory for a record. */
static struct vp_pool_block *book(struct vp_pool *pool, const struct vp_pool_request *request,
                                  struct vp_extent *extent, enum vp_cause cause)
{
    struct vmm_pool *state = state_of(pool);
    struct vp_pool_block *block = state->spare_records;
    if (block) {
        state->spare_records = block->next;
        state->spare_record_count--;
    } else if (!(block = calloc(1, pool->setup.record_bytes))) {
        vp_vmm_free(&state->pages, extent);
        return NULL;
    }
    block->block.range.base = pool->base + extent->offset;
    block->block.range.size = extent->size;
    block->block.requested = request->bytes;
    block->block.site = request->site;
    block->block.is_suballocated = true;
    block->is_reusable = true;
    block->placement = extent;
    vp_blocks_move_as(pool->setup.blocks, &block->block, true, VP_BLOCK_ABSENT, VP_BLOCK_LIVE,
                      cause);
    return block;
}

VP_HOT static struct vp_pool_block *take(struct vp_pool *pool, struct vp_pool_request *request)
{
    struct vp_vmm *pages = pages_of(pool);
    struct vp_extent *extent =
        pages->has_exported_pages ? NULL : vp_vmm_take_ready(pages, request->bytes);
    return extent ? book(pool, request, extent, VP_CAUSE_POOL_HIT) : NULL;
}

static bool release_all(struct vp_vmm *pages)
{
    bool is_done = vp_vmm_trim_to(pages, 0);
    pages->has_exported_pages &= !is_done;
    return is_done;
}

static enum vp_pool_status grow(struct vp_pool *pool, const struct vp_pool_request *request,
                                struct vp_pool_block **block)
{
    struct vp_vmm *pages = pages_of(pool);
    if (pages->has_exported_pages && !release_all(pages))
        return VP_POOL_FAILED;
    /* Frees may have made room since the miss. */
    struct vp_extent *extent = vp_vmm_take_ready(pages, request->bytes);
    enum vp_cause cause = extent ? VP_CAUSE_POOL_HIT : VP_CAUSE_POOL_MISS;
    enum vp_pool_status status = extent ? VP_POOL_OK : vp_vmm_take(pages, request->bytes, &extent);
    if (status != VP_POOL_OK)
        return status;
    *block = book(pool, request, extent, cause);
    return *block ? VP_POOL_OK : VP_POOL_FAILED;
}

static bool admits(const struct vp_pool *pool, const struct vp_pool_block *block, int64_t now)
{
    (void)pool, (void)block, (void)now;
    return true;
}

static void note_free(struct vp_pool *pool, const struct vp_pool_block *block, int64_t now)
{
    (void)pool, (void)block, (void)now; /* its pages are marked when they come back */
}

static void forget(struct vp_pool *pool, struct vp_pool_block *block)
{
    vp_vmm_free(pages_of(pool), block->placement);
}

VP_HOT static void put(struct vp_pool *pool, struct vp_pool_block *block, int64_t now)
{
    (void)now;
    struct vmm_pool *state = state_of(pool);
    vp_blocks_put(pool->setup.blocks, &block->block, true, VP_BLOCK_ABSENT);
    forget(pool, block);
    state->pages.has_exported_pages |= !block->is_reusable;
    if (state->spare_record_count == MOST_SPARE_RECORDS) {
        free(block);
        return;
    }
    LL_PREPEND(state->spare_records, block);
    state->spare_record_count++;
}

static uint64_t idle_bytes(const struct vp_pool *pool)
{
    return pages_of(pool)->spare_pages * VP_PAGE;
}

static uint64_t trapped_bytes(const struct vp_pool *pool)
{
    return pages_of(pool)->busy_pages * VP_PAGE - pages_of(pool)->taken_bytes;
}

static void advance(struct vp_pool *pool, int64_t now)
{
    vp_vmm_advance(pages_of(pool), now);
}

static bool has_surplus(const struct vp_pool *pool, const struct vp_pool_bounds *bounds)
{
    const struct vp_vmm *pages = pages_of(pool);
    return pages->spare_pages &&
           (pages->has_exported_pages || pages->may_have_stale_pages ||
            idle_bytes(pool) > bounds->most_idle || vp_vmm_has_surplus(pages, bounds->room_bytes));
}

static bool release(struct vp_pool *pool, const struct vp_pool_bounds *bounds)
{
    struct vp_vmm *pages = pages_of(pool);
    if (pages->has_exported_pages)
        return release_all(pages);
    return vp_vmm_trim_stale(pages) && vp_vmm_trim_surplus(pages, bounds->room_bytes) &&
           vp_vmm_trim_to(pages, bounds->most_idle);
}

const struct vp_pool_ops vp_vmm_pool = {
    .suballocates = true,
    .create = create,
    .destroy = destroy,
    .take = take,
    .grow = grow,
    .admits = admits,
    .note_free = note_free,
    .put = put,
    .forget = forget,
    .idle_bytes = idle_bytes,
    .trapped_bytes = trapped_bytes,
    .advance = advance,
    .has_surplus = has_surplus,
    .release = release,
};
