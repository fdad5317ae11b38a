#include "analyze/model/labels.h"
#include "analyze/workload/alias_groups.h"
#include "report/commands/plan.h"
#include "report/text/page.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#define SHOWN_BUFFERS 10
#define NAME_COLUMN 24
#define ID_COLUMN (NAME_COLUMN + sizeof "buffer")

#define BYTES(value) vp_label_bytes((int64_t)(value)).text
#define COUNT(value) vp_label_count((int64_t)(value)).text

static const char *plural(uint64_t count)
{
    return count == 1 ? "" : "s";
}

static struct vp_label share(uint64_t part, uint64_t whole)
{
    return vp_label_percent(100 * (double)part / (double)whole);
}

static void print_given(const struct vp_page *page, uint64_t given, uint64_t packed)
{
    if (given == packed)
        vp_page_entry(page, "XLA's own", "%s, the same", BYTES(given));
    else
        vp_page_entry(page, "XLA's own", "%s, which is %s %s", BYTES(given),
                      BYTES(vp_max(given, packed) - vp_min(given, packed)),
                      given > packed ? "more" : "less");
}

static void print_sizes(const struct vp_page *page, const struct vp_workload *workload,
                        const struct vp_plan *plan)
{
    uint64_t bound = plan->lower_bound_bytes, waste = plan->packed_bytes - bound;
    vp_page_entry(page, "Lower bound", "%s (%s bytes) live at once", BYTES(bound), COUNT(bound));
    vp_page_entry(page, "Packed", "%s (%s bytes)", BYTES(plan->packed_bytes),
                  COUNT(plan->packed_bytes));
    if (waste && plan->is_optimal)
        vp_page_entry(page, "Waste", "%s, %s over the bound, but no packing is smaller",
                      BYTES(waste), share(waste, bound).text);
    else if (waste)
        vp_page_entry(page, "Waste", "%s, %s over the bound, after %s round%s of search",
                      BYTES(waste), share(waste, bound).text, COUNT(plan->rounds),
                      plural(plan->rounds));
    else
        vp_page_entry(page, "Waste", "none: no packing is smaller");
    if (plan->alignment > 1)
        vp_page_entry(page, "Alignment", "%s, to which each size is rounded up",
                      BYTES(plan->alignment));
    if (workload->given_bytes != VP_UNKNOWN)
        print_given(page, (uint64_t)workload->given_bytes, plan->packed_bytes);
    if (workload->other_bytes > 0)
        vp_page_entry(page, "Not planned", "%s more that the file knows of",
                      BYTES(workload->other_bytes));
}

static void print_buffer(const struct vp_page *page, const struct vp_buffer *buffer, uint64_t total)
{
    char number[24];
    snprintf(number, sizeof number, "%" PRId64, buffer->number);
    const char *id = buffer->name ? buffer->name : number;
    const char *where = buffer->stack ? buffer->stack->where : NULL;
    bool is_beside =
        where && strlen(id) + strlen(", ") + strlen(where) <= VP_PAGE_WIDTH - ID_COLUMN;
    vp_page_text(page, 4, "%11s %6s  buffer %.200s%s%s", BYTES(buffer->size),
                 share(buffer->size, total).text, id, is_beside ? ", " : "",
                 is_beside ? where : "");
    if (where && !is_beside)
        vp_page_text(page, NAME_COLUMN, "%s", where);
}

static void print_peak(const struct vp_page *page, const struct vp_workload *workload,
                       const struct vp_plan *plan)
{
    uint32_t count, *live = vp_workload_live_after(workload, plan->peak_step, &count);
    uint32_t shown = count <= SHOWN_BUFFERS + 1 ? count : SHOWN_BUFFERS;
    uint64_t total = 0, rest = 0;
    for (uint32_t at = 0; at < count; at++) {
        total += workload->buffers[live[at]].size;
        rest += at < shown ? 0 : workload->buffers[live[at]].size;
    }
    if (count)
        vp_page_heading(page, false, "The peak: %s buffer%s", COUNT(count), plural(count));
    for (uint32_t at = 0; at < shown; at++)
        print_buffer(page, &workload->buffers[live[at]], total);
    if (shown < count)
        vp_page_text(page, 4, "%11s %6s  in %s more; --json lists them", BYTES(rest),
                     share(rest, total).text, COUNT(count - shown));
    free(live);
}

void vp_plan_print_text(const struct vp_workload *workload, const struct vp_plan *plan, FILE *out)
{
    struct vp_page page = vp_page_open(out);
    vp_page_text(&page, 0, "%.800s: %s buffer%s on device %d", workload->path,
                 COUNT(workload->buffer_count), plural(workload->buffer_count), workload->device);
    print_sizes(&page, workload, plan);
    print_peak(&page, workload, plan);
    if (workload->notes)
        vp_page_heading(&page, false, "Notes");
    for (const struct vp_note *note = workload->notes; note; note = note->next)
        vp_page_text(&page, 2, "%s", note->text);
}
