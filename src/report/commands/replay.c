#include "report/commands/replay.h"

#include "analyze/model/labels.h"
#include "analyze/replay/verdict.h"
#include "base/text.h"
#include "report/json/json.h"
#include "report/report.h"
#include "report/text/page.h"

#include <inttypes.h>
#include <math.h>
#include <stdarg.h>

#define BYTES(value) vp_label_bytes((int64_t)(value)).text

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
static enum vp_verdict verdict_of(const struct vp_replays *replays,
                                  const struct vp_pool_replay *pool, bool with_other)
{
    int64_t smallest = smallest_with_other(replays->workload, pool);
    bool is_served = pool->replay.fits &&
                     (!with_other || !replays->workload->other_bytes ||
                      (smallest != VP_UNKNOWN && (uint64_t)smallest <= replays->card_bytes));
    return vp_verdict_on(replays->workload, replays->card_bytes, is_served);
}

static const char *word_for(enum vp_verdict verdict)
{
    return verdict == VP_MAY_FIT ? "unknown" : verdict == VP_FITS ? "yes" : "no";
}

static json_t *json_for(enum vp_verdict verdict)
{
    return verdict == VP_MAY_FIT ? json_null() : json_boolean(verdict == VP_FITS);
}

struct sentence {
    char text[512];
};

static struct sentence say(const char *format, ...) __attribute__((format(printf, 1, 2)));

static struct sentence say(const char *format, ...)
{
    struct sentence sentence;
    va_list args;
    va_start(args, format);
    vsnprintf(sentence.text, sizeof sentence.text, format, args);
    va_end(args);
    return sentence;
}

/* The one place that tells a user how to settle an unknown. */
static struct sentence how_to_find_out(const struct vp_replays *replays)
{
    const struct vp_workload *workload = replays->workload;
    bool needs_more =
        workload->error_count > 0 && (int64_t)replays->card_bytes == workload->total_bytes;
    uint64_t bytes = needs_more ? 2 * replays->card_bytes : replays->card_bytes;
    bool is_whole = bytes % VP_GIB == 0;
    return say("To find out, run it on a %ssimulated card: 'vrampool fit --card %" PRIu64
               "%c -- PROGRAM'.",
               needs_more ? "larger " : "", vp_max(bytes / (is_whole ? VP_GIB : VP_MIB), 1),
               is_whole ? 'G' : 'M');
}

static struct sentence why_unknown(const struct vp_workload *workload)
{
    const struct vp_cache_bounds *cache = &workload->cache;
    const char *failure = vp_workload_failure(workload);
    if (failure)
        return say("The run %s, so its record cannot tell what it would have needed to finish.",
                   failure);
    if (workload->is_one_moment)
        return say("The snapshot has no trace, so it does not tell the peak.");
    if (!cache->sees_tensors)
        return say("The record does not show how much of %s's cache was in use.", cache->name);
    if (cache->enough_bytes == VP_UNKNOWN)
        return say("The tensors fit, but the file does not tell what PyTorch reserved for them.");
    return say("The tensors fit, and all that the process held does not. On a smaller card PyTorch "
               "keeps less in its cache, and whether that is enough depends on fragmentation.");
}

/* Empty where the table says it all. */
static struct sentence reason_for(const struct vp_replays *replays, enum vp_verdict verdict)
{
    const struct vp_cache_bounds *cache = &replays->workload->cache;
    if (verdict == VP_MAY_FIT)
        return say("%s %s", why_unknown(replays->workload).text, how_to_find_out(replays).text);
    if (!cache->name)
        return (struct sentence){""};
    if (verdict == VP_DOES_NOT_FIT && (uint64_t)cache->least_bytes <= replays->card_bytes)
        return say("The run died for want of memory on a card of this size.");
    if (verdict == VP_DOES_NOT_FIT)
        return say("%s alone took %s.",
                   cache->sees_tensors ? "The tensors" : "Memory outside the framework's cache",
                   BYTES(cache->least_bytes));
    return say("The recorded work is known to run in %s.", BYTES(cache->enough_bytes));
}

