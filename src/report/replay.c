#include "report/replay.h"

#include "analyze/labels.h"
#include "base/text.h"
#include "report/json.h"
#include "report/page.h"
#include "report/report.h"

#include <inttypes.h>
#include <math.h>

enum row {
    FITS,
    FITS_WITH_OTHER,
    SMALLEST_CARD,
    SMALLEST_WITH_OTHER,
    PEAK_OWNED,
    ABOVE_LIVE,
    HITS,
    DRIVER_ALLOCS,
    DRIVER_CALLS,
    ROWS
};

static double percent(uint64_t part, uint64_t whole)
{
    return whole ? 100.0 * (double)part / (double)whole : NAN;
}

static int64_t smallest_with_other(const struct vp_workload *workload,
                                   const struct vp_pool_replay *pool)
{
    return pool->smallest_card == VP_UNKNOWN ? VP_UNKNOWN
                                             : vp_sum(pool->smallest_card, workload->other_bytes);
}

/* The other bytes are taken to be held throughout, as weights are. */
static bool fits_with_other(const struct vp_replays *replays, const struct vp_pool_replay *pool)
{
    int64_t smallest = smallest_with_other(replays->workload, pool);
    return pool->replay.fits &&
           (!replays->workload->other_bytes ||
            (smallest != VP_UNKNOWN && (uint64_t)smallest <= replays->card_bytes));
}

static struct vp_label cell(const struct vp_replays *replays, const struct vp_pool_replay *pool,
                            enum row row)
{
    const struct vp_replay *replay = &pool->replay;
    if (row == FITS || row == FITS_WITH_OTHER) {
        bool fits = row == FITS ? replay->fits : fits_with_other(replays, pool);
        return fits ? (struct vp_label){"yes"} : (struct vp_label){"no"};
    }
    if (row == SMALLEST_CARD)
        return vp_label_bytes(pool->smallest_card);
    if (row == SMALLEST_WITH_OTHER)
        return vp_label_bytes(smallest_with_other(replays->workload, pool));
    if (!replay->fits)
        return vp_label_count(VP_UNKNOWN);
    if (row == PEAK_OWNED)
        return vp_label_bytes((int64_t)replay->peaks.owned);
    if (row == ABOVE_LIVE)
        return vp_label_percent(
            percent(replay->peaks.owned - replay->peaks.live, replay->peaks.owned));
    if (row == HITS)
        return vp_label_percent(percent(replay->counts.pool_hits, replay->counts.allocs));
    return vp_label_count(
        (int64_t)(row == DRIVER_ALLOCS ? replay->counts.driver_allocs : replay->driver_calls));
}

static void print_table(const struct vp_replays *replays, FILE *out)
{
    static const char *const names[] = {
        "Fits",           "  with the rest", "Smallest card",      "  with the rest", "Peak owned",
        "Of that, waste", "Pool hits",       "Driver allocations", "Driver calls"};
    fprintf(out, "\n%20s", "");
    for (int at = 0; at < replays->count; at++)
        fprintf(out, "%14s",
                strcmp(replays->of[at].pool, "off") ? replays->of[at].pool : "no pool");
    for (int row = 0; row < ROWS; row++) {
        if ((row == FITS_WITH_OTHER || row == SMALLEST_WITH_OTHER) &&
            !replays->workload->other_bytes)
            continue;
        fprintf(out, "\n%-20s", names[row]);
        for (int at = 0; at < replays->count; at++)
            fprintf(out, "%14s", cell(replays, &replays->of[at], row).text);
    }
    fputs("\n\n", out);
}

static const struct vp_buffer *refused_buffer(const struct vp_workload *workload,
                                              const struct vp_replay *replay)
{
    return replay->fits ? NULL : &workload->buffers[workload->steps[replay->refused_step].buffer];
}

