#include "report/json/json.h"

#include "base/clock.h"
#include "cli/fit/fit.h"
#include "report/report.h"

static json_t *answer_json(enum vp_fit_answer answer)
{
    return answer == VP_FIT_UNKNOWN ? json_null() : json_boolean(answer == VP_FIT_YES);
}

static json_t *cards_json(const struct vp_fit_result *fit)
{
    json_t *cards = json_array();
    const struct vpsim_model *card;
    for (size_t at = 0; (card = vpsim_model_at(at)); at++)
        json_array_append_new(cards, json_pack("{sssIso}", "name", card->key, "card_bytes",
                                               (json_int_t)card->memory_bytes, "fits",
                                               answer_json(vp_fit_on_other_card(fit, card))));
    return cards;
}

static json_t *runs_json(const struct vp_fit_result *fit)
{
    json_t *runs = json_array();
    for (int at = 0; at < fit->trial_count; at++) {
        const struct vp_trial *trial = fit->trials[at];
        const struct vp_trial_setup *setup = &trial->setup;
        uint64_t card_bytes =
            setup->is_roomy ? VPSIM_LARGEST_MEMORY : fit->request->card.model.memory_bytes;
        json_t *run = json_object();
        vp_json_put(run, "value", vp_integer_json(setup->value));
        vp_json_put(run, "card_bytes", json_integer((json_int_t)card_bytes));
        vp_json_put(run, "expandable_segments", json_boolean(setup->is_expandable));
        vp_json_put(run, "fits", trial->is_superseded ? NULL : answer_json(trial->answer));
        vp_json_put(run, "peak_tensor_bytes", vp_integer_json(trial->tensor_bytes));
        vp_json_put(run, "peak_reserved_bytes", vp_integer_json(trial->reserved_bytes));
        vp_json_put(run, "duration_s",
                    vp_real_json((double)trial->outcome.duration_ns / VP_SECOND));
        json_array_append_new(runs, run);
    }
    return runs;
}

/* Why the answer is unknown comes first. */
static json_t *caveats_json(const struct vp_trial *verdict)
{
    json_t *caveats = json_array(), *sentence;
    const char *key;
    if (verdict->answer == VP_FIT_UNKNOWN)
        json_array_append_new(caveats, vp_string_json(verdict->how));
    json_object_foreach (verdict->notes.caveats, key, sentence)
        json_array_append(caveats, sentence);
    return caveats;
}

void vp_fit_print_json(const struct vp_fit_result *fit, FILE *out)
{
    const struct vpsim_model *card = &fit->request->card.model;
    const struct vp_trial *verdict = fit->verdict, *trial = vp_fit_measured(fit);
    bool is_complete = trial->answer == VP_FIT_YES;
    json_t *top = json_object();
    vp_json_put(top, "format", json_integer(1));
    vp_json_put(top, "fits", answer_json(verdict->answer));
    vp_json_put(top, "reason", vp_string_json(verdict->how));
    vp_json_put(top, "card", vp_string_json(fit->request->card.name));
    vp_json_put(top, "card_bytes", json_integer((json_int_t)card->memory_bytes));
    vp_json_put(top, "ranks", json_integer(trial->notes.ranks ? trial->notes.ranks : 1));
    vp_json_put(top, "steps", json_integer(trial->notes.steps));
    vp_json_put(top, "largest", vp_integer_json(vp_fit_largest(fit)));
    vp_json_put(top, "is_complete", json_boolean(is_complete));
    vp_json_put(top, "peak_tensor_bytes", vp_integer_json(trial->tensor_bytes));
    vp_json_put(top, "peak_reserved_bytes", vp_integer_json(trial->reserved_bytes));
    vp_json_put(top, "peak_owned_bytes", vp_integer_json(trial->owned_bytes));
    vp_json_put(top, "overhead_bytes", json_integer(vp_fit_overhead_bytes(card, trial)));
    vp_json_put(top, "nccl_bytes", json_integer(vp_fit_nccl_bytes(card, trial)));
    vp_json_put(top, "headroom_bytes",
                is_complete ? json_integer(vp_fit_headroom_bytes(card, trial)) : NULL);
    vp_json_put(top, "categories",
                trial->device ? vp_categories_json(&trial->device->tensors_at_peak.holders)
                              : json_object());
    vp_json_put(top, "fits_with_expandable_segments", answer_json(vp_fit_with_expandable(fit)));
    vp_json_put(top, "cards", cards_json(fit));
    vp_json_put(top, "caveats", caveats_json(verdict));
    vp_json_put(top, "kept_files", vp_fit_files(fit, VP_FILES_KEPT));
    vp_json_put(top, "written_files", vp_fit_files(fit, VP_FILES_WRITTEN));
    vp_json_put(top, "removed_files", vp_fit_files(fit, VP_FILES_REMOVED));
    vp_json_put(top, "runs", runs_json(fit));
    vp_json_print(top, out);
}
