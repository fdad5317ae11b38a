#include "analyze/replay/replay.h"

#include "analyze/workload/alias_groups.h"

#include <stdlib.h>

#define LONGEST_RUN_S 1e9

/* Buffers that share an offset have one block, which is replaced when their size changes. */
static bool take_step(struct vp_card *card, const struct vp_buffer *buffer, struct vp_resize resize,
                      struct vp_pool_block **block)
{
    if (resize.after == resize.before)
        return true;
    if (resize.before)
        vp_card_free(card, *block);
    *block = resize.after ? vp_card_alloc(card, resize.after, buffer->kind == VP_KIND_BLOCK) : NULL;
    return *block || !resize.after;
}

struct vp_replay vp_replay(const struct vp_workload *workload, struct vp_card_setup setup)
{
    struct vp_card *card = vp_card_open(setup);
    struct vp_pool_block **blocks =
        vp_model_allocate((workload->buffer_count + 1) * sizeof(struct vp_pool_block *));
    struct vp_alias_groups groups = vp_alias_groups_open(workload);
    uint32_t at = 0;
    for (; at < workload->step_count; at++) {
        const struct vp_step *step = &workload->steps[at];
        const struct vp_buffer *buffer = &workload->buffers[step->buffer];
        double time_s = step->time_s - workload->steps[0].time_s;
        if (time_s >= 0 && time_s < LONGEST_RUN_S)
            vp_card_advance(card, (int64_t)(time_s * 1e9));
        if (!take_step(card, buffer, vp_alias_groups_step(&groups), &blocks[buffer->canonical]))
            break;
    }
    const struct vp_account *account = vp_card_account(card);
    struct vp_replay replay = {at == workload->step_count, at, account->peaks,
                               account->window_counts, vp_card_driver_calls(card)};
    free(blocks);
    vp_alias_groups_close(&groups);
    vp_card_close(card);
    return replay;
}

static bool fits_on(const struct vp_workload *workload, struct vp_card_setup setup, uint64_t mib)
{
    setup.memory_bytes = mib * VP_MIB;
    return vp_replay(workload, setup).fits;
}

int64_t vp_replay_smallest_card(const struct vp_workload *workload, struct vp_card_setup setup)
{
    uint64_t most = VP_LARGEST_CARD / VP_MIB;
    uint64_t too_few = vp_excess(vp_workload_peak(workload).bytes, 1) / VP_MIB, enough;
    /* Upwards from the live peak, because the answer is close to it. */
    for (uint64_t stride = 16;; stride *= 4) {
        enough = vp_min(too_few + stride, most);
        if (too_few >= most)
            return VP_UNKNOWN;
        if (fits_on(workload, setup, enough))
            break;
        too_few = enough;
    }
    while (enough - too_few > 1) {
        uint64_t middle = too_few + (enough - too_few) / 2;
        *(fits_on(workload, setup, middle) ? &enough : &too_few) = middle;
    }
    return (int64_t)(enough * VP_MIB);
}
