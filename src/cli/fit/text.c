#include "base/text.h"

#include "analyze/model/labels.h"
#include "cli/fit/fit.h"
#include "report/text/page.h"
#include "report/text/stack.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#define BAR_COLUMNS 40
#define SHOWN_FILES 4
#define SHOWN_CAVEATS 12

#define BYTES(value) vp_label_bytes((int64_t)(value)).text

static void print_headline(const struct vp_page *page, const struct vp_fit_result *fit)
{
    const struct vp_fit_request *request = fit->request;
    const struct vp_trial *verdict = fit->verdict;
    char job[128] = "it", cards[128];
    if (verdict->setup.value != VP_NO_VALUE)
        snprintf(job, sizeof job, "%s=%" PRId64, request->range.name, verdict->setup.value);
    int64_t ranks = vp_fit_measured(fit)->notes.ranks;
    if (ranks > 1 || request->devices > 1)
        snprintf(cards, sizeof cards, "%" PRId64 " x %s", ranks > 1 ? ranks : request->devices,
                 request->card.name);
    else
        snprintf(cards, sizeof cards, "%s", request->card.name);

    /* The caveats come last, and many a reader stops at a yes. */
    const char *doubt = json_object_size(verdict->notes.caveats) ? " (see the caveats)" : "";

    if (verdict->answer == VP_FIT_UNKNOWN)
        vp_page_heading(page, true, "Unknown: cannot tell whether %s fits on %s", job, cards);
    else if (verdict->answer == VP_FIT_NO)
        vp_page_heading(page, true, "No: %s does not fit on %s", job, cards);
    else if (fit->next)
        vp_page_heading(page, true, "Yes: %s is the largest that fits on %s%s", job, cards, doubt);
    else
        vp_page_heading(page, true, "Yes: %s fits on %s%s%s", job, cards,
                        *request->range.name ? ", and is the top of the range" : "", doubt);
}

struct table {
    const struct vp_page *page;
    int64_t full_bytes; /* of the longest bar */
};

static void print_row(const struct table *table, const char *name, int64_t bytes)
{
    if (bytes <= 0)
        return;
    FILE *out = table->page->out;
    int columns = (int)lround(BAR_COLUMNS * (double)bytes / (double)table->full_bytes);
    fprintf(out, "  %-22s %11s%s", name, BYTES(bytes), columns ? "  " : "");
    vp_page_repeat(table->page, table->page->unicode ? "█" : "#", columns);
    fputc('\n', out);
}

static void print_allocations(const struct table *table, const struct vp_trial *trial)
{
    struct vp_holders groups = vp_holders_by_category(&trial->device->tensors_at_peak.holders);
    for (size_t at = 0; at < groups.count; at++)
        print_row(table, vp_category_name(groups.of[at].category), groups.of[at].bytes);
    vp_holders_free(&groups);
    if (trial->tensor_bytes == VP_UNKNOWN)
        print_row(table, "allocations", trial->reserved_bytes);
    else
        print_row(table, "unused cache", trial->reserved_bytes - trial->tensor_bytes);
    print_row(table, trial->process_count > 1 ? "other processes" : "outside PyTorch",
              trial->owned_bytes - trial->reserved_bytes);
}

static void print_table(const struct vp_page *page, const struct vp_fit_result *fit)
{
    const struct vpsim_model *card = &fit->request->card.model;
    const struct vp_trial *trial = vp_fit_measured(fit);
    int64_t overhead = vp_fit_overhead_bytes(card, trial), nccl = vp_fit_nccl_bytes(card, trial);
    int64_t total = trial->owned_bytes + overhead;
    struct table table = {page, MAX(total, (int64_t)card->memory_bytes)};
    print_allocations(&table, trial);
    print_row(&table, "context (estimate)", overhead - nccl);
    print_row(&table, "NCCL (estimate)", nccl);
    fputs("  ", page->out);
    vp_page_repeat(page, page->unicode ? "─" : "-", 34);
    fputc('\n', page->out);
    print_row(&table, trial->answer == VP_FIT_YES ? "Peak" : "Peak, until it stopped", total);
    print_row(&table, "Card", (int64_t)card->memory_bytes);
    fputc('\n', page->out);
}