void vp_replays_text(const struct vp_replays *replays, FILE *out)
{
    const struct vp_workload *workload = replays->workload;
    struct vp_page page = vp_page_open(out);
    vp_page_text(
        &page, 0, "%s: %s allocation%s, and %s live at the peak. On a card of %s:", workload->path,
        vp_label_count(workload->buffer_count).text, workload->buffer_count == 1 ? "" : "s",
        vp_label_bytes((int64_t)vp_workload_peak(workload).bytes).text,
        vp_label_bytes((int64_t)replays->card_bytes).text);
    print_table(replays, out);
    for (int at = 0; at < replays->count; at++) {
        const struct vp_pool_replay *pool = &replays->of[at];
        const struct vp_buffer *refused = refused_buffer(workload, &pool->replay);
        const char *where = refused && refused->stack ? refused->stack->where : NULL;
        if (refused)
            vp_page_text(&page, 0, "With --pool %s, allocation %s is refused: %s%s%s.", pool->pool,
                         vp_label_count(refused - workload->buffers + 1).text,
                         vp_label_bytes((int64_t)refused->size).text, where ? ", under " : "",
                         where ? where : "");
    }
    if (workload->other_bytes > 0)
        vp_page_text(&page, 0, "The rest is %s that the file knows of, and that is not replayed.",
                     vp_label_bytes(workload->other_bytes).text);
    for (const struct vp_note *note = workload->notes; note; note = note->next)
        vp_page_text(&page, 0, "%s", note->text);
    vp_page_text(&page, 0,
                 "These figures are simulated. A real card also holds the context and code.");
}

static void put_figures(json_t *object, const struct vp_replays *replays,
                        const struct vp_pool_replay *pool)
{
    const struct vp_workload *workload = replays->workload;
    const struct vp_replay *replay = &pool->replay;
    const struct vp_buffer *refused = refused_buffer(workload, replay);
    const struct {
        const char *name;
        int64_t value;
    } figures[] = {
        {"peak_live_bytes", (int64_t)replay->peaks.live},
        {"peak_owned_bytes", (int64_t)replay->peaks.owned},
        {"alloc_count", (int64_t)replay->counts.allocs},
        {"free_count", (int64_t)replay->counts.frees},
        {"pool_hits", (int64_t)replay->counts.pool_hits},
        {"driver_alloc_count", (int64_t)replay->counts.driver_allocs},
        {"driver_call_count", (int64_t)replay->driver_calls},
        {"refused_bytes", refused ? (int64_t)refused->size : VP_UNKNOWN},
        {"smallest_device_bytes", pool->smallest_card},
        {"smallest_device_with_other_bytes", smallest_with_other(workload, pool)},
    };
    vp_json_put(object, "pool", json_string(pool->pool));
    vp_json_put(object, "fits", json_boolean(replay->fits));
    vp_json_put(object, "fits_with_other", json_boolean(fits_with_other(replays, pool)));
    for (size_t at = 0; at < sizeof figures / sizeof *figures; at++)
        vp_json_put(object, figures[at].name, vp_integer_json(figures[at].value));
}

void vp_replays_json(const struct vp_replays *replays, FILE *out)
{
    const struct vp_workload *workload = replays->workload;
    json_t *pools = json_array(), *notes = json_array();
    json_t *top =
        json_pack("{sisosisIsIso}", "format", 1, "path", vp_string_json(workload->path), "device",
                  workload->device, "device_memory_bytes", (json_int_t)replays->card_bytes,
                  "needed_bytes", (json_int_t)vp_workload_peak(workload).bytes, "other_bytes",
                  vp_integer_json(workload->other_bytes));
    put_figures(top, replays, &replays->of[replays->chosen]);
    for (int at = 0; at < replays->count; at++) {
        json_t *pool = json_object();
        put_figures(pool, replays, &replays->of[at]);
        json_array_append_new(pools, pool);
    }
    for (const struct vp_note *note = workload->notes; note; note = note->next)
        json_array_append_new(notes, vp_string_json(note->text));
    vp_json_put(top, "pools", pools);
    vp_json_put(top, "notes", notes);
    vp_json_print(top, out);
}
