/* Who holds what, now and at the peak, in constant time an event. The writer keeps these so that
 * each segment can open with them, and the reader keeps the same. */
#ifndef VP_TRACE_BOOKS_H
#define VP_TRACE_BOOKS_H

#include "ledger/account.h"

struct vp_held {
    uint64_t bytes, count;
};

/* What a site held at some moment. It is filled in only when the site next changes. */
struct vp_memory_of {
    uint64_t moment;
    struct vp_held held;
};

/* One site's. */
struct vp_stake {
    struct vp_held now;
    uint64_t mapped_bytes; /* matters for handles alone */
    struct vp_memory_of peak;
};

/* One device's. Its account's window is the whole run. */
struct vp_books {
    struct vp_account account;
    uint64_t peak_moment; /* grows with each new peak of live bytes */
    int64_t peak_time;
};

static inline struct vp_held vp_held_at(const struct vp_stake *stake,
                                        const struct vp_memory_of *memory, uint64_t moment)
{
    return memory->moment == moment ? memory->held : stake->now;
}

/* Before the stake changes. */
static inline void vp_remember(const struct vp_stake *stake, struct vp_memory_of *memory,
                               uint64_t moment)
{
    *memory = (struct vp_memory_of){moment, vp_held_at(stake, memory, moment)};
}

static inline uint64_t vp_held_bytes(const struct vp_gauges *gauges)
{
    return gauges->live + gauges->pinned_host + gauges->managed;
}

static inline void vp_books_apply(struct vp_books *books, struct vp_stake *stake,
                                  const struct vp_change *change, int64_t time)
{
    uint64_t before = vp_held_bytes(&change->before), after = vp_held_bytes(&change->after);
    uint64_t peak = books->account.peaks.live;
    vp_remember(stake, &stake->peak, books->peak_moment);
    stake->now.bytes += after - before;
    stake->now.count += (uint64_t)((after > before) - (after < before));
    stake->mapped_bytes += change->after.mapped - change->before.mapped;
    vp_account_apply(&books->account, change);
    if (books->account.peaks.live > peak) {
        books->peak_moment++;
        books->peak_time = time;
    }
}

#endif
