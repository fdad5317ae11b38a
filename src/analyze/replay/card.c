#include "analyze/replay/card.h"

#include "analyze/model/model.h"
#include "ledger/blocks.h"
#include "ledger/pool_handles.h"
#include "pool/cache.h"
#include "pool/vmm.h"

#include <stdlib.h>

#define TICKS_A_DECAY 4

struct vp_card_block {
    struct vp_block block;
    struct vp_cache_entry entry;
    struct vp_extent *extent;
    bool is_reusable;
};

struct vp_card {
    struct vp_card_setup setup;
    int64_t now, next_tick;
    uint64_t driver_calls, next_address;
    struct vp_account account;
    struct vp_blocks blocks;
    struct vp_vmm vmm;
    struct vp_cache cache;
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

static enum vp_vmm_status create(void *self, uint64_t bytes, uint64_t *handle)
{
    *handle = 0;
    return bytes <= room(self) && call(self, vp_pool_created(0, bytes)) ? VP_VMM_OK
                                                                        : VP_VMM_NO_MEMORY;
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

struct vp_card *vp_card_open(struct vp_card_setup setup)
{
    struct vp_card *card = vp_model_allocate(sizeof *card);
    card->setup = setup;
    card->next_address = vp_vmm_span(setup.memory_bytes);
    vp_blocks_start(&card->blocks, &card->account);
    card->cache.most_idle = setup.most_idle;
    card->vmm.most_idle = setup.decay_ns ? setup.most_idle : 0;
    card->cache.decay = card->vmm.decay = setup.decay_ns;
    card->vmm.backend = (struct vp_vmm_backend){room, create, map, grant, unmap, release, card};
    if (setup.pool == VP_POOL_VMM && !vp_vmm_start(&card->vmm, setup.memory_bytes))
        vp_model_out_of_memory();
    if (setup.pool == VP_POOL_CACHE && (!setup.most_idle || !setup.decay_ns))
        card->setup.pool = VP_POOL_OFF;
    return card;
}

void vp_card_close(struct vp_card *card)
{
    for (struct vp_block *block = card->blocks.all, *next; block; block = next) {
        next = block->next;
        free(block);
    }
    vp_blocks_end(&card->blocks);
    vp_vmm_end(&card->vmm);
    free(card);
}

static void drop(struct vp_card *card, struct vp_card_block *block, enum vp_cause cause)
{
    card->driver_calls += !block->extent;
    vp_blocks_move(&card->blocks, &block->block, VP_BLOCK_ABSENT, cause);
    free(block);
}

static void evict(struct vp_card *card, struct vp_cache_entry *entry)
{
    vp_cache_remove(&card->cache, entry);
    drop(card, VP_CONTAINER(entry, struct vp_card_block, entry), VP_CAUSE_OTHER);
}

static struct vp_cache_entry *surplus(const struct vp_card *card, uint64_t coming)
{
    const struct vp_account *account = &card->account;
    struct vp_cache_pressure pressure = vp_cache_pressure_of(
        card->now, &account->gauges, account->peak_unpooled, card->setup.memory_bytes, coming);
    return vp_cache_surplus(&card->cache, &pressure);
}

static void give_back_surplus(struct vp_card *card, uint64_t coming)
{
    vp_vmm_trim_stale(&card->vmm);
    vp_vmm_trim_surplus(&card->vmm, card->setup.memory_bytes);
    for (struct vp_cache_entry *entry; card->cache.idle_bytes && (entry = surplus(card, coming));)
        evict(card, entry);
}

static void give_back_all(struct vp_card *card)
{
    vp_vmm_trim_to(&card->vmm, 0);
    while (card->cache.idle_bytes)
        evict(card, vp_cache_largest(&card->cache));
}

static struct vp_card_block *book(struct vp_card *card, struct vp_card_block model,
                                  enum vp_cause cause)
{
    struct vp_card_block *block = vp_model_allocate(sizeof *block);
    *block = model;
    vp_blocks_move(&card->blocks, &block->block, VP_BLOCK_LIVE, cause);
    return block;
}

static struct vp_card_block *carve(struct vp_card *card, uint64_t bytes)
{
    struct vp_extent *extent = vp_vmm_take_ready(&card->vmm, bytes);
    enum vp_cause cause = extent ? VP_CAUSE_POOL_HIT : VP_CAUSE_POOL_MISS;
    if (!extent && vp_vmm_take(&card->vmm, bytes, &extent) != VP_VMM_OK)
        return NULL;
    struct vp_block block = {
        {extent->offset, .size = extent->size}, bytes, .is_suballocated = true};
    return book(card, (struct vp_card_block){block, .extent = extent}, cause);
}

static struct vp_card_block *reuse(struct vp_card *card, uint64_t bytes)
{
    struct vp_cache_entry *entry =
        vp_cache_take(&card->cache, vp_footprint(bytes), card->account.gauges.slack, card->now);
    if (!entry)
        return NULL;
    struct vp_card_block *block = VP_CONTAINER(entry, struct vp_card_block, entry);
    block->block.requested = bytes;
    vp_blocks_move(&card->blocks, &block->block, VP_BLOCK_LIVE, VP_CAUSE_POOL_HIT);
    return block;
}

static struct vp_card_block *ask_driver(struct vp_card *card, uint64_t bytes, bool is_reusable)
{
    uint64_t footprint = vp_footprint(bytes);
    if (footprint <= card->setup.memory_bytes)
        give_back_surplus(card, footprint);
    card->driver_calls++;
    if (footprint > room(card)) {
        give_back_all(card);
        if (footprint > room(card))
            return NULL;
        card->driver_calls++;
    }
    struct vp_block model = {{card->next_address++, .size = footprint}, .requested = bytes};
    struct vp_card_block *block = book(
        card, (struct vp_card_block){model, .is_reusable = is_reusable}, VP_CAUSE_DRIVER_ALLOC);
    if (is_reusable)
        vp_cache_adopt(&card->cache, footprint, card->now, &block->entry);
    return block;
}

struct vp_card_block *vp_card_alloc(struct vp_card *card, uint64_t bytes, bool pooled)
{
    enum vp_pool_mode pool = pooled ? card->setup.pool : VP_POOL_OFF;
    bool is_reusable = pool == VP_POOL_CACHE && bytes <= VP_CACHE_LARGEST_BLOCK;
    struct vp_card_block *block = NULL;
    if (pool == VP_POOL_VMM)
        block = carve(card, bytes);
    else if (is_reusable)
        block = reuse(card, bytes);
    return block ? block : ask_driver(card, bytes, is_reusable);
}

void vp_card_free(struct vp_card *card, struct vp_card_block *block)
{
    if (block->is_reusable && vp_cache_admits(&card->cache, &block->entry, card->now)) {
        vp_blocks_move(&card->blocks, &block->block, VP_BLOCK_IDLE, VP_CAUSE_FREE);
        vp_cache_keep(&card->cache, &block->entry, card->now);
    } else {
        if (block->is_reusable)
            vp_cache_note_free(&card->cache, &block->entry, card->now);
        if (block->extent)
            vp_vmm_give(&card->vmm, block->extent);
        drop(card, block, VP_CAUSE_FREE);
    }
    give_back_surplus(card, 0);
}

void vp_card_advance(struct vp_card *card, int64_t now)
{
    int64_t tick = card->setup.decay_ns / TICKS_A_DECAY + 1;
    /* After two decays all is gone, however long the pause. */
    for (int left = 2 * TICKS_A_DECAY; card->next_tick <= now && left--; card->next_tick += tick) {
        card->now = card->next_tick;
        vp_vmm_advance(&card->vmm, card->now);
        give_back_surplus(card, 0);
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
