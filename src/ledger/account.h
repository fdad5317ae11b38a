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

void vp_account_apply(struct vp_account *account, const struct vp_change *change);
void vp_account_set_tensors(struct vp_account *account, uint64_t tensor_bytes,
                            uint64_t reserved_bytes);
void vp_account_start_window(struct vp_account *account);

static inline uint64_t vp_account_unpooled(const struct vp_account *account)
{
    return account->gauges.owned - account->gauges.cached - account->gauges.stranded;
}

#endif
