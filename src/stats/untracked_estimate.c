#include "stats/untracked_estimate.h"

void vp_untracked_take_exact(struct vp_untracked_estimate *last, struct vp_untracked_reading now)
{
    uint64_t bytes = now.least, code = vp_min(now.code_bytes, bytes);
    uint64_t contexts = last->untracked.contexts, unexplained = bytes - code;
    bool comparable = contexts != VP_UNMEASURED && last->untracked.of_process == now.of_process;
    if (!now.has_context)
        contexts = 0;
    else if (now.contexts_changed && comparable)
        contexts = vp_excess(contexts + unexplained, last->unexplained_bytes);
    else if (now.of_process && (now.contexts_changed || contexts == VP_UNMEASURED))
        contexts = unexplained;
    else if (now.contexts_changed)
        contexts = VP_UNMEASURED;
    if (contexts != VP_UNMEASURED && now.of_process)
        contexts = vp_min(contexts, unexplained);
    *last = (struct vp_untracked_estimate){{bytes, contexts, code, now.of_process}, unexplained, 0};
}

bool vp_untracked_take_range(struct vp_untracked_estimate *last, struct vp_untracked_reading now)
{
    struct vp_untracked old = last->untracked;
    bool comparable =
        old.bytes != VP_UNMEASURED && old.of_process == now.of_process && !now.contexts_changed;
    if (comparable && old.bytes <= now.most && now.least <= old.bytes + last->doubt_bytes) {
        now.least = vp_max(now.least, old.bytes);
        now.most = vp_min(now.most, old.bytes + last->doubt_bytes);
    }
    /* The call in flight may be making a context, so the contexts' share is not worked out anew. */
    uint64_t bytes = now.least, code = vp_min(now.code_bytes, bytes);
    uint64_t contexts = comparable && old.contexts <= bytes - code ? old.contexts : VP_UNMEASURED;
    last->untracked = (struct vp_untracked){bytes, contexts, code, now.of_process};
    last->doubt_bytes = now.most - bytes;

    bool is_settled = comparable && now.most == bytes && bytes == old.bytes;
    if (is_settled && contexts == VP_UNMEASURED && now.has_context)
        vp_untracked_take_exact(last, now);
    return is_settled;
}
