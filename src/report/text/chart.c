#include "report/text/chart.h"

#include "analyze/model/labels.h"

#include <math.h>
#include <string.h>
#include <sys/param.h>

#define ROWS 8
#define COLUMNS (VP_PAGE_WIDTH - VP_PAGE_MARGIN - 1)
#define BAR_COLUMNS 48
#define FEWEST_SAMPLES 3
#define EIGHTHS 8

struct glyphs {
    const char *live[EIGHTHS]; /* from one eighth of a cell to all of it */
    const char *owned, *mapped;
    const char *axis, *tick, *corner, *base;
};

static const struct glyphs ascii = {
    {"_", "_", "_", "#", "#", "#", "#", "#"}, ":", ".", "|", "+", "+", "-"};
static const struct glyphs unicode = {
    {"▁", "▂", "▃", "▄", "▅", "▆", "▇", "█"}, "░", "·", "│", "┤", "└", "─"};

static int64_t highest(struct vp_levels levels)
{
    return MAX(levels.live, MAX(levels.owned, levels.mapped));
}

/* How much of a row, from 0 to 1, lies below a level. */
static double filled(int64_t bytes, int64_t top, int row)
{
    return fmin(fmax((double)bytes / (double)top * ROWS - row, 0), 1);
}

/* NULL for an empty cell. */
static const char *cell(const struct glyphs *glyphs, struct vp_levels levels, int64_t top, int row)
{
    double live = filled(levels.live, top, row);
    double all = filled(highest(levels), top, row);
    if (live > 0 && all < 1 && all - live < 0.5)
        return glyphs->live[(int)ceil(live * EIGHTHS) - 1];
    if (live >= 0.5)
        return glyphs->live[EIGHTHS - 1];
    double enough = row == 0 ? 0 : 0.5; /* the bottom row shows any memory at all */
    if (filled(levels.owned, top, row) > enough)
        return glyphs->owned;
    return all > enough ? glyphs->mapped : NULL;
}

/* The most that tensors held in a span of time. */
static int64_t tensors_within(const struct vp_tensor_timeline *tensors, double from_s, double to_s)
{
    double first = (from_s - tensors->start_s) / tensors->slot_s;
    double end = (to_s - tensors->start_s) / tensors->slot_s;
    int64_t most = 0;
    for (int at = (int)fmin(fmax(first, 0), tensors->count - 1); at < tensors->count && at < end;
         at++) {
        int64_t total = 0;
        for (int category = 0; category < VP_CATEGORIES; category++)
            total = vp_sum(total, tensors->slots[at].bytes[category]);
        most = MAX(most, total);
    }
    return most;
}

/* A file of another tool's has nothing but tensors, and they are its live bytes. */
static bool shows_tensors(const struct vp_model_device *device)
{
    return device->tensor_timeline && device->tensor_timeline->count &&
           device->figures.peak_owned_bytes != VP_UNKNOWN && isnan(device->trace_stop_s);
}

/* Tensors take the place of live bytes, which are mostly their cache. */
static struct vp_levels column_levels(const struct vp_model_device *device, int column)
{
    const struct vp_timeline *timeline = vp_model_device_levels(device);
    struct vp_levels levels = vp_timeline_part(timeline, column, COLUMNS).levels;
    double width_s = (timeline->end_s - timeline->start_s) / COLUMNS;
    double from_s = timeline->start_s + column * width_s;
    if (shows_tensors(device))
        levels.live = tensors_within(device->tensor_timeline, from_s, from_s + width_s);
    return levels;
}

static void draw_row(const struct vp_page *page, const struct glyphs *glyphs,
                     const struct vp_model_device *device, int64_t top, int row)
{
    bool marked = row == ROWS - 1 || row == ROWS / 2 - 1;
    struct vp_label level = vp_label_bytes(row == ROWS - 1 ? top : top / 2);
    fprintf(page->out, "%*s %s", VP_PAGE_MARGIN - 2, marked ? level.text : "",
            marked ? glyphs->tick : glyphs->axis);
    for (int column = 0, gap = 0; column < COLUMNS; column++) {
        const char *glyph = cell(glyphs, column_levels(device, column), top, row);
        if (glyph)
            fprintf(page->out, "%*s%s", gap, "", glyph);
        gap = glyph ? 0 : gap + 1;
    }
    fputc('\n', page->out);
}

static void draw_timeline(const struct vp_page *page, const struct glyphs *glyphs,
                          const struct vp_model_device *device)
{
    const struct vp_timeline *timeline = vp_model_device_levels(device);
    int64_t top = highest(vp_timeline_part(timeline, 0, 1).levels);
    for (int row = ROWS - 1; row >= 0; row--)
        draw_row(page, glyphs, device, top, row);
    fprintf(page->out, "%*s %s", VP_PAGE_MARGIN - 2, "0", glyphs->corner);
    vp_page_repeat(page, glyphs->base, COLUMNS);

    struct vp_label start = vp_label_seconds(timeline->start_s);
    struct vp_label end = vp_label_seconds(timeline->end_s);
    if (device->is_by_step) {
        start = (struct vp_label){"step 0"};
        end = vp_label_count((int64_t)timeline->end_s);
    }
    fprintf(page->out, "\n%*s%s%*s\n", VP_PAGE_MARGIN, "", start.text,
            COLUMNS - (int)strlen(start.text), end.text);
    fprintf(page->out, "%*s%s %s  ", VP_PAGE_MARGIN, "", glyphs->live[EIGHTHS - 1],
            shows_tensors(device) ? "tensors" : "live");
    if (device->figures.peak_owned_bytes != VP_UNKNOWN || device->sample_count)
        fprintf(page->out, "%s owned  %s mapped  ", glyphs->owned, glyphs->mapped);
    fputs("(each column at its highest)\n\n", page->out);
}

static void draw_bar(const struct vp_page *page, const char *name, const char *glyph, int64_t bytes,
                     int64_t top)
{
    int length = bytes > 0 ? (int)ceil((double)bytes / (double)top * BAR_COLUMNS) : 0;
    fprintf(page->out, "  %-*s", VP_PAGE_MARGIN - 2, name);
    vp_page_repeat(page, glyph, length);
    fprintf(page->out, "%s%s\n", length ? " " : "", vp_label_bytes(bytes).text);
}

void vp_chart_draw(const struct vp_page *page, const struct vp_model_device *device)
{
    const struct glyphs *glyphs = page->unicode ? &unicode : &ascii;
    const struct vp_figures *run = &device->figures;
    struct vp_levels peaks = {run->peak_live_bytes, run->peak_owned_bytes, run->peak_mapped_bytes};
    if ((device->sample_count >= FEWEST_SAMPLES || device->traced_levels) &&
        highest(vp_timeline_part(vp_model_device_levels(device), 0, 1).levels) > 0) {
        draw_timeline(page, glyphs, device);
    } else if (highest(peaks) > 0) {
        draw_bar(page, "Peak live", glyphs->live[EIGHTHS - 1], peaks.live, highest(peaks));
        draw_bar(page, "Peak owned", glyphs->owned, peaks.owned, highest(peaks));
        draw_bar(page, "Peak mapped", glyphs->mapped, peaks.mapped, highest(peaks));
        vp_page_entry(page, "", "Too few samples for a chart; a shorter --interval gives more.");
        fputc('\n', page->out);
    }
}
