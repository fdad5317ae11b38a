/* What a real process uses beyond its allocations, and what follows for each card. docs/fit.md says
 * where these figures come from. */
#include "analyze/model/labels.h"
#include "base/quantity.h"
#include "cli/fit/fit.h"

#include <sys/param.h>

#define COMMUNICATOR_BYTES ((int64_t)(572 * VP_MIB))
#define ALL_TO_ALL_BYTES ((int64_t)(3147 * VP_MIB))
#define LARGEST_ALONE_BYTES ((int64_t)VP_GIB)
#define LARGEST_WITH_NCCL_BYTES ((int64_t)(6861 * VP_MIB))

/* Another architecture picks other kernels, and gives cuBLAS a workspace of another size. The wide
 * margin is for one that differs much, and for a cache that had to empty itself, which will be cut
 * up differently on a card of another size. */
#define MARGIN_BYTES ((int64_t)(128 * VP_MIB))
#define MARGIN_PERCENT 2
#define WIDE_MARGIN_PERCENT 10

#define BYTES(value) vp_label_bytes(value).text

int64_t vp_fit_nccl_bytes(const struct vpsim_model *card, const struct vp_trial *trial)
{
    const struct vp_fit_notes *notes = &trial->notes;
    int64_t bytes = notes->communicators * COMMUNICATOR_BYTES;
    bytes += notes->has_all_to_all ? ALL_TO_ALL_BYTES : 0;
    return card->overhead_bytes ? MAX(bytes, trial->setup.nccl_bytes) : 0;
}

int64_t vp_fit_overhead_bytes(const struct vpsim_model *card, const struct vp_trial *trial)
{
    return (int64_t)card->overhead_bytes * MAX(trial->process_count, 1) +
           vp_fit_nccl_bytes(card, trial);
}

static int64_t room_on(const struct vpsim_model *card, const struct vp_trial *trial)
{
    return (int64_t)card->memory_bytes - vp_fit_overhead_bytes(card, trial);
}

int64_t vp_fit_headroom_bytes(const struct vpsim_model *card, const struct vp_trial *trial)
{
    return room_on(card, trial) - trial->owned_bytes;
}

/* Cards before Ampere have no bfloat16 and no flash attention. Without the latter, attention can
 * take memory by the square of the length, so a run on a newer card gives no bound for them. */
static bool is_modern(const struct vpsim_model *card)
{
    return card->major >= 8;
}

enum vp_fit_answer vp_fit_on_other_card(const struct vp_fit_result *fit,
                                        const struct vpsim_model *card)
{
    const struct vp_trial *trial = vp_fit_measured(fit);
    const struct vpsim_model *tried = &fit->request->card.model;
    if (card->key == tried->key && card->memory_bytes == tried->memory_bytes)
        return fit->verdict->answer;
    if (fit->verdict->answer == VP_FIT_UNKNOWN)
        return VP_FIT_UNKNOWN;
    bool is_pytorch = trial->tensor_bytes != VP_UNKNOWN;
    if (vp_trial_least_bytes(trial) > room_on(card, trial))
        return trial->takes_what_is_free ? VP_FIT_UNKNOWN : VP_FIT_NO;
    if (trial->answer != VP_FIT_YES || (is_pytorch && is_modern(tried) && !is_modern(card)))
        return VP_FIT_UNKNOWN;
    bool differs = trial->device->figures.oom_count > 0 || is_modern(card) != is_modern(tried);
    int percent = differs ? WIDE_MARGIN_PERCENT : MARGIN_PERCENT;
    int64_t margin = is_pytorch ? trial->owned_bytes / 100 * percent + MARGIN_BYTES : 0;
    return vp_fit_headroom_bytes(card, trial) >= margin ? VP_FIT_YES : VP_FIT_UNKNOWN;
}

void vp_fit_doubt_allowance(const struct vp_fit_result *fit)
{
    const struct vpsim_model *card = &fit->request->card.model;
    const struct vp_trial *trial = vp_fit_measured(fit);
    struct vp_trial *verdict = fit->verdict;
    if (!card->overhead_bytes || trial->answer != VP_FIT_YES)
        return;
    int64_t allowed = vp_fit_overhead_bytes(card, trial);
    int64_t headroom = vp_fit_headroom_bytes(card, trial);
    bool has_nccl = vp_fit_nccl_bytes(card, trial) > 0;
    const char *what = has_nccl ? "the context and NCCL" : "the context";
    int64_t largest =
        MAX(has_nccl ? LARGEST_WITH_NCCL_BYTES : LARGEST_ALONE_BYTES, allowed / 2 * 3);
    if (verdict->answer == VP_FIT_YES && headroom < largest - allowed)
        vp_trial_add_caveat(
            verdict,
            vp_model_text(&verdict->model,
                          "The allowance of %s for %s is an estimate, and a real job may "
                          "take up to %s. Above %s, this one may not fit.",
                          BYTES(allowed), what, BYTES(largest), BYTES(allowed + MAX(headroom, 0))));
    else if (verdict->answer == VP_FIT_NO && headroom < 0 && -headroom < allowed / 2)
        vp_trial_add_caveat(
            verdict, vp_model_text(&verdict->model,
                                   "The allowance of %s for %s is an estimate. If the real figure "
                                   "is below %s, the job fits.",
                                   BYTES(allowed), what, BYTES(allowed + headroom)));
}
