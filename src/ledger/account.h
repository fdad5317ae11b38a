/* One device's gauges. Nothing in the ledger locks: that is the caller's job. */
#ifndef VP_LEDGER_ACCOUNT_H
#define VP_LEDGER_ACCOUNT_H

#include "base/figures.h"

enum vp_cause {
    VP_CAUSE_DRIVER_ALLOC,
    VP_CAUSE_POOL_HIT,
    VP_CAUSE_FREE,
    VP_CAUSE_OTHER,
    VP_CAUSE_UNDO, /* the driver refused a call that was booked in advance; adds to no delta */
    VP_CAUSE_POOL_GROWTH, /* a driver allocation that is no request of the program's */
    VP_CAUSE_POOL_MISS,   /* a request for which the vmm pool had to call the driver */
    VP_CAUSE_SLEEP,       /* a block leaves for the host, or returns */
    VP_CAUSES
};

struct vp_site;

/* One event: what some block, handle or mapping added to the gauges before it, and after. */
struct vp_change {
    enum vp_cause cause;
    struct vp_gauges before;
    struct vp_gauges after;
    struct vp_site *site; /* who made it, for the observer; may be NULL */
    uint64_t key;         /* its address or handle */
    uint64_t mapped_at;   /* where a handle was mapped or unmapped; else 0 */
};

struct vp_account {
    /* Optional. Hears of a change once the gauges have it: of all, or of those in what is owned. */
    void (*observe)(struct vp_account *account, const struct vp_change *change);
    bool observes_all;
    bool has_tensors; /* so the gauges that come from a framework are known */
    struct vp_gauges gauges;
    struct vp_peaks peaks;
    uint64_t peak_unpooled; /* the peak that owned would have had without a pool */
    struct vp_peaks window_peaks;
    struct vp_memory_counts window_counts;
};

void vp_account_set_tensors(struct vp_account *account, uint64_t tensor_bytes,
                            uint64_t reserved_bytes);
void vp_account_start_window(struct vp_account *account);

static inline uint64_t vp_account_unpooled(const struct vp_account *account)
{
    return account->gauges.owned - account->gauges.cached - account->gauges.stranded;
}

static inline void vp_peaks_raise(struct vp_peaks *peaks, const struct vp_gauges *gauges)
{
#define VP_RAISE(name, source) peaks->name = vp_max(peaks->name, gauges->name);
    VP_PEAKS(VP_RAISE)
}

/* Inline, so that a caller pays only for the gauges that its change can move. */
__attribute__((always_inline)) static inline void vp_account_apply(struct vp_account *account,
                                                                   const struct vp_change *change)
{
    const struct vp_gauges *before = &change->before;
    const struct vp_gauges *after = &change->after;
    struct vp_gauges *gauges = &account->gauges;
#define VP_MOVE(name, ...) gauges->name += after->name - before->name;
    VP_GAUGES(VP_MOVE)
    gauges->stranded += after->stranded - before->stranded;
    if (account->observe && (account->observes_all || before->owned != after->owned ||
                             change->cause == VP_CAUSE_DRIVER_ALLOC)) {
        struct vp_change copy = *change; /* so that the caller's can stay in registers */
        account->observe(account, &copy);
    }
    /* No peak of the run is passed before the window's. */
    if ((after->live && gauges->live > account->window_peaks.live) ||
        after->owned != before->owned || after->mapped != before->mapped) {
        vp_peaks_raise(&account->peaks, gauges);
        vp_peaks_raise(&account->window_peaks, gauges);
    }
    if (change->cause != VP_CAUSE_FREE)
        account->peak_unpooled = vp_max(account->peak_unpooled, vp_account_unpooled(account));
    if (change->cause == VP_CAUSE_UNDO)
        return;

    struct vp_memory_counts *counts = &account->window_counts;
    counts->additional_owned_bytes += vp_excess(after->owned, before->owned);
    counts->newly_mapped_bytes += vp_excess(after->mapped, before->mapped);
    counts->allocs += change->cause == VP_CAUSE_DRIVER_ALLOC ||
                      change->cause == VP_CAUSE_POOL_HIT || change->cause == VP_CAUSE_POOL_MISS;
    counts->driver_allocs +=
        change->cause == VP_CAUSE_DRIVER_ALLOC || change->cause == VP_CAUSE_POOL_GROWTH;
    counts->pool_hits += change->cause == VP_CAUSE_POOL_HIT;
    counts->frees += change->cause == VP_CAUSE_FREE;
}

#endif
