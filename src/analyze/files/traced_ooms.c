#include "analyze/files/traced_ooms.h"

#include "analyze/model/listener.h"
#include "analyze/ooms/list.h"
#include "analyze/tensors/history.h"

#include <math.h>

#define MOST_HOLDERS 256
#define MOST_NAME_BYTES 64
#define SAME_TIME_S 1e-8
#define LAST_PLACE (VP_MOST_OOMS - 1)

/* Stored as one more, so that 0 and a missing field mean unknown. */
static int64_t decode_size(struct vp_record *record)
{
    uint64_t stored = vp_decode(record);
    return stored && stored <= INT64_MAX ? (int64_t)stored - 1 : VP_UNKNOWN;
}

static const char *decode_name(struct vp_model *model, struct vp_record *record)
{
    size_t length;
    const char *name = (const char *)vp_decode_bytes(record, &length);
    return length ? vp_model_text(model, "%.*s", (int)vp_min(length, MOST_NAME_BYTES), name) : NULL;
}

static enum vp_oom_event decode(struct vp_model *model, enum vp_kind kind, struct vp_record *record,
                                struct vp_oom *oom)
{
    struct vp_oom_facts *facts = &oom->facts;
    uint64_t requested = vp_decode(record), cause = vp_decode(record);
    oom->requested_bytes = requested ? (int64_t)vp_min(requested, INT64_MAX) : VP_UNKNOWN;
    snprintf(oom->cause, sizeof oom->cause, "%s",
             cause < VP_OOM_CAUSES ? vp_oom_cause_name((enum vp_oom_cause)cause) : "");
    facts->cache = vp_holder_cache(&(struct vp_holder){.kind = kind, .stack = oom->stack});
    facts->number = vp_decode(record);
    if (!facts->number) { /* format 1 ends here */
        bool is_plain = !facts->cache && oom->stack->count;
        oom->outcome = is_plain ? VP_OUTCOME_ERROR : VP_OUTCOME_UNKNOWN;
        return VP_OOM_REFUSED;
    }
    uint64_t event = vp_decode(record), outcome = vp_decode(record);
    oom->outcome = (enum vp_oom_outcome)vp_min(outcome, VP_OUTCOME_UNKNOWN);
    facts->untracked_is_own = vp_decode(record);
    int64_t *const sizes[] = {&facts->refused_bytes,       &facts->free_bytes,
                              &facts->tensor_bytes,        &facts->framework_cached_bytes,
                              &facts->untracked_bytes,     &facts->context_bytes,
                              &facts->code_bytes,          &facts->others.bytes,
                              &facts->others.count,        &facts->others.largest_pid,
                              &facts->others.largest_bytes};
    for (size_t at = 0; at < sizeof sizes / sizeof *sizes; at++)
        *sizes[at] = decode_size(record);
    facts->call = decode_name(model, record);
    facts->cache = vp_oom_cache_named(decode_name(model, record));
    return (enum vp_oom_event)vp_min(event, VP_OOM_SETTLED);
}

static struct vp_holders holders_at(struct vp_history *history, const struct vp_past_device *past,
                                    enum vp_past_moment moment)
{
    struct vp_holders holders = vp_history_holders(history, past, moment);
    vp_holders_cut(&holders, MOST_HOLDERS);
    return holders;
}

/* The last place can be taken millions of times, so its holders are found only once it is safe. */
static void fill_last_place(struct vp_history *history, struct vp_past_device *past)
{
    if (past->owes_holders)
        past->ooms[LAST_PLACE].holders = holders_at(history, past, VP_AT_LAST_OOM);
    past->owes_holders = false;
}