static void print_headroom(const struct vp_page *page, const struct vp_fit_result *fit)
{
    const struct vp_trial *trial = vp_fit_measured(fit);
    int64_t headroom = vp_fit_headroom_bytes(&fit->request->card.model, trial);
    int64_t unused = trial->reserved_bytes - vp_trial_least_bytes(trial);
    if (fit->verdict->answer == VP_FIT_YES && unused > MAX(headroom, 0))
        vp_page_entry(page, "Headroom", "%s, and whatever PyTorch can reuse of its unused cache.",
                      BYTES(MAX(headroom, 0)));
    else if (fit->verdict->answer == VP_FIT_YES)
        vp_page_entry(page, "Headroom", "%s", BYTES(MAX(headroom, 0)));
    else if (unused && headroom + unused < 0)
        vp_page_entry(page, "Short by", "%s to %s. The figures are from a run with enough memory.",
                      BYTES(-headroom - unused), BYTES(-headroom));
    else if (headroom < 0)
        vp_page_entry(page, "Short by", "%s%s. The figures are from a run with enough memory.",
                      unused ? "at most " : "", BYTES(-headroom));
    else
        vp_page_entry(page, "Figures",
                      "They are from a run with more memory, in which the job "
                      "took less than this card has. It may set a limit of its own.");
}

static void print_peak(const struct vp_page *page, const struct vp_trial *trial)
{
    const struct vp_tensor_moment *peak = &trial->device->tensors_at_peak;
    struct vp_holders lines =
        vp_holders_grouped(peak->known ? &peak->holders : &trial->device->at_peak, VP_BY_LINES);
    char buffer[128];
    struct vp_text when = vp_text_over(buffer, sizeof buffer);
    if (peak->known && peak->step > 0)
        vp_text_add(&when, "In step %" PRId64 "%s", peak->step, peak->phase ? ", " : ". ");
    if (peak->known && peak->step > 0 && peak->phase)
        vp_text_add(&when, "%s. ", vp_phase_name(peak->phase));
    if (lines.count && lines.of[0].stack->where)
        vp_page_entry(page, "At the peak", "%sThe most, %s, is from %s.", buffer,
                      BYTES(lines.of[0].bytes), vp_label_lines(lines.of[0].stack).text);
    vp_holders_free(&lines);
}

static void print_remedies(const struct vp_page *page, const struct vp_fit_result *fit)
{
    const struct vp_trial *retry = fit->expandable;
    enum vp_fit_answer answer = vp_fit_with_expandable(fit);
    if (answer == VP_FIT_YES) {
        vp_page_entry(page, "To try",
                      "It fits with expandable segments. Set "
                      "PYTORCH_CUDA_ALLOC_CONF=expandable_segments:True.");
        return;
    }
    const struct vp_oom *error = retry && retry->error ? retry->error : fit->verdict->error;
    if (error->advice)
        vp_page_entry(page, "To try", "%s", error->advice);
    if (answer == VP_FIT_NO)
        vp_page_entry(page, "", "Expandable segments are not enough: %s.",
                      retry                            ? "it ran out of memory with them too"
                      : vp_fit_is_expandable_already() ? "they are on already"
                                                       : "the tensors alone are too large");
    else if (retry)
        vp_page_entry(page, "", "A run with expandable segments gave no answer. %s", retry->how);
}

static int by_size(const void *first, const void *second)
{
    const struct vpsim_model *a = first, *b = second;
    return (a->memory_bytes > b->memory_bytes) - (a->memory_bytes < b->memory_bytes);
}

/* Adds the other cards that have this answer, smallest first. */
static void list_cards(const struct vp_fit_result *fit, enum vp_fit_answer answer,
                       struct vp_text *text)
{
    struct vpsim_model cards[64];
    size_t count = 0;
    const struct vpsim_model *card, *tried = &fit->request->card.model;
    for (size_t at = 0; (card = vpsim_model_at(at)) && count < sizeof cards / sizeof *cards; at++) {
        bool is_tried = card->key == tried->key && card->memory_bytes == tried->memory_bytes;
        if (!is_tried && vp_fit_on_other_card(fit, card) == answer)
            cards[count++] = *card;
    }
    qsort(cards, count, sizeof *cards, by_size);
    for (size_t at = 0; at < count; at++)
        vp_text_add(text, "%s%s", at ? ", " : "", cards[at].key);
}

