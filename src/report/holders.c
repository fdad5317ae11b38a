#include "report/holders.h"

#include "analyze/labels.h"
#include "base/text.h"

#include <math.h>

#define SHOWN_LIBRARIES 6
#define SHOWN_AT_PEAK 5
#define SHOWN_OTHERWISE 3
#define INNER_FRAMES 4
#define FRAMES_FROM_THE_PLACE 3
#define STACK_INDENT 8

#define BYTES(value) vp_label_bytes(value).text

static const char *library_of(const struct vp_holder *holder)
{
    if (holder->stack->library)
        return holder->stack->library;
    if (holder->stack->where && !holder->stack->count)
        return holder->stack->where;
    return holder->kind == VP_KIND_GRAPH ? "CUDA graphs" : "code without a stack";
}

static struct vp_holders grouped(const struct vp_holders *holders, enum vp_grouping grouping)
{
    struct vp_holders groups = vp_holders_copy(holders);
    vp_holders_group(&groups, grouping);
    return groups;
}

struct vp_headline vp_headline(const struct vp_device *device)
{
    struct vp_headline headline;
    struct vp_text text = vp_text_over(headline.text, sizeof headline.text);
    struct vp_holders libraries = grouped(&device->at_peak, VP_BY_LIBRARY);
    struct vp_holders places = grouped(&device->at_peak, VP_BY_PLACE);
    if (libraries.count && libraries.of->stack->library) {
        const struct vp_holder *largest = libraries.of, *place = places.of;
        while (vp_text_compare(place->stack->library, largest->stack->library))
            place++;
        vp_text_add(&text, "At the peak, %.255s held %s", largest->stack->library,
                    BYTES(largest->bytes));
        if (place->stack->where && place->bytes == largest->bytes)
            vp_text_add(&text, ", allocated under %.600s", place->stack->where);
        else if (place->stack->where)
            vp_text_add(&text, ", %s of it allocated under %.600s", BYTES(place->bytes),
                        place->stack->where);
    }
    vp_holders_free(&libraries);
    vp_holders_free(&places);
    return headline;
}

/* A long frame loses its middle: its start names the function, and its end the file and line. */
static void print_frame(const struct vp_page *page, const char *frame)
{
    size_t length = strlen(frame), room = VP_PAGE_WIDTH - STACK_INDENT;
    if (page->in_full || length <= room) {
        vp_page_text(page, STACK_INDENT, "%s", frame);
        return;
    }
    size_t head = vp_min(strcspn(frame, "(") + 1, room / 2), tail = length - (room - head - 3);
    while ((frame[head] & 0xc0) == 0x80)
        head--;
    while ((frame[tail] & 0xc0) == 0x80)
        tail++;
    vp_page_text(page, STACK_INDENT, "%.*s...%s", (int)head, frame, frame + tail);
}

/* The frames around the user's own place, without the framework beneath it. */
static void print_stack(const struct vp_page *page, const struct vp_stack *stack)
{
    size_t first = page->in_full || stack->where_index <= INNER_FRAMES ? 0 : stack->where_index - 1;
    size_t end = page->in_full
                     ? stack->count
                     : vp_min(stack->count, vp_max(stack->where_index, 1) + FRAMES_FROM_THE_PLACE);
    if (first)
        vp_page_text(page, STACK_INDENT, "(%zu inner frames)", first);
    for (size_t at = first; at < end; at++)
        print_frame(page, stack->frames[at]);
    if (end < stack->count)
        vp_page_text(page, STACK_INDENT, "(%zu outer frame%s)", stack->count - end,
                     stack->count - end == 1 ? "" : "s");
}

static int64_t total_of(const struct vp_holders *holders)
{
    int64_t total = 0;
    for (size_t at = 0; at < holders->count; at++)
        total = vp_sum(total, holders->of[at].bytes);
    return total;
}

