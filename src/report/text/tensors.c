#include "report/text/tensors.h"

#include "analyze/model/labels.h"
#include "base/text.h"
#include "report/text/errors.h"
#include "report/text/stack.h"

#include <math.h>

#define SHOWN_FIRST 8
#define SHOWN_LATER 3
#define LINES_COLUMN 40

#define BYTES(value) vp_label_bytes(value).text
#define COUNT(value) vp_label_count(value).text

/* Lines are broken here, so that a size stays with its name. */
void vp_print_categories(const struct vp_page *page, const struct vp_holders *tensors)
{
    struct vp_holders groups = vp_holders_by_category(tensors);
    char line[2 * VP_PAGE_WIDTH];
    struct vp_text text = vp_text_over(line, sizeof line);
    const char *label = "Tensors";
    for (size_t at = 0; at < groups.count; at++) {
        char part[VP_PAGE_WIDTH];
        snprintf(part, sizeof part, "%s %s%s", vp_category_name(groups.of[at].category),
                 BYTES(groups.of[at].bytes), at + 1 < groups.count ? "," : "");
        if (text.length + 1 + strlen(part) > VP_PAGE_WIDTH - VP_PAGE_MARGIN) {
            vp_page_entry(page, label, "%s", line);
            text = vp_text_over(line, sizeof line);
            label = "";
        }
        vp_text_add(&text, "%s%s", text.length ? " " : "", part);
    }
    if (text.length)
        vp_page_entry(page, label, "%s", line);
    vp_holders_free(&groups);
}

void vp_print_tensor_rows(const struct vp_page *page, const struct vp_holders *tensors, size_t most)
{
    struct vp_holders rows = vp_holders_grouped(tensors, page->in_full ? VP_BY_STACK : VP_BY_LINES);
    size_t count = rows.count, shown = page->in_full || count <= most + 1 ? count : most;
    vp_holders_cut(&rows, shown + 1);
    for (size_t at = 0; at < rows.count; at++) {
        const struct vp_holder *row = &rows.of[at];
        char cells[3 * sizeof(struct vp_label)];
        snprintf(cells, sizeof cells, "  %11s  %-13s %7s", BYTES(row->bytes),
                 at < shown ? vp_category_name(vp_holder_category(row)) : "", COUNT(row->count));
        if (at < shown)
            vp_page_row(page, cells, LINES_COLUMN, "%s", vp_label_lines(row->stack).text);
        else
            vp_page_row(page, cells, LINES_COLUMN, "%zu more; --full lists them", count - shown);
        if (page->in_full)
            vp_print_stack(page, row->stack);
    }
    vp_holders_free(&rows);
}

static void describe_moment(const struct vp_tensor_moment *moment, bool has_times,
                            struct vp_text *text)
{
    const char *phase = vp_phase_name(moment->phase);
    if (has_times && !isnan(moment->time_s))
        vp_text_add(text, ", %s", vp_label_seconds(moment->time_s).text);
    if (moment->step > 0)
        vp_text_add(text, ", step %s", COUNT(moment->step));
    if (phase)
        vp_text_add(text, ", %s", phase);
}

/* `first` is the moment that was listed before, or NULL. */
static void print_moment(const struct vp_page *page, const struct vp_model_device *device,
                         const char *when, const struct vp_tensor_moment *moment,
                         const struct vp_tensor_moment *first)
{
    if (!moment->known || !moment->holders.count)
        return;
    char buffer[128];
    struct vp_text details = vp_text_over(buffer, sizeof buffer);
    describe_moment(moment, !device->is_by_step, &details);
    bool repeats = first && vp_holders_are_same(&moment->holders, &first->holders);
    vp_page_text(page, 2, "Tensors %s%s%s%s: %s%s", when, details.length ? " (" : "",
                 details.length ? buffer + 2 : "", details.length ? ")" : "",
                 BYTES(moment->tensor_bytes), repeats ? ", as above" : "");
    if (!first)
        vp_page_row(page, "         size  category        count", LINES_COLUMN, "allocated under");
    if (!repeats)
        vp_print_tensor_rows(page, &moment->holders, first ? SHOWN_LATER : SHOWN_FIRST);
    fputc('\n', page->out);
}

void vp_print_tensors(const struct vp_page *page, const struct vp_model_device *device)
{
    const struct vp_oom *error = vp_last_error(device);
    const struct vp_tensor_moment *peak = &device->tensors_at_peak;
    const struct vp_tensor_moment *first =
        error && error->tensors.holders.count ? &error->tensors : NULL;
    if (first)
        print_moment(page, device, "at the error", first, NULL);
    print_moment(page, device, "at their peak", peak, first);
    if (!first && peak->holders.count)
        first = peak;
    for (int at = 0; page->in_full && at < device->listed_ooms; at++) {
        if (&device->ooms[at] != error)
            print_moment(page, device, "at a refusal", &device->ooms[at].tensors, first);
    }
    /* What a program has not freed when it exits is chance. */
    if (device->rebuilt || page->in_full || !first)
        print_moment(page, device,
                     isnan(device->trace_stop_s) ? "at the end" : "when the trace stops",
                     &device->tensors_at_end, first);
}
