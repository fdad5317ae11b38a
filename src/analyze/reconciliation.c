#include "analyze/reconciliation.h"

#include <string.h>
#include <sys/param.h>

static int64_t take(int64_t *rest, int64_t bytes)
{
    bytes = MIN(bytes, *rest);
    *rest -= MAX(bytes, 0);
    return bytes;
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

    *kept = (struct vp_reconciliation){true, of_process, moment->time_s, owned, total, {0}};
    int64_t *parts = kept->parts;
    parts[VP_PART_LIVE] = take(&owned, moment->live_bytes);
    parts[VP_PART_CACHED] = take(&owned, moment->cached_bytes);
    parts[VP_PART_DRIVER_IDLE] = take(&owned, moment->driver_idle_bytes);
    parts[VP_PART_ROUNDING] = owned;
    parts[VP_PART_CODE] = take(&untracked, moment->code_bytes);
    parts[VP_PART_CONTEXTS] = take(&untracked, moment->context_bytes);
    parts[VP_PART_OTHER] = untracked;
}
