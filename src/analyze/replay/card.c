#include "analyze/replay/card.h"

#include "analyze/model/model.h"
#include "ledger/pool_handles.h"

#include <stdlib.h>

#define TICKS_A_DECAY 4

struct vp_card {
    struct vp_card_setup setup;
    int64_t now, next_tick;
    uint64_t driver_calls, next_address;
    struct vp_account account;
    struct vp_blocks blocks;
    struct vp_pool *pool; /* or NULL */
};

static uint64_t room(void *self)
{
    const struct vp_card *card = self;
    return vp_excess(card->setup.memory_bytes, card->account.gauges.owned);
}

static bool call(struct vp_card *card, struct vp_change change)
{
    card->driver_calls++;
    vp_account_apply(&card->account, &change);
    return true;
}

static enum vp_pool_status create(void *self, uint64_t bytes, uint64_t *handle)
{
    *handle = 0;
    return bytes <= room(self) && call(self, vp_pool_created(0, bytes)) ? VP_POOL_OK
                                                                        : VP_POOL_NO_MEMORY;
}

static bool map(void *self, uint64_t offset, uint64_t bytes, uint64_t handle)
{
    (void)handle;
    return call(self, vp_pool_mapped(offset, bytes));
}

static bool grant(void *self, uint64_t offset, uint64_t bytes)
{
    (void)offset, (void)bytes;
    return call(self, (struct vp_change){.cause = VP_CAUSE_OTHER});
}

static bool unmap(void *self, uint64_t offset, uint64_t bytes)
{
    return call(self, vp_pool_unmapped(offset, bytes));
}

static void release(void *self, uint64_t handle, uint64_t bytes)
{
    call(self, vp_pool_released(handle, bytes));
}

static bool reserve(void *self, uint64_t bytes, uint64_t *base)
{
    struct vp_card *card = self;
    *base = card->next_address;
    card->next_address += bytes;
    return true;
}

static bool free_blocks(void *self, struct vp_pool_block *list)
{
    struct vp_card *card = self;
    for (struct vp_pool_block *next; list; list = next) {
        next = list->next;
        card->driver_calls++;
        free(list);
    }
    return true;
}

struct vp_card *vp_card_open(struct vp_card_setup setup)
{
    struct vp_card *card = vp_model_allocate(sizeof *card);
    card->setup = setup;
    vp_blocks_start(&card->blocks, &card->account);
    const struct vp_pool_ops *ops = vp_pool_ops_of(setup.pool);
    if (!ops || (!ops->suballocates && (!setup.most_idle || !setup.decay_ns)))
        return card;
    card->pool = ops->create(&(struct vp_pool_setup){
        .blocks = &card->blocks,
        .backend = {room, create, map, grant, unmap, release, reserve, free_blocks, card},
        .record_bytes = sizeof(struct vp_pool_block),
        .card_bytes = setup.memory_bytes,
        .most_idle = setup.most_idle,
        .decay = setup.decay_ns,
    });
    if (!card->pool)
        vp_model_out_of_memory();
    return card;
}

void vp_card_close(struct vp_card *card)
{
    for (struct vp_block *block = card->blocks.all, *next; block; block = next) {
        next = block->next;
        free(block);
    }
    vp_blocks_end(&card->blocks);
    if (card->pool)
        card->pool->ops->destroy(card->pool);
    free(card);
}

/* Releases what the pool's rules do not let it keep, and at least `wanted_bytes`. */
static void reclaim(struct vp_card *card, uint64_t coming_bytes, uint64_t wanted_bytes)
{
    struct vp_pool *pool = card->pool;
    if (pool)
        pool->ops->release(
            pool, &(struct vp_pool_bounds){card->now, card->setup.memory_bytes, coming_bytes,
                                           vp_excess(pool->ops->idle_bytes(pool), wanted_bytes)});
}

static struct vp_pool_block *ask_driver(struct vp_card *card, const struct vp_pool_request *request,
                                        bool is_reusable)
{
    uint64_t footprint = vp_footprint(request->bytes);
    if (footprint <= card->setup.memory_bytes)
        reclaim(card, footprint, 0);
    card->driver_calls++;
    if (footprint > room(card)) {
        reclaim(card, 0, footprint);
        if (footprint > room(card))
            return NULL;
        card->driver_calls++;
    }
    struct vp_pool_block *block = vp_model_allocate(sizeof *block);
    vp_pool_adopt(&card->blocks, request, card->next_address++, is_reusable, block);
    return block;
}

struct vp_pool_block *vp_card_alloc(struct vp_card *card, uint64_t bytes, bool pooled)
{
    struct vp_pool *pool = pooled && bytes <= card->setup.memory_bytes ? card->pool : NULL;
    struct vp_pool_request request = {bytes, .now = card->now};
    struct vp_pool_block *block = pool ? pool->ops->take(pool, &request) : NULL;
    bool suballocates = pool && pool->ops->suballocates;
    if (!block && suballocates)
        pool->ops->grow(pool, &request, &block);
    return block ? block : ask_driver(card, &request, pool && !suballocates);
}

void vp_card_free(struct vp_card *card, struct vp_pool_block *block)
{
    struct vp_pool *pool = block->is_reusable ? card->pool : NULL;
    if (pool)
        pool->ops->note_free(pool, block, card->now);
    if (pool && pool->ops->admits(pool, block, card->now)) {
        pool->ops->put(pool, block, card->now);
    } else {
        card->driver_calls++;
        vp_blocks_move(&card->blocks, &block->block, VP_BLOCK_ABSENT, VP_CAUSE_FREE);
        free(block);
    }
    reclaim(card, 0, 0);
}

void vp_card_advance(struct vp_card *card, int64_t now)
{
    int64_t tick = card->setup.decay_ns / TICKS_A_DECAY + 1;
    /* After two decays all is gone, however long the pause. */
    for (int left = 2 * TICKS_A_DECAY; card->next_tick <= now && left--; card->next_tick += tick) {
        card->now = card->next_tick;
        if (card->pool)
            card->pool->ops->advance(card->pool, card->now);
        reclaim(card, 0, 0);
    }
    card->next_tick = card->next_tick <= now ? now + tick : card->next_tick;
    card->now = now > card->now ? now : card->now;
}

const struct vp_account *vp_card_account(const struct vp_card *card)
{
    return &card->account;
}

uint64_t vp_card_driver_calls(const struct vp_card *card)
{
    return card->driver_calls;
}
