#include "analyze/model/reconciliation.h"

#include <string.h>
#include <sys/param.h>

static int64_t take(int64_t *rest, int64_t bytes)
{
    bytes = MIN(bytes, *rest);
    *rest -= MAX(bytes, 0);
    return bytes;
}

static void split_live(struct vp_reconciliation *kept, const struct vp_figures *moment)
{
    int64_t live = kept->parts[VP_PART_LIVE], idle = kept->parts[VP_PART_DRIVER_IDLE];
    int64_t cached = moment->framework_cached_bytes;
    kept->has_tensors = live != VP_UNKNOWN && moment->tensor_bytes != VP_UNKNOWN;
    if (!kept->has_tensors)
        return;
    kept->live_parts[VP_LIVE_TENSORS] = take(&live, moment->tensor_bytes);
    /* Under cudaMallocAsync the cache is the driver's pool, which has a part of its own. */
    if (idle > 0 && (cached <= idle || cached > live))
        cached -= idle;
    kept->live_parts[VP_LIVE_FRAMEWORK_CACHE] = take(&live, MAX(cached, 0));
    kept->live_parts[VP_LIVE_OTHER] = live;
}

void vp_reconciliation_offer(struct vp_reconciliation *kept, const struct vp_figures *moment)
{
    int64_t owned = moment->owned_bytes, untracked = moment->untracked_bytes, total;
    if (owned == VP_UNKNOWN || untracked == VP_UNKNOWN ||
        __builtin_add_overflow(owned, untracked, &total))
        return;
    bool of_process = strcmp(moment->untracked_scope, "process") == 0;
    if (kept->known && owned < kept->owned_bytes)
        return;
    if (kept->has_tensors && owned == kept->owned_bytes &&
        moment->tensor_bytes < kept->live_parts[VP_LIVE_TENSORS])
        return;

    *kept =
        (struct vp_reconciliation){true, of_process, moment->time_s, owned, .driver_bytes = total};
    int64_t *parts = kept->parts;
    parts[VP_PART_LIVE] = take(&owned, moment->live_bytes);
    parts[VP_PART_CACHED] = take(&owned, moment->cached_bytes);
    parts[VP_PART_DRIVER_IDLE] = take(&owned, moment->driver_idle_bytes);
    parts[VP_PART_ROUNDING] = owned;
    parts[VP_PART_CODE] = take(&untracked, moment->code_bytes);
    parts[VP_PART_CONTEXTS] = take(&untracked, moment->context_bytes);
    parts[VP_PART_OTHER] = untracked;
    split_live(kept, moment);
}
