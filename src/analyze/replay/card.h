/* A card with one of the production pools on it, and a driver that only counts. It takes the steps
 * that src/runtime takes for one thread on an idle device. */
#ifndef VP_ANALYZE_REPLAY_CARD_H
#define VP_ANALYZE_REPLAY_CARD_H

#include "pool/pool.h"

struct vp_card;

struct vp_card_setup {
    enum vp_pool_mode pool;
    uint64_t memory_bytes;
    uint64_t most_idle; /* or VP_CACHE_AUTO */
    int64_t decay_ns;
};

struct vp_card *vp_card_open(struct vp_card_setup setup);
void vp_card_close(struct vp_card *card);

/* NULL if it is refused. A block that is not `pooled` stands for memory of another kind. */
struct vp_pool_block *vp_card_alloc(struct vp_card *card, uint64_t bytes, bool pooled);
void vp_card_free(struct vp_card *card, struct vp_pool_block *block);

/* Lets time pass until then, from 0. */
void vp_card_advance(struct vp_card *card, int64_t now);

const struct vp_account *vp_card_account(const struct vp_card *card);
uint64_t vp_card_driver_calls(const struct vp_card *card);

#endif
