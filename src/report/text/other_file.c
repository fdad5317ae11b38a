#include "report/text/other_file.h"

#include "analyze/model/labels.h"
#include "report/text/chart.h"
#include "report/text/holders.h"
#include "report/text/tensors.h"

#define BYTES(value) vp_label_bytes(value).text
#define COUNT(value) vp_label_count(value).text

static const char *title_of(const char *format)
{
    static const char *const titles[][2] = {{"events", "allocations and frees, as CSV"},
                                            {"intervals", "buffers' lifetimes, as CSV"},
                                            {"snapshot", "a PyTorch memory snapshot"},
                                            {"xla", "an XLA buffer assignment"}};
    for (size_t at = 0; at < sizeof titles / sizeof *titles; at++) {
        if (strcmp(format, titles[at][0]) == 0)
            return titles[at][1];
    }
    return format;
}

static void print_figures(const struct vp_page *page, const struct vp_model_device *device)
{
    const struct vp_figures *run = &device->figures;
    struct vp_headline headline = vp_headline(device);
    vp_page_entry(page, "Peak", "%s live (%s bytes)", BYTES(run->peak_live_bytes),
                  COUNT(run->peak_live_bytes));
    if (*headline.text)
        vp_page_entry(page, "", "%s.", headline.text);
    vp_print_categories(page, &device->tensors_at_peak.holders);
    if (device->other_bytes > 0)
        vp_page_entry(page, "Besides", "%s that no allocation here stands for",
                      BYTES(device->other_bytes));
    if (device->given_bytes != VP_UNKNOWN)
        vp_page_entry(page, "Packed", "into %s by the file's own offsets",
                      BYTES(device->given_bytes));
    vp_page_entry(page, "Allocations", "%s, of which %s freed; %s live at the end",
                  COUNT(run->alloc_count), COUNT(run->free_count), BYTES(run->live_bytes));
    if (device->listed_ooms)
        vp_page_entry(page, "Out of memory", "%s refused, the last for %s", COUNT(run->oom_count),
                      BYTES(device->ooms[device->listed_ooms - 1].requested_bytes));
    for (size_t at = 0; at < device->note_count; at++)
        vp_page_entry(page, at ? "" : "Notes", "%s", device->notes[at]);
    fputc('\n', page->out);
}

void vp_print_other_file(const struct vp_page *page, const struct vp_model *model,
                         const struct vp_process *process)
{
    vp_page_text(page, 0, "%s: %s", process->file, title_of(process->file_format));
    for (const struct vp_model_device *device = process->devices; device; device = device->next) {
        if (process->devices->next || device->ordinal)
            vp_page_heading(page, false, "GPU %d", device->ordinal);
        else
            fputc('\n', page->out);
        print_figures(page, device);
        if (device->traced_levels)
            vp_chart_draw(page, device);
        vp_print_findings(page, model, process, device->ordinal);
        vp_print_holders(page, device);
    }
}