static void list(struct vp_history *history, struct vp_past_device *past, const struct vp_oom *news)
{
    if (!vp_ooms_find(past->ooms, past->listed_ooms, news->facts.number)) {
        int victim = vp_ooms_victim(past->ooms, past->listed_ooms, news);
        if (victim >= 0 && victim < LAST_PLACE)
            fill_last_place(history, past);
    }
    /* In a storm of refusals, the tensors that were kept for the last one still stand. */
    const struct vp_oom *last = &past->ooms[LAST_PLACE];
    bool is_repeat = past->listed_ooms == VP_MOST_OOMS && last->stack == news->stack &&
                     last->facts.tensor_bytes == news->facts.tensor_bytes &&
                     last->facts.framework_cached_bytes == news->facts.framework_cached_bytes;
    int last_slot = last->facts.slot;
    struct vp_oom *entry = vp_ooms_add(past->ooms, &past->listed_ooms, *news);
    if (!entry)
        return;
    if (past->tensors && !(is_repeat && entry->facts.slot == last_slot))
        vp_tensor_history_keep(past->tensors, entry->facts.slot, entry->time_s, entry->stack);
    if (entry == &past->ooms[LAST_PLACE]) {
        past->oom_moment++;
        past->owes_holders = true;
    } else {
        entry->holders = holders_at(history, past, VP_NOW);
    }
}

static void take_oom(struct vp_history *history, struct vp_past_site *site, uint64_t thread,
                     struct vp_record *record)
{
    struct vp_past_device *past = site->device;
    struct vp_account *account = &past->books.account;
    struct vp_oom news = vp_oom_at(history->now_s);
    news.stack = vp_history_stack(history, site);
    news.live_bytes = vp_sane(account->gauges.live);
    news.owned_bytes = vp_sane(account->gauges.owned);
    news.cached_bytes = vp_sane(account->gauges.cached);
    news.facts.driver_idle_bytes = vp_sane(account->gauges.driver_idle);
    news.facts.allocs_before = account->window_counts.allocs;
    enum vp_oom_event event = decode(history->model, site->kind, record, &news);
    account->window_counts.oom_errors +=
        (uint64_t)vp_ooms_error_change(past->ooms, past->listed_ooms, &news);
    if (event == VP_OOM_SETTLED) {
        struct vp_oom *entry = vp_ooms_find(past->ooms, past->listed_ooms, news.facts.number);
        if (entry)
            entry->outcome = news.outcome;
        return;
    }
    list(history, past, &news);
    if (event != VP_OOM_REFUSED)
        return;
    account->window_counts.ooms++;
    vp_site_totals_of(history, site)->ooms++;
    if (VP_LISTENS(history->model, memory))
        vp_history_tell(history, site,
                        (struct vp_memory_event){.thread = thread,
                                                 .action = "oom",
                                                 .bytes = vp_sane((uint64_t)news.requested_bytes)});
}

/* They come largest first. */
static void take_code(struct vp_history *history, struct vp_past_site *site,
                      struct vp_record *record)
{
    struct vp_past_device *past = site->device;
    struct vp_oom *oom = vp_ooms_find(past->ooms, past->listed_ooms, vp_decode(record));
    if (!oom)
        return;
    struct vp_oom_facts *facts = &oom->facts;
    const struct vp_stack *stack = vp_history_stack(history, site);
    int at = 0;
    while (at < facts->code_count && facts->code[at].stack->where != stack->where)
        at++;
    if (at == VP_MOST_CODE_PLACES)
        return;
    if (at == facts->code_count)
        facts->code[facts->code_count++] = (struct vp_holder){.kind = VP_KIND_NONE, .stack = stack};
    facts->code[at].bytes = vp_sum(facts->code[at].bytes, vp_sane(vp_decode(record)));
    facts->code[at].count = vp_sum(facts->code[at].count, vp_sane(vp_decode(record)));
}

void vp_traced_ooms_take(struct vp_history *history, struct vp_past_site *site, uint64_t thread,
                         struct vp_record *record)
{
    if (record->type == VP_RECORD_OOM)
        take_oom(history, site, thread, record);
    else
        take_code(history, site, record);
}

/* The library judges at exit whether the run ended at a refusal. A killed process leaves that to
 * us, and so does format 1. */
