/* The cache pool's bins and policy, for one device. It decides; the caller locks, and talks to
 * the driver. Sizes are footprints, and times are nanoseconds. docs/pool.md states the rules. */
#ifndef VP_POOL_CACHE_H
#define VP_POOL_CACHE_H

#include "base/figures.h"
#include "pool/rules.h"

#define VP_CACHE_LARGEST_BLOCK (256 * VP_GIB)

#define VP_CACHE_SMALL_BINS (VP_LARGEST_SMALL / VP_SMALL_GRANULE)
#define VP_CACHE_BINS (VP_CACHE_SMALL_BINS + VP_CACHE_LARGEST_BLOCK / VP_LARGE_GRANULE)
#define VP_CACHE_WORDS (VP_CACHE_BINS / 64)

/* Part of the caller's record of a block. */
struct vp_cache_entry {
    uint64_t capacity;
    uint64_t need;        /* of the request that it serves, or served last */
    int64_t earned_until; /* freed by then, it may stay beyond the allowance */
    int64_t idle_since;
    struct vp_cache_entry *prev, *next;   /* in its bin */
    struct vp_cache_entry *older, *newer; /* among all idle blocks */
};

struct vp_cache_bin {
    struct vp_cache_entry *idle;
    int64_t last_free;
    uint64_t unanswered_frees; /* recent frees of this size that no request has followed */
};

/* Large and mostly untouched: allocate it zeroed, then set the first two fields. */
struct vp_cache {
    uint64_t most_idle; /* or VP_CACHE_AUTO */
    int64_t decay;
    uint64_t idle_bytes;
    uint64_t unearned_bytes;
    uint64_t burst_bytes; /* freed since the last request */
    struct vp_cache_entry *by_age;
    uint64_t used_words[(VP_CACHE_WORDS + 63) / 64];
    uint64_t used_bins[VP_CACHE_WORDS];
    struct vp_cache_bin bins[VP_CACHE_BINS];
};

/* The device as it stands, or as it will once a pending allocation is made. */
struct vp_cache_pressure {
    int64_t now;
    uint64_t owned;
    uint64_t peak_unpooled;
    uint64_t device_free;
};

/* `room` is the most that the process could own, and `coming` bytes are about to be allocated. */
static inline struct vp_cache_pressure vp_cache_pressure_of(int64_t now,
                                                            const struct vp_gauges *gauges,
                                                            uint64_t peak_unpooled, uint64_t room,
                                                            uint64_t coming)
{
    uint64_t owned = gauges->owned + coming;
    uint64_t unpooled = owned - gauges->cached - gauges->slack;
    return (struct vp_cache_pressure){now, owned, vp_max(peak_unpooled, unpooled),
                                      vp_excess(room, owned)};
}

/* An idle block for this need, or NULL. `slack` is what lent blocks already waste. */
struct vp_cache_entry *vp_cache_take(struct vp_cache *cache, uint64_t need, uint64_t slack,
                                     int64_t now);

/* Starts the entry of a block that the driver has just made. */
void vp_cache_adopt(struct vp_cache *cache, uint64_t need, int64_t now,
                    struct vp_cache_entry *entry);

/* When the program frees a block: keep it if the cache admits it, else report that it went.
 * One that is kept without being admitted becomes surplus. */
bool vp_cache_admits(const struct vp_cache *cache, const struct vp_cache_entry *entry, int64_t now);
void vp_cache_keep(struct vp_cache *cache, struct vp_cache_entry *entry, int64_t now);
void vp_cache_note_free(struct vp_cache *cache, const struct vp_cache_entry *entry, int64_t now);

/* The idle block that should go back next, or NULL. Neither call removes it. */
struct vp_cache_entry *vp_cache_surplus(const struct vp_cache *cache,
                                        const struct vp_cache_pressure *pressure);
struct vp_cache_entry *vp_cache_largest(const struct vp_cache *cache);

void vp_cache_remove(struct vp_cache *cache, struct vp_cache_entry *entry);

/* NULL, or the first broken invariant. Walks everything: for tests. */
const char *vp_cache_first_violation(const struct vp_cache *cache);

#endif
