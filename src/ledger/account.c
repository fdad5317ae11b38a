#include "ledger/account.h"

static void raise_peaks(struct vp_peaks *peaks, const struct vp_gauges *gauges)
{
#define RAISE(name, source) peaks->name = vp_max(peaks->name, gauges->name);
    VP_PEAKS(RAISE)
}

void vp_account_apply(struct vp_account *account, const struct vp_change *change)
{
    const struct vp_gauges *before = &change->before;
    const struct vp_gauges *after = &change->after;
    struct vp_gauges *gauges = &account->gauges;
#define MOVE(name, ...) gauges->name += after->name - before->name;
    VP_GAUGES(MOVE)
    gauges->stranded += after->stranded - before->stranded;
    if (account->observe && (account->observes_all || before->owned != after->owned ||
                             change->cause == VP_CAUSE_DRIVER_ALLOC)) {
        struct vp_change copy = *change; /* so that the caller's can stay in registers */
        account->observe(account, &copy);
    }
    /* No peak of the run is passed before the window's. */
    if ((after->live && gauges->live > account->window_peaks.live) ||
        after->owned != before->owned || after->mapped != before->mapped) {
        raise_peaks(&account->peaks, gauges);
        raise_peaks(&account->window_peaks, gauges);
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

void vp_account_set_tensors(struct vp_account *account, uint64_t tensor_bytes,
                            uint64_t reserved_bytes)
{
    account->gauges.tensor = tensor_bytes;
    account->gauges.framework_cached = vp_excess(reserved_bytes, tensor_bytes);
    account->peaks.tensor = vp_max(account->peaks.tensor, tensor_bytes);
    account->window_peaks.tensor = vp_max(account->window_peaks.tensor, tensor_bytes);
}

void vp_account_start_window(struct vp_account *account)
{
    account->window_counts = (struct vp_memory_counts){0};
    account->window_peaks = (struct vp_peaks){0};
    raise_peaks(&account->window_peaks, &account->gauges);
}