static void print_rows(const struct vp_page *page, const struct vp_holders *holders, size_t most,
                       bool with_stacks)
{
    int64_t total = total_of(holders), rest = total;
    size_t shown = page->in_full || holders->count <= most + 1 ? holders->count : most;
    for (const struct vp_holder *holder = holders->of; holder < holders->of + shown; holder++) {
        bool is_mixed = holder->kind == VP_KIND_NONE && !holder->stack->count;
        vp_page_text(page, 4, "%11s %6s  %s, in %s allocation%s", BYTES(holder->bytes),
                     vp_label_percent(100 * (double)holder->bytes / (double)total).text,
                     is_mixed ? "others" : library_of(holder), vp_label_count(holder->count).text,
                     holder->count == 1 ? "" : "s");
        if (with_stacks)
            print_stack(page, holder->stack);
        rest -= holder->bytes;
    }
    if (shown < holders->count)
        vp_page_text(page, 4, "%11s %6s  by %zu more; --full lists them", BYTES(rest),
                     vp_label_percent(100 * (double)rest / (double)total).text,
                     holders->count - shown);
}

static bool are_same(const struct vp_holders *a, const struct vp_holders *b)
{
    size_t at = 0;
    while (at < a->count && at < b->count && a->of[at].stack == b->of[at].stack &&
           a->of[at].bytes == b->of[at].bytes)
        at++;
    return at == a->count && at == b->count;
}

static void print_moment(const struct vp_page *page, const char *when,
                         const struct vp_holders *holders, const struct vp_holders *at_peak)
{
    if (!holders->count)
        return;
    bool repeats = holders != at_peak && are_same(holders, at_peak);
    vp_page_text(page, 2, "Held %s: %s%s", when, BYTES(total_of(holders)),
                 repeats ? ", as at the peak" : "");
    struct vp_holders libraries = grouped(holders, VP_BY_LIBRARY);
    if (!repeats && libraries.count > 1 && libraries.count < holders->count) {
        print_rows(page, &libraries, SHOWN_LIBRARIES, false);
        vp_page_text(page, 2, "By stack");
    }
    if (!repeats)
        print_rows(page, holders, holders == at_peak ? SHOWN_AT_PEAK : SHOWN_OTHERWISE, true);
    fputc('\n', page->out);
    vp_holders_free(&libraries);
}

void vp_print_holders(const struct vp_page *page, const struct vp_device *device)
{
    char when[128];
    if (!device->is_by_step)
        snprintf(when, sizeof when, "at the peak (%s)",
                 vp_label_seconds(device->live_peak_time_s).text);
    else if (device->peak_step != VP_UNKNOWN)
        snprintf(when, sizeof when, "at the peak (step %s)",
                 vp_label_count(device->peak_step).text);
    else
        snprintf(when, sizeof when, "when the file was written");
    print_moment(page, when, &device->at_peak, &device->at_peak);
    for (int at = 0; at < device->listed_ooms; at++) {
        const struct vp_oom *oom = &device->ooms[at];
        snprintf(when, sizeof when, "when %s was refused (%s)", BYTES(oom->requested_bytes),
                 vp_label_seconds(oom->time_s).text);
        if (page->in_full || at == device->listed_ooms - 1)
            print_moment(page, when, &oom->holders, &device->at_peak);
    }
    snprintf(when, sizeof when, "when the trace stops (%s)",
             vp_label_seconds(device->trace_stop_s).text);
    print_moment(page, isnan(device->trace_stop_s) ? "at the end" : when, &device->at_end,
                 &device->at_peak);
}

void vp_print_findings(const struct vp_page *page, const struct vp_model *model,
                       const struct vp_process *process, int device)
{
    for (const struct vp_finding *finding = model->findings; finding; finding = finding->next) {
        if (finding->process != process || finding->device != device)
            continue;
        vp_page_entry(page, "Finding", "%s: %s.", finding->kind, finding->message);
        vp_page_entry(page, "  To try", "%s", finding->advice);
        print_stack(page, finding->stack);
        fputc('\n', page->out);
    }
}