static struct vp_label cell(const struct vp_replays *replays, const struct vp_pool_replay *pool,
                            enum row row)
{
    const struct vp_replay *replay = &pool->replay;
    if (row == FITS || row == FITS_WITH_OTHER) {
        struct vp_label label;
        snprintf(label.text, sizeof label.text, "%s",
                 word_for(verdict_of(replays, pool, row == FITS_WITH_OTHER)));
        return label;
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
    for (int row = replays->workload->cache.name ? PEAK_OWNED : FITS; row < ROWS; row++) {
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
    return replay->fits || workload->cache.name
               ? NULL
               : &workload->buffers[workload->steps[replay->refused_step].buffer];
}

static void print_bounds(const struct vp_replays *replays, const struct vp_page *page)
{
    const struct vp_workload *workload = replays->workload;
    const struct vp_cache_bounds *cache = &workload->cache;
    enum vp_verdict verdict = verdict_of(replays, replays->of, false);
    int64_t enough_bytes = vp_cache_enough_bytes(workload);
    vp_page_text(page, 0, "%s: a run of %s. On a card of %s:", workload->path, cache->name,
                 BYTES(replays->card_bytes));
    fputc('\n', page->out);
    vp_page_entry(page, "Fits", "%s", word_for(verdict));
    vp_page_entry(page, "", "%s", reason_for(replays, verdict).text);
    if (cache->sees_tensors)
        vp_page_entry(page, "Tensors", "%s at the peak; no smaller card will do",
                      BYTES(cache->least_bytes));
    if (cache->reserved_bytes != VP_UNKNOWN)
        vp_page_entry(page, "Reserved", "%s by %s's cache, at most", BYTES(cache->reserved_bytes),
                      cache->name);
    if (enough_bytes != VP_UNKNOWN && verdict != VP_FITS)
        vp_page_entry(page, "Sure to fit", "a card of %s", BYTES(enough_bytes));
    fputc('\n', page->out);
    if (replays->count == 1) {
        vp_page_text(page, 0, "If this pool served the %s, as simulated:",
                     workload->tensors ? "tensors" : "cache's segments");
        print_table(replays, page->out);
    }
}

static void print_pools(const struct vp_replays *replays, const struct vp_page *page)
{
    const struct vp_workload *workload = replays->workload;
    vp_page_text(
        page, 0, "%s: %s allocation%s, and %s live at the peak. On a card of %s:", workload->path,
        vp_label_count(workload->buffer_count).text, workload->buffer_count == 1 ? "" : "s",
        BYTES(vp_workload_peak(workload).bytes), BYTES(replays->card_bytes));
    print_table(replays, page->out);
    bool is_unknown = false;
    for (int at = 0; at < replays->count; at++) {
        const struct vp_pool_replay *pool = &replays->of[at];
        const struct vp_buffer *refused = refused_buffer(workload, &pool->replay);
        const char *where = refused && refused->stack ? refused->stack->where : NULL;
        is_unknown |= verdict_of(replays, pool, false) == VP_MAY_FIT;
        if (refused)
            vp_page_text(page, 0, "With --pool %s, allocation %s is refused: %s%s%s.", pool->pool,
                         vp_label_count(refused - workload->buffers + 1).text,
                         vp_label_bytes((int64_t)refused->size).text, where ? ", under " : "",
                         where ? where : "");
    }
    if (is_unknown)
        vp_page_text(page, 0, "%s", reason_for(replays, VP_MAY_FIT).text);
    if (workload->other_bytes > 0)
        vp_page_text(page, 0, "The rest is %s that the file knows of, and that is not replayed.",
                     BYTES(workload->other_bytes));
}

void vp_replays_text(const struct vp_replays *replays, FILE *out)
{
    const struct vp_workload *workload = replays->workload;
    struct vp_page page = vp_page_open(out);
    (workload->cache.name ? print_bounds : print_pools)(replays, &page);
    for (const struct vp_note *note = workload->notes; note; note = note->next)
        vp_page_text(&page, 0, "%s", note->text);
    if (!workload->cache.name)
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
    vp_json_put(object, "fits", json_for(verdict_of(replays, pool, false)));
    vp_json_put(object, "fits_with_other", json_for(verdict_of(replays, pool, true)));
    vp_json_put(object, "reason",
                vp_string_json(reason_for(replays, verdict_of(replays, pool, false)).text));
    for (size_t at = 0; at < sizeof figures / sizeof *figures; at++)
        vp_json_put(object, figures[at].name, vp_integer_json(figures[at].value));
}

static json_t *cache_json(const struct vp_workload *workload)
{
    const struct vp_cache_bounds *cache = &workload->cache;
    if (!cache->name)
        return json_null();
    return json_pack("{sssosososo}", "name", cache->name, "peak_tensor_bytes",
                     vp_integer_json(cache->sees_tensors ? cache->least_bytes : VP_UNKNOWN),
                     "peak_reserved_bytes", vp_integer_json(cache->reserved_bytes),
                     "least_device_bytes", vp_integer_json(cache->least_bytes),
                     "enough_device_bytes", vp_integer_json(vp_cache_enough_bytes(workload)));
}

void vp_replays_json(const struct vp_model *model, const struct vp_replays *replays, FILE *out)
{
    const struct vp_workload *workload = replays->workload;
    json_int_t needed_bytes = workload->cache.sees_tensors
                                  ? workload->cache.least_bytes
                                  : (json_int_t)vp_workload_peak(workload).bytes;
    json_t *pools = json_array(), *notes = json_array();
    json_t *top = json_pack("{sisosisIsIso}", "format", 1, "path", vp_string_json(workload->path),
                            "device", workload->device, "device_memory_bytes",
                            (json_int_t)replays->card_bytes, "needed_bytes", needed_bytes,
                            "other_bytes", vp_integer_json(workload->other_bytes));
    put_figures(top, replays, &replays->of[replays->chosen]);
    for (int at = 0; at < replays->count; at++) {
        json_t *pool = json_object();
        put_figures(pool, replays, &replays->of[at]);
        json_array_append_new(pools, pool);
    }
    for (const struct vp_note *note = workload->notes; note; note = note->next)
        json_array_append_new(notes, vp_string_json(note->text));
    vp_json_put(top, "cache", cache_json(workload));
    vp_json_put(top, "pools", pools);
    vp_json_put(top, "notes", notes);
    vp_json_put(top, "problems", vp_problems_json(model));
    vp_json_print(top, out);
}
