#include "report/text/holders.h"

#include "analyze/model/labels.h"
#include "base/text.h"
#include "report/text/errors.h"
#include "report/text/stack.h"
#include "report/text/tensors.h"

#include <math.h>

#define SHOWN_LIBRARIES 6
#define SHOWN_AT_PEAK 5
#define SHOWN_OTHERWISE 3
#define MOST_CACHES 16

#define BYTES(value) vp_label_bytes(value).text

static const char *library_of(const struct vp_holder *holder)
{
    if (holder->stack->library)
        return holder->stack->library;
    if (holder->stack->where && !holder->stack->count)
        return holder->stack->where;
    return holder->kind == VP_KIND_GRAPH ? "CUDA graphs" : "code without a stack";
}

/* The line that made a cache grow need not be one that uses it, so a cache gets one holder, with no
 * line. */
static struct vp_holders with_caches_named(const struct vp_holders *holders,
                                           struct vp_stack caches[static MOST_CACHES])
{
    struct vp_holders named = vp_holders_copy(holders);
    for (size_t at = 0; at < named.count; at++) {
        struct vp_holder *holder = &named.of[at];
        const char *cache = vp_holder_cache(holder);
        struct vp_stack *stack = caches;
        if (!cache)
            continue;
        while (stack->cache && stack->cache != cache && stack < caches + MOST_CACHES - 1)
            stack++;
        *stack = (struct vp_stack){.library = cache, .cache = cache};
        *holder = (struct vp_holder){holder->bytes, holder->count, VP_KIND_BLOCK, .stack = stack};
    }
    vp_holders_group(&named, VP_BY_STACK);
    return named;
}

static void add_place(const struct vp_holder *place, int64_t all_bytes, struct vp_text *text)
{
    if (place->stack->where && place->bytes == all_bytes)
        vp_text_add(text, ", allocated under %.600s", place->stack->where);
    else if (place->stack->where)
        vp_text_add(text, ", %s of it allocated under %.600s", BYTES(place->bytes),
                    place->stack->where);
}

/* The most that one line holds of one category: a line such as trainer.train() holds them all. */
static struct vp_holder largest_part(const struct vp_holders *tensors)
{
    struct vp_holder largest = tensors->of[0];
    for (enum vp_category category = VP_PARAMETER; category < VP_CATEGORIES; category++) {
        struct vp_holders places = {0};
        for (size_t at = 0; at < tensors->count; at++) {
            if (vp_holder_category(&tensors->of[at]) == category)
                vp_holders_add(&places, tensors->of[at]);
        }
        vp_holders_group(&places, VP_BY_PLACE);
        if (places.count && places.of->bytes > largest.bytes)
            largest = *places.of;
        vp_holders_free(&places);
    }
    return largest;
}

static void add_tensors(const struct vp_tensor_moment *peak, struct vp_text *text)
{
    struct vp_holder part = largest_part(&peak->holders);
    vp_text_add(text, "At the peak, tensors held %s", BYTES(peak->tensor_bytes));
    if (part.stack->where)
        add_place(&part, peak->tensor_bytes, text);
    else if (part.bytes < peak->tensor_bytes)
        vp_text_add(text, ", %s of it with no stack", BYTES(part.bytes));
    if (vp_holder_category(&part) != VP_OTHER)
        vp_text_add(text, " (%s)", vp_category_name(part.category));
}

static void add_library(const struct vp_holder *largest, const struct vp_holders *holders,
                        struct vp_text *text)
{
    if (largest->stack->cache) {
        vp_text_add(text, "At the peak, %s's cache held %s. What was inside it is unknown",
                    largest->stack->cache, BYTES(largest->bytes));
        return;
    }
    struct vp_holders places = vp_holders_grouped(holders, VP_BY_PLACE);
    const struct vp_holder *place = places.of;
    while (vp_text_compare(place->stack->library, largest->stack->library))
        place++;
    vp_text_add(text, "At the peak, %.255s held %s", largest->stack->library,
                BYTES(largest->bytes));
    add_place(place, largest->bytes, text);
    vp_holders_free(&places);
}

struct vp_headline vp_headline(const struct vp_model_device *device)
{
    struct vp_headline headline;
    struct vp_text text = vp_text_over(headline.text, sizeof headline.text);
    struct vp_stack caches[MOST_CACHES] = {0};
    struct vp_holders holders = with_caches_named(&device->at_peak, caches);
    struct vp_holders libraries = vp_holders_grouped(&holders, VP_BY_LIBRARY);
    const struct vp_holder *largest =
        libraries.count && libraries.of->stack->library ? libraries.of : NULL;
    const struct vp_tensor_moment *peak = &device->tensors_at_peak;
    if (peak->holders.count &&
        (!largest || vp_holder_is_pytorchs(largest) || largest->bytes <= peak->tensor_bytes))
        add_tensors(peak, &text);
    else if (largest)
        add_library(largest, &holders, &text);
    vp_holders_free(&libraries);
    vp_holders_free(&holders);
    return headline;
}

