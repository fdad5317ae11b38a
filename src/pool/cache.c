/* The cache pool: whole blocks of the driver's, kept in one bin for each rounded size. */
#include "base/hot.h"
#include "base/table.h"
#include "pool/pool.h"

#include <stdlib.h>

#define LARGEST_BLOCK (256 * VP_GIB)
#define SMALL_BINS (VP_LARGEST_SMALL / VP_SMALL_GRANULE)
#define BINS (SMALL_BINS + LARGEST_BLOCK / VP_LARGE_GRANULE)
#define WORDS (BINS / 64)
#define TOP_WORDS ((WORDS + 63) / 64)

struct bin {
    struct vp_pool_block *idle;
    int64_t last_free;
    uint64_t unanswered_frees; /* recent frees of this size that no request has followed */
};

/* Large, and mostly untouched. */
struct cache {
    struct vp_pool pool;
    uint64_t idle_bytes;
    uint64_t burst_bytes; /* freed since the last request */
    struct vp_pool_block *by_age;
    struct vp_pool_block *unwanted; /* idle, but in no bin: they only wait to be released */
    uint64_t used_words[TOP_WORDS]; /* a bit for each word of the next that is not 0 */
    uint64_t used_bins[WORDS];
    struct bin bins[BINS];
};

static struct cache *cache_of(const struct vp_pool *pool)
{
    return VP_CONTAINER(pool, struct cache, pool);
}

static uint64_t footprint_of(const struct vp_pool_block *block)
{
    return vp_footprint(block->block.range.size);
}

static size_t bin_of(uint64_t footprint)
{
    return footprint <= VP_LARGEST_SMALL ? footprint / VP_SMALL_GRANULE - 1
                                         : SMALL_BINS + footprint / VP_LARGE_GRANULE - 1;
}

static uint64_t bit(size_t index)
{
    return UINT64_C(1) << index % 64;
}

static size_t highest_bit(uint64_t word)
{
    return 63 - (size_t)__builtin_clzll(word);
}

static struct vp_pool *create(const struct vp_pool_setup *setup)
{
    struct cache *cache = calloc(1, sizeof *cache);
    if (cache)
        cache->pool = (struct vp_pool){&vp_cache_pool, .setup = *setup};
    return cache ? &cache->pool : NULL;
}

static void destroy(struct vp_pool *pool)
{
    free(cache_of(pool));
}

static void remove_from_bin(struct cache *cache, struct vp_pool_block *block)
{
    size_t bin = bin_of(footprint_of(block));
    DL_DELETE(cache->bins[bin].idle, block);
    DL_DELETE2(cache->by_age, block, older, newer);
    if (!cache->bins[bin].idle)
        cache->used_bins[bin / 64] &= ~bit(bin);
    if (!cache->used_bins[bin / 64])
        cache->used_words[bin / 64 / 64] &= ~bit(bin / 64);
}

static void forget(struct vp_pool *pool, struct vp_pool_block *block)
{
    struct cache *cache = cache_of(pool);
    if (block->is_reusable)
        remove_from_bin(cache, block);
    else
        DL_DELETE(cache->unwanted, block);
    cache->idle_bytes -= footprint_of(block);
}

/* Keeping a block pays only where a request has followed a free of its size, and only for as long
 * as such requests keep coming. */
static int64_t keep_until(const struct vp_pool *pool, struct bin *bin, int64_t now)
{
    if (pool->setup.most_idle != VP_CACHE_AUTO)
        return INT64_MAX;
    bool follows_free = bin->unanswered_frees && now - bin->last_free <= pool->setup.decay;
    bin->unanswered_frees -= follows_free;
    return follows_free || bin->idle ? now + pool->setup.decay : 0;
}

static bool bypasses(const struct vp_pool *pool, uint64_t bytes, bool is_cache_segment)
{
    return bytes > LARGEST_BLOCK || (is_cache_segment && pool->setup.most_idle == VP_CACHE_AUTO);
}

VP_HOT static struct vp_pool_block *take(struct vp_pool *pool, struct vp_pool_request *request)
{
    struct cache *cache = cache_of(pool);
    cache->burst_bytes = 0;
    if (bypasses(pool, request->bytes, request->is_cache_segment))
        return NULL;
    struct bin *bin = &cache->bins[bin_of(vp_footprint(request->bytes))];
    request->keep_until = keep_until(pool, bin, request->now);
    struct vp_pool_block *block = bin->idle;
    if (!block)
        return NULL;
    forget(pool, block);
    block->keep_until = request->keep_until;
    block->block.requested = request->bytes;
    block->block.site = request->site;
    vp_blocks_move_as(pool->setup.blocks, &block->block, false, VP_BLOCK_IDLE, VP_BLOCK_LIVE,
                      VP_CAUSE_POOL_HIT);
    return block;
}