void vp_traced_ooms_settle(struct vp_history *history, struct vp_past_device *past)
{
    const struct vp_process *process = history->process;
    struct vp_memory_counts *counts = &past->books.account.window_counts;
    if (!past->listed_ooms)
        return;
    for (struct vp_oom *oom = past->ooms; oom < past->ooms + past->listed_ooms; oom++)
        oom->facts.went_on = counts->allocs != oom->facts.allocs_before;
    struct vp_oom *last = &past->ooms[past->listed_ooms - 1];
    bool is_ours_to_judge = process->ended == VP_ENDED_KILLED ||
                            (process->ended == VP_ENDED_EXIT && !last->facts.number);
    bool went_on = last->facts.went_on || past->device->last_operation_s > last->time_s;
    if (is_ours_to_judge && !went_on && last->outcome == VP_OUTCOME_UNKNOWN &&
        isnan(past->device->trace_stop_s)) {
        last->outcome = VP_OUTCOME_ERROR;
        counts->oom_errors++;
    }
}

void vp_traced_ooms_take_tensors(struct vp_past_device *past,
                                 struct vp_tensor_moment kept[static VP_MOST_OOMS])
{
    for (struct vp_oom *oom = past->ooms; oom < past->ooms + past->listed_ooms; oom++) {
        /* Between two stretches of events, the tensors that the history knows are old ones. */
        struct vp_tensor_moment *moment = &kept[oom->facts.slot];
        if (moment->known && moment->tensor_bytes == oom->facts.tensor_bytes) {
            oom->tensors = *moment;
            *moment = (struct vp_tensor_moment){0};
        }
    }
    for (int slot = 0; slot < VP_MOST_OOMS; slot++)
        vp_tensor_moment_free(&kept[slot]);
}

static struct vp_oom *twin_of(struct vp_past_device *past, const struct vp_oom *logged)
{
    if (logged->facts.number)
        return vp_ooms_find(past->ooms, past->listed_ooms, logged->facts.number);
    for (int at = 0; at < past->listed_ooms; at++) {
        if (fabs(past->ooms[at].time_s - logged->time_s) < SAME_TIME_S)
            return &past->ooms[at];
    }
    return NULL;
}

static void add_what_the_log_knows(struct vp_oom *traced, const struct vp_oom *logged)
{
    struct vp_oom_facts *facts = &traced->facts;
    if (logged->outcome == VP_OUTCOME_ERROR && traced->outcome == VP_OUTCOME_UNKNOWN)
        traced->outcome = VP_OUTCOME_ERROR;
    if (logged->facts.others.bytes > facts->others.bytes)
        facts->others = logged->facts.others;
    if (!facts->number) {
        facts->untracked_bytes = logged->facts.untracked_bytes;
        facts->untracked_is_own = logged->facts.untracked_is_own;
        facts->context_bytes = logged->facts.context_bytes;
        facts->code_bytes = logged->facts.code_bytes;
    }
}

/* The log may reach further back than the trace, or the other way round. */
void vp_traced_ooms_finish(struct vp_history *history, struct vp_past_device *past)
{
    struct vp_model_device *device = past->device;
    struct vp_oom logged[VP_MOST_OOMS];
    int count = 0, next = 0;
    fill_last_place(history, past);
    for (int at = 0; at < device->listed_ooms; at++) {
        struct vp_oom *twin = twin_of(past, &device->ooms[at]);
        if (twin) {
            add_what_the_log_knows(twin, &device->ooms[at]);
            vp_oom_free(&device->ooms[at]);
        } else {
            logged[count++] = device->ooms[at];
        }
    }
    device->listed_ooms = 0;
    for (int traced = 0; traced < past->listed_ooms || next < count;) {
        bool is_logs_turn = next < count && (traced == past->listed_ooms ||
                                             logged[next].time_s < past->ooms[traced].time_s);
        vp_ooms_add(device->ooms, &device->listed_ooms,
                    is_logs_turn ? logged[next++] : past->ooms[traced++]);
    }
}