void vp_print_holder_rows(const struct vp_page *page, const struct vp_holders *all, size_t most,
                          bool with_stacks)
{
    struct vp_stack caches[MOST_CACHES] = {0};
    struct vp_holders holders =
        page->in_full ? vp_holders_copy(all) : with_caches_named(all, caches);
    int64_t total = vp_holders_total(&holders), rest = total;
    size_t shown = page->in_full || holders.count <= most + 1 ? holders.count : most;
    for (const struct vp_holder *holder = holders.of; holder < holders.of + shown; holder++) {
        bool is_mixed = holder->kind == VP_KIND_NONE && !holder->stack->count;
        const char *cache = vp_holder_cache(holder), *category = vp_category_name(holder->category);
        vp_page_text(page, 4, "%11s %6s  %s%s%s%s, in %s allocation%s%s", BYTES(holder->bytes),
                     vp_label_percent(100 * (double)holder->bytes / (double)total).text,
                     cache      ? cache
                     : is_mixed ? "others"
                                : library_of(holder),
                     cache ? "'s cache" : "", category ? ", " : "", category ? category : "",
                     vp_label_count(holder->count).text, holder->count == 1 ? "" : "s",
                     cache && with_stacks && holder->stack->count ? "; it grew under" : "");
        if (with_stacks)
            vp_print_stack(page, holder->stack);
        rest -= holder->bytes;
    }
    if (shown < holders.count)
        vp_page_text(page, 4, "%11s %6s  by %zu more; --full lists them", BYTES(rest),
                     vp_label_percent(100 * (double)rest / (double)total).text,
                     holders.count - shown);
    vp_holders_free(&holders);
}

struct vp_holders vp_holders_beside_pytorch(const struct vp_holders *holders)
{
    struct vp_holders others = {0};
    for (size_t at = 0; at < holders->count; at++) {
        const struct vp_holder *holder = &holders->of[at];
        if (holder->stack->count && !vp_holder_is_pytorchs(holder))
            vp_holders_add(&others, *holder);
    }
    return others;
}

static bool has_tensors(const struct vp_model_device *device)
{
    return device->tensors_at_peak.holders.count || device->tensors_at_end.holders.count;
}

/* Where tensors are listed, PyTorch's cache would say the same again, and less well. */
static void print_moment(const struct vp_page *page, const struct vp_model_device *device,
                         const char *when, const struct vp_holders *all)
{
    bool is_beside = has_tensors(device) && !page->in_full, is_peak = all == &device->at_peak;
    struct vp_holders (*select)(const struct vp_holders *) =
        is_beside ? vp_holders_beside_pytorch : vp_holders_copy;
    struct vp_holders holders = select(all), at_peak = select(&device->at_peak);
    struct vp_holders libraries = vp_holders_grouped(&holders, VP_BY_LIBRARY);
    bool repeats = !is_peak && vp_holders_are_same(&holders, &at_peak);
    if (holders.count && !(repeats && is_beside)) {
        vp_page_text(page, 2, "Held %s%s: %s%s", is_beside ? "outside PyTorch's cache " : "", when,
                     BYTES(vp_holders_total(&holders)), repeats ? ", as at the peak" : "");
        if (!repeats && libraries.count > 1 && libraries.count < holders.count) {
            vp_print_holder_rows(page, &libraries, SHOWN_LIBRARIES, false);
            vp_page_text(page, 2, "By stack");
        }
        if (!repeats)
            vp_print_holder_rows(page, &holders,
                                 is_peak && !is_beside ? SHOWN_AT_PEAK : SHOWN_OTHERWISE, true);
        fputc('\n', page->out);
    }
    vp_holders_free(&libraries);
    vp_holders_free(&at_peak);
    vp_holders_free(&holders);
}

void vp_print_holders(const struct vp_page *page, const struct vp_model_device *device)
{
    char when[128];
    vp_print_tensors(page, device);
    if (!device->is_by_step)
        snprintf(when, sizeof when, "at the peak (%s)",
                 vp_label_seconds(device->live_peak_time_s).text);
    else if (device->peak_step != VP_UNKNOWN)
        snprintf(when, sizeof when, "at the peak (step %s)",
                 vp_label_count(device->peak_step).text);
    else
        snprintf(when, sizeof when, "when the file was written");
    print_moment(page, device, when, &device->at_peak);
    for (int at = 0; at < device->listed_ooms; at++) {
        const struct vp_oom *oom = &device->ooms[at];
        snprintf(when, sizeof when, "when %s was refused (%s)",
                 oom->requested_bytes == VP_UNKNOWN ? "a call" : BYTES(oom->requested_bytes),
                 vp_label_seconds(oom->time_s).text);
        if (page->in_full || oom == vp_last_error(device))
            print_moment(page, device, when, &oom->holders);
    }
    snprintf(when, sizeof when, "when the trace stops (%s)",
             vp_label_seconds(device->trace_stop_s).text);
    print_moment(page, device, isnan(device->trace_stop_s) ? "at the end" : when, &device->at_end);
}

/* The last error is explained on its own, and a finding of fragmentation comes with its error's. */
static bool repeats_error(const struct vp_finding *finding)
{
    const struct vp_model_device *device = finding->process->devices;
    while (device && device->ordinal != finding->device)
        device = device->next;
    const struct vp_oom *last = device ? vp_last_error(device) : NULL;
    return last && (strcmp(finding->kind, "fragmentation") == 0 ||
                    (strcmp(finding->kind, "out_of_memory") == 0 &&
                     !vp_text_compare(finding->advice, last->advice)));
}

void vp_print_findings(const struct vp_page *page, const struct vp_model *model,
                       const struct vp_process *process, int device)
{
    const char *advice = NULL;
    for (const struct vp_finding *finding = model->findings; finding; finding = finding->next) {
        if (finding->process != process || finding->device != device)
            continue;
        if (repeats_error(finding))
            continue;
        vp_page_entry(page, "Finding", "%s: %s.", finding->kind, finding->message);
        if (vp_text_compare(advice, finding->advice) != 0)
            vp_page_entry(page, "  To try", "%s", finding->advice);
        advice = finding->advice;
        vp_print_stack(page, finding->stack);
        fputc('\n', page->out);
    }
}
