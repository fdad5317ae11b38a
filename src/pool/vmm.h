/* The pages of the vmm pool: blocks at offsets in reserved addresses, and the physical handles
 * behind them. docs/vmm.md describes it.
 *
 * A handle lies wholly inside one block, is wholly free, or is one page. So every page that no
 * block touches can be released or moved, without copying.
 *
 * The caller locks. Calls that are marked "serial" use the backend, and must not overlap one
 * another; the backend may drop the lock, and the other calls may run meanwhile. */
#ifndef VP_POOL_VMM_H
#define VP_POOL_VMM_H

#include "pool/fit.h"
#include "pool/pool.h"

#define VP_PAGE VP_LARGE_GRANULE

/* Small blocks are not cleared and large ones are, so their pages never mix. */
enum vp_heap_kind {
    VP_HEAP_SMALL,
    VP_HEAP_LARGE,
    VP_HEAPS
};

struct vp_heap {
    uint64_t first_page, end_page; /* the end grows with use */
    struct vp_fit fit;
};

struct vp_page_group;

struct vp_vmm {
    /* Set these three, and zero the rest. */
    struct vp_pool_backend backend;
    uint64_t most_idle; /* or VP_CACHE_AUTO */
    int64_t decay;

    struct vp_page_group *groups;
    uint64_t *handles;       /* by first page */
    uint64_t busy_pages;     /* that a block touches */
    uint64_t spare_pages;    /* mapped, and not busy */
    uint64_t unearned_pages; /* of those */
    bool may_have_stale_pages;
    /* The caller sets it when it frees a block that someone else may still reach. No spare
     * handle is moved while it is set, and the caller clears it once they have all gone. */
    bool has_exported_pages;
    uint64_t taken_bytes;
    uint64_t burst_bytes; /* freed since the last request */
    unsigned period;
    int64_t period_ends;
    struct vp_heap heaps[VP_HEAPS];
};

/* The addresses to reserve for a card. */
uint64_t vp_vmm_span(uint64_t card_bytes);

bool vp_vmm_start(struct vp_vmm *pool, uint64_t card_bytes);
void vp_vmm_end(struct vp_vmm *pool); /* frees the host's records alone */

/* A block whose memory is in place already, or NULL. */
struct vp_extent *vp_vmm_take_ready(struct vp_vmm *pool, uint64_t bytes);

/* Serial. Handles are created while there is room, and else taken from free pages. */
enum vp_pool_status vp_vmm_take(struct vp_vmm *pool, uint64_t bytes, struct vp_extent **extent);

/* Only once no work can touch the block, since its pages may be unmapped from then on. */
void vp_vmm_free(struct vp_vmm *pool, struct vp_extent *extent);

/* Call at least three times in a decay, for free pages to age. Nanoseconds. */
void vp_vmm_advance(struct vp_vmm *pool, int64_t now);

/* `room_bytes` is the most that the process could own. */
bool vp_vmm_has_surplus(const struct vp_vmm *pool, uint64_t room_bytes);

/* Serial. These release what has been free for the decay, what the other rules forbid it to
 * keep, or all but so many spare bytes. They return false if the backend refused. */
bool vp_vmm_trim_stale(struct vp_vmm *pool);
bool vp_vmm_trim_surplus(struct vp_vmm *pool, uint64_t room_bytes);
bool vp_vmm_trim_to(struct vp_vmm *pool, uint64_t kept_bytes);

/* Serial, with nothing taken or freed between them. Evacuating releases every handle, and
 * restoring puts empty ones behind the blocks again. Either may be repeated after a failure. */
bool vp_vmm_evacuate(struct vp_vmm *pool);
enum vp_pool_status vp_vmm_restore(struct vp_vmm *pool);

struct vp_run {
    uint64_t offset, size;
};

/* The next run of pages after `run`, which starts zeroed. */
bool vp_vmm_next_busy(const struct vp_vmm *pool, struct vp_run *run);
bool vp_vmm_next_mapped(const struct vp_vmm *pool, struct vp_run *run);

/* NULL, or the first broken invariant, between serial calls. Walks everything: for tests. */
const char *vp_vmm_first_violation(const struct vp_vmm *pool);

#endif