static void print_other_cards(const struct vp_page *page, const struct vp_fit_result *fit)
{
    char sure_buffer[512], open_buffer[512];
    struct vp_text sure = vp_text_over(sure_buffer, sizeof sure_buffer);
    struct vp_text open = vp_text_over(open_buffer, sizeof open_buffer);
    list_cards(fit, VP_FIT_YES, &sure);
    list_cards(fit, VP_FIT_UNKNOWN, &open);
    if (sure.length)
        vp_page_entry(page, "Other cards", "It fits on %s.", sure_buffer);
    if (open.length)
        vp_page_entry(page, sure.length ? "" : "Other cards", "It may fit on %s; --card will tell.",
                      open_buffer);
    if (!sure.length && !open.length)
        vp_page_entry(page, "Other cards", "It fits on no other card that vrampool knows.");
}

static void print_files(const struct vp_page *page, const struct vp_fit_result *fit,
                        enum vp_file_fate fate)
{
    json_t *paths = vp_fit_files(fit, fate);
    size_t count = json_array_size(paths);
    char buffer[768];
    struct vp_text text = vp_text_over(buffer, sizeof buffer);
    for (size_t at = 0; at < MIN(count, SHOWN_FILES); at++)
        vp_text_add(&text, "%s%.160s", at ? ", " : "",
                    json_string_value(json_array_get(paths, at)));
    if (count > SHOWN_FILES)
        vp_text_add(&text, " and %zu more", count - SHOWN_FILES);
    if (count && fate == VP_FILES_KEPT)
        vp_page_entry(page, "Kept safe", "The job tried to change or delete %s.", buffer);
    else if (count && fate == VP_FILES_REMOVED)
        vp_page_entry(page, "Removed", "The job made %s, which a real run must not find.", buffer);
    else if (count)
        vp_page_entry(page, "Written", "%s. Any result in %s is garbage.", buffer,
                      count == 1 ? "it" : "them");
    json_decref(paths);
}

static void print_caveats(const struct vp_page *page, json_t *caveats)
{
    const char *key;
    json_t *sentence;
    size_t count = 0;
    json_object_foreach (caveats, key, sentence) {
        if (count++ < SHOWN_CAVEATS)
            vp_page_entry(page, "Caveat", "%s", json_string_value(sentence));
    }
    if (count > SHOWN_CAVEATS)
        vp_page_entry(page, "", "--json lists %zu more.", count - SHOWN_CAVEATS);
}

void vp_fit_print_text(const struct vp_fit_result *fit, FILE *out)
{
    struct vp_page page = vp_page_open(out);
    const struct vp_trial *verdict = fit->verdict, *trial = vp_fit_measured(fit);
    print_headline(&page, fit);
    if (trial->owned_bytes > 0)
        print_table(&page, fit);
    if (trial->answer == VP_FIT_YES) {
        print_headroom(&page, fit);
        print_peak(&page, trial);
    }
    vp_page_entry(&page, verdict->answer == VP_FIT_YES ? "The run" : "Why", "%s", verdict->how);
    if (fit->roomy && fit->roomy->takes_what_is_free)
        vp_page_entry(&page, "Needs", "Unknown, since it takes as much as it finds free.");
    else if (fit->roomy && trial != fit->roomy)
        vp_page_entry(&page, "Needs", "Unknown, since it did not finish with %s either. %s",
                      BYTES(VPSIM_LARGEST_MEMORY), fit->roomy->how);
    if (verdict->answer == VP_FIT_NO)
        print_remedies(&page, fit);
    if (fit->next)
        vp_page_entry(&page, "One more", "%s=%" PRId64 " does not fit. %s",
                      fit->request->range.name, fit->next->setup.value, fit->next->how);
    if (trial->answer == VP_FIT_YES)
        print_other_cards(&page, fit);
    for (enum vp_file_fate fate = 0; fate < VP_FILE_FATES; fate++)
        print_files(&page, fit, fate);
    print_caveats(&page, verdict->notes.caveats);
    if (trial->device) {
        fputc('\n', out);
        vp_page_text(&page, 0, "These figures are simulated%s.%s",
                     trial->notes.ranks > 1 ? ", and are those of rank 0" : "",
                     fit->request->card.model.overhead_bytes
                         ? ""
                         : " A card that is given as a size has no allowance for the context.");
    }
}