static bool admits(const struct vp_pool *pool, const struct vp_pool_block *block, int64_t now)
{
    return now < block->keep_until && footprint_of(block) <= pool->setup.most_idle &&
           !bypasses(pool, block->block.range.size, block->is_cache_segment);
}

static void note_free(struct vp_pool *pool, const struct vp_pool_block *block, int64_t now)
{
    struct cache *cache = cache_of(pool);
    cache->burst_bytes += footprint_of(block);
    if (bypasses(pool, block->block.range.size, block->is_cache_segment))
        return;
    struct bin *bin = &cache->bins[bin_of(footprint_of(block))];
    if (now - bin->last_free > pool->setup.decay)
        bin->unanswered_frees = 0;
    bin->unanswered_frees++;
    bin->last_free = now;
}

VP_HOT static void put(struct vp_pool *pool, struct vp_pool_block *block, int64_t now)
{
    struct cache *cache = cache_of(pool);
    vp_blocks_put(pool->setup.blocks, &block->block, false, VP_BLOCK_IDLE);
    cache->idle_bytes += footprint_of(block);
    if (!block->is_reusable) {
        DL_APPEND(cache->unwanted, block);
        return;
    }
    size_t bin = bin_of(footprint_of(block));
    block->idle_since = now;
    /* The newest is reused first, so that spare blocks grow old and go. */
    DL_PREPEND(cache->bins[bin].idle, block);
    DL_APPEND2(cache->by_age, block, older, newer);
    cache->used_bins[bin / 64] |= bit(bin);
    cache->used_words[bin / 64 / 64] |= bit(bin / 64);
}

static uint64_t idle_bytes(const struct vp_pool *pool)
{
    return cache_of(pool)->idle_bytes;
}

static uint64_t trapped_bytes(const struct vp_pool *pool)
{
    (void)pool;
    return 0;
}

static void advance(struct vp_pool *pool, int64_t now)
{
    (void)pool, (void)now; /* each block has its own time */
}

static struct vp_pool_block *largest(const struct cache *cache)
{
    for (size_t top = TOP_WORDS; top--;) {
        if (cache->used_words[top]) {
            size_t word = top * 64 + highest_bit(cache->used_words[top]);
            return cache->bins[word * 64 + highest_bit(cache->used_bins[word])].idle->prev;
        }
    }
    return NULL;
}

static bool is_over_bounds(const struct cache *cache, const struct vp_pool_bounds *bounds)
{
    const struct vp_pool_setup *setup = &cache->pool.setup;
    if (cache->idle_bytes > vp_min(bounds->most_idle, setup->most_idle))
        return true;
    if (setup->most_idle != VP_CACHE_AUTO)
        return false;
    const struct vp_account *account = setup->blocks->account;
    uint64_t owned = account->gauges.owned + bounds->coming_bytes;
    uint64_t peak =
        vp_max(account->peak_unpooled, vp_account_unpooled(account) + bounds->coming_bytes);
    uint64_t left_to_others = vp_burst_makes_way(cache->burst_bytes, bounds->room_bytes)
                                  ? 0
                                  : vp_excess(bounds->room_bytes, owned);
    return owned > peak + peak / 4 + VP_POOL_ALLOWANCE ||
           cache->idle_bytes > vp_max(VP_POOL_ALLOWANCE, left_to_others);
}

/* The idle block that should go next, or NULL. */
static struct vp_pool_block *surplus(const struct cache *cache, const struct vp_pool_bounds *bounds)
{
    struct vp_pool_block *oldest = cache->by_age;
    if (cache->unwanted || !oldest)
        return cache->unwanted;
    if (bounds->now - oldest->idle_since >= cache->pool.setup.decay)
        return oldest;
    /* The largest makes the most room for the price of one later miss. */
    return is_over_bounds(cache, bounds) ? largest(cache) : NULL;
}

static bool has_surplus(const struct vp_pool *pool, const struct vp_pool_bounds *bounds)
{
    return surplus(cache_of(pool), bounds);
}

static bool release(struct vp_pool *pool, const struct vp_pool_bounds *bounds)
{
    struct vp_pool_block *list = NULL, *block;
    while ((block = surplus(cache_of(pool), bounds))) {
        forget(pool, block);
        vp_blocks_move(pool->setup.blocks, &block->block, VP_BLOCK_ABSENT, VP_CAUSE_OTHER);
        LL_PREPEND(list, block);
    }
    return !list || pool->setup.backend.free_blocks(pool->setup.backend.self, list);
}

const struct vp_pool_ops vp_cache_pool = {
    .create = create,
    .destroy = destroy,
    .take = take,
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
