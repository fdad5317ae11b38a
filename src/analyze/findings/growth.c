#include "analyze/findings/growth.h"

#include "base/clock.h"
#include "base/quantity.h"

#include <fnmatch.h>
#include <math.h>
#include <stdlib.h>
#include <sys/param.h>
#include <time.h>
#include <uthash.h>
#include <utlist.h>

/* A mark's state of the tensors is written just after the mark. */
#define SAME_MOMENT_S 0.005

struct stake {
    struct vp_holder holder; /* its stack is the key */
    UT_hash_handle hh;
};

struct tensor_table {
    bool known;
    double time_s;
    struct stake *stakes;
};

struct reading {
    bool known;
    double time_s;
    int64_t live_bytes, tensor_bytes;
};

struct watched_device {
    int ordinal;
    struct reading sample;  /* the one nearest to the moment */
    struct stake *net_live; /* what the driver's calls have added since the moment */

    /* Tensors as last known up to the moment, and as first known after it. */
    struct tensor_table earlier, later;
    bool in_stretch;     /* every event since `earlier` has come */
    bool passed_exactly; /* and those events reached past the moment */
    uint64_t sequence;

    struct vp_holders last_frees; /* of tensors, since the moment and the last allocation */
    double last_alloc_s;
    struct watched_device *next;
};

struct watched {
    const struct vp_process *process; /* of the reading that is under way; NULL until it comes */
    char *time, *host;
    int64_t pid;
    double since_s, traced_from_s;
    bool is_mark;
    struct watched_device *devices;
    struct watched *next;
};

struct vp_growth {
    const char *since;
    struct watched *processes, *last;
};

static void add(struct stake **table, struct vp_holder change)
{
    struct stake *stake;
    HASH_FIND_PTR(*table, &change.stack, stake);
    if (!stake) {
        stake = vp_model_allocate(sizeof *stake);
        stake->holder = (struct vp_holder){.kind = change.kind, .stack = change.stack};
        HASH_ADD_PTR(*table, holder.stack, stake);
    }
    stake->holder.bytes = vp_sum(stake->holder.bytes, change.bytes);
    stake->holder.count = vp_sum(stake->holder.count, change.count);
}

static void clear(struct stake **table)
{
    struct stake *stake = *table;
    HASH_CLEAR(hh, *table);
    for (struct stake *next; stake; stake = next) {
        next = stake->hh.next;
        free(stake);
    }
}

static struct watched *watch(struct vp_growth *growth, const struct vp_process *process)
{
    struct watched *watched = growth->last;
    if (watched && watched->process == process)
        return watched;
    LL_FOREACH (growth->processes, watched) {
        if (watched->process == process || (!watched->process && watched->pid == process->pid &&
                                            !vp_text_compare(watched->time, process->time) &&
                                            !vp_text_compare(watched->host, process->host)))
            break;
    }
    if (!watched) {
        watched = vp_model_allocate(sizeof *watched);
        *watched = (struct watched){.time = vp_model_copy(process->time),
                                    .host = vp_model_copy(process->host),
                                    .pid = process->pid,
                                    .since_s = NAN};
        LL_PREPEND(growth->processes, watched);
    }
    watched->process = process;
    return growth->last = watched;
}

static struct watched_device *device_of(struct watched *watched, int ordinal)
{
    struct watched_device *device;
    LL_SEARCH_SCALAR(watched->devices, device, ordinal, ordinal);
    if (!device) {
        device = vp_model_allocate(sizeof *device);
        device->ordinal = ordinal;
        LL_PREPEND(watched->devices, device);
    }
    return device;
}

static void take_mark(void *self, const struct vp_process *process, double time_s, const char *name)
{
    struct vp_growth *growth = self;
    if (strcmp(name, growth->since) != 0)
        return;
    struct watched *watched = watch(growth, process);
    watched->since_s = time_s;
    watched->is_mark = true;
}

static void take_sample(void *self, const struct vp_process *process,
                        const struct vp_model_device *device)
{
    struct watched *watched = watch(self, process);
    struct reading *nearest = &device_of(watched, device->ordinal)->sample;
    const struct vp_figures *latest = &device->latest;
    if (!nearest->known ||
        fabs(latest->time_s - watched->since_s) <= fabs(nearest->time_s - watched->since_s))
        *nearest = (struct reading){true, latest->time_s, latest->live_bytes, latest->tensor_bytes};
}

static void take_gap(void *self, const struct vp_process *process, double until_s)
{
    struct watched *watched = watch(self, process);
    watched->traced_from_s = until_s;
    for (struct watched_device *device = watched->devices; device; device = device->next)
        clear(&device->net_live);
}

static void take_memory(void *self, const struct vp_process *process,
                        const struct vp_memory_event *event)
{
    struct watched *watched = watch(self, process);
    int sign = (strcmp(event->action, "alloc") == 0) - (strcmp(event->action, "free") == 0);
    if (sign && event->kind <= VP_KIND_ARRAY && event->time_s > watched->since_s)
        add(&device_of(watched, event->device)->net_live,
            (struct vp_holder){sign * event->bytes, sign, event->kind, .stack = event->stack});
}

static void load(struct tensor_table *table, const struct vp_tensor_state *state)
{
    clear(&table->stakes);
    table->known = true;
    table->time_s = state->time_s;
    for (size_t at = 0; at < state->tensor_count; at++) {
        const struct vp_older_tensor *tensor = &state->tensors[at];
        if (tensor->is_live)
            add(&table->stakes, (struct vp_holder){tensor->bytes, tensor->count, VP_KIND_TENSOR,
                                                   .stack = tensor->stack});
    }
}

static void take_any_state(struct watched *watched, int ordinal,
                           const struct vp_tensor_state *state, bool events_follow)
{
    struct watched_device *device = device_of(watched, ordinal);
    if (events_follow)
        device->last_frees.count = 0;
    if (state->time_s <= watched->since_s || !state->sequence) {
        if (!events_follow && state->time_s < device->earlier.time_s)
            return;
        load(&device->earlier, state);
        device->in_stretch = events_follow;
        device->sequence = state->sequence;
        return;
    }
    device->passed_exactly |= device->earlier.known && state->sequence == device->sequence;
    device->in_stretch = false;
    if (!device->later.known || state->time_s < device->later.time_s)
        load(&device->later, state);
}

static void take_state(void *self, const struct vp_process *process, int device,
                       const struct vp_tensor_state *state)
{
    take_any_state(watch(self, process), device, state, true);
}

static void take_glimpse(void *self, const struct vp_process *process, int device,
                         const struct vp_tensor_state *state)
{
    take_any_state(watch(self, process), device, state, false);
}

static void take_tensor(void *self, const struct vp_process *process, int ordinal,
                        const struct vp_tensor_event *event)
{
    struct watched *watched = watch(self, process);
    struct watched_device *device = device_of(watched, ordinal);
    if (!device->earlier.known && !device->later.known) /* the run begins with no tensors */
        device->earlier.known = device->in_stretch = true;
    if (event->action == VP_TENSOR_ALLOC) {
        device->last_frees.count = 0;
        device->last_alloc_s = event->time_s;
    } else if (event->action == VP_TENSOR_FREE && event->time_s > watched->since_s) {
        vp_holders_add(&device->last_frees,
                       (struct vp_holder){event->bytes, 1, VP_KIND_TENSOR, .stack = event->stack});
    }
    if (event->time_s > watched->since_s)
        device->passed_exactly |= device->in_stretch;
    if (!device->in_stretch || event->time_s > watched->since_s)
        return;
    int sign = (event->action == VP_TENSOR_ALLOC) - (event->action == VP_TENSOR_FREE);
    if (sign)
        add(&device->earlier.stakes,
            (struct vp_holder){sign * event->bytes, sign, VP_KIND_TENSOR, .stack = event->stack});
    device->earlier.time_s = event->time_s;
    device->sequence++;
}

struct vp_growth *vp_growth_begin(const char *since, struct vp_listener *listener)
{
    struct vp_growth *growth = vp_model_allocate(sizeof *growth);
    growth->since = since;
    *listener = (struct vp_listener){.self = growth, .mark = take_mark};
    return growth;
}

/* NaN if the text is no time. */
static double time_in(const struct vp_process *process, const char *text)
{
    double start_s = vp_process_start_s(process), end_s = process->duration_s;
    if (process->ended == VP_ENDED_RUNNING)
        end_s = fmax(end_s, (double)time(NULL) - start_s);
    int64_t ns;
    if (fnmatch("+([0-9-])T+([0-9:])?(.+([0-9]))Z", text, FNM_EXTMATCH) == 0)
        return vp_process_start_s(&(struct vp_process){.time = (char *)text}) - start_s;
    if (!vp_parse_time(text + (*text == '+'), &ns))
        return NAN;
    return *text == '+' ? (double)ns / VP_SECOND : end_s - (double)ns / VP_SECOND;
}

bool vp_growth_find_moments(struct vp_growth *growth, const struct vp_model *model,
                            struct vp_listener *listener)
{
    bool is_mark = growth->processes, found = is_mark;
    for (const struct vp_process *process = model->processes; process; process = process->next) {
        double time_s = is_mark || process->file ? NAN : time_in(process, growth->since);
        if (!isnan(time_s))
            watch(growth, process)->since_s = fmax(time_s, 0);
        found |= !isnan(time_s);
    }
    for (struct watched *watched = growth->processes; watched; watched = watched->next)
        watched->process = NULL;
    *listener = (struct vp_listener){.self = growth,
                                     .sample = take_sample,
                                     .gap = take_gap,
                                     .memory = take_memory,
                                     .tensor_state = take_state,
                                     .tensor_glimpse = take_glimpse,
                                     .tensor = take_tensor};
    return found;
}

/* Groups the changes, and leaves those that are gains. */
static void keep_gains(struct vp_holders *changes, enum vp_grouping grouping)
{
    vp_holders_group(changes, grouping);
    while (changes->count && changes->of[changes->count - 1].bytes <= 0)
        changes->count--;
    for (size_t at = 0; at < changes->count; at++)
        changes->of[at].count = MAX(changes->of[at].count, 0);
}

static struct vp_change_since live_change(const struct watched *watched,
                                          const struct watched_device *seen,
                                          const struct vp_model_device *device)
{
    struct vp_change_since change = {true, true, watched->traced_from_s <= watched->since_s,
                                     fmax(watched->since_s, watched->traced_from_s),
                                     .after_bytes = vp_holders_total(&device->at_end)};
    for (const struct stake *stake = seen->net_live; stake; stake = stake->hh.next)
        vp_holders_add(&change.grown, stake->holder);
    change.before_bytes = MAX(vp_sum(change.after_bytes, -vp_holders_total(&change.grown)), 0);
    keep_gains(&change.grown, VP_BY_STACK);
    return change;
}

/* A category depends on what a tensor goes on to do, so only those of the model's moments have one.
 */
static enum vp_category category_of(const struct vp_stack *stack,
                                    const struct vp_model_device *device)
{
    const struct vp_holders lists[] = {device->tensors_at_end.holders,
                                       device->tensors_at_peak.holders};
    for (size_t list = 0; list < sizeof lists / sizeof *lists; list++) {
        for (size_t at = 0; at < lists[list].count; at++) {
            if (lists[list].of[at].stack == stack)
                return lists[list].of[at].category;
        }
    }
    return VP_NO_CATEGORY;
}

/* A stack that is gone has no category. It takes that of another with the same lines, whose gain it
 * may cancel: a tensor is often replaced by way of another caller. */
static void give_categories(struct vp_holders *changes, const struct vp_model_device *device)
{
    struct vp_holder *end = changes->of + changes->count;
    for (struct vp_holder *change = changes->of; change < end; change++) {
        const struct vp_stack *own = change->stack;
        change->category = change->bytes ? category_of(own, device) : VP_OTHER;
        for (const struct vp_holder *gain = changes->of;
             !change->category && gain < change && gain->bytes > 0; gain++) {
            if (gain->stack->where == own->where && gain->stack->inner == own->inner &&
                gain->stack->node == own->node)
                change->category = gain->category;
        }
        change->category = vp_holder_category(change);
    }
}

static struct vp_change_since tensor_change(double since_s, const struct watched_device *seen,
                                            const struct vp_model_device *device, bool has_exited)
{
    const struct vp_tensor_moment *end = &device->tensors_at_end;
    bool is_exact = seen->passed_exactly || !seen->later.known;
    const struct tensor_table *then =
        is_exact || (seen->earlier.known &&
                     since_s - seen->earlier.time_s <= seen->later.time_s - since_s)
            ? &seen->earlier
            : &seen->later;
    is_exact |= fabs(then->time_s - since_s) < SAME_MOMENT_S;
    struct vp_change_since change = {true, true, is_exact, is_exact ? since_s : then->time_s,
                                     .after_bytes = end->tensor_bytes};
    for (size_t at = 0; at < end->holders.count; at++) {
        struct vp_holder holder = end->holders.of[at];
        holder.category = VP_NO_CATEGORY;
        holder.kind = VP_KIND_TENSOR;
        vp_holders_add(&change.grown, holder);
    }
    /* Python frees its tensors as it exits, those that leaked too. */
    for (size_t at = 0; has_exited && at < seen->last_frees.count; at++) {
        vp_holders_add(&change.grown, seen->last_frees.of[at]);
        change.after_bytes = vp_sum(change.after_bytes, seen->last_frees.of[at].bytes);
        change.until_s = fmax(seen->last_alloc_s, since_s);
    }
    for (const struct stake *stake = then->stakes; stake; stake = stake->hh.next) {
        struct vp_holder held = stake->holder;
        change.before_bytes = vp_sum(change.before_bytes, held.bytes);
        vp_holders_add(&change.grown, (struct vp_holder){-held.bytes, -held.count, held.kind,
                                                         .stack = held.stack});
    }
    if (change.grown.count) {
        vp_holders_group(&change.grown, VP_BY_STACK);
        give_categories(&change.grown, device);
    }
    keep_gains(&change.grown, VP_BY_LINES);
    return change;
}

/* Without a trace there are only the log's totals. */
static struct vp_change_since sampled_change(double since_s, const struct reading *sample,
                                             int64_t before_bytes, int64_t after_bytes)
{
    bool from_start = !sample->known || since_s < sample->time_s - since_s;
    return (struct vp_change_since){.known = after_bytes != VP_UNKNOWN &&
                                             (from_start || before_bytes != VP_UNKNOWN),
                                    .is_exact = !since_s,
                                    .from_s = from_start ? 0 : sample->time_s,
                                    .before_bytes = from_start ? 0 : before_bytes,
                                    .after_bytes = after_bytes};
}

struct vp_device_growth vp_growth_of(struct vp_growth *growth, const struct vp_process *process,
                                     const struct vp_model_device *device)
{
    struct watched *watched = watch(growth, process);
    const struct watched_device *seen = device_of(watched, device->ordinal);
    double since_s = watched->since_s;
    struct vp_device_growth grown = {since_s, .is_mark = watched->is_mark};
    if (isnan(since_s))
        return grown;
    bool is_traced = device->traced && !(device->trace_stop_s <= since_s);
    grown.live = is_traced ? live_change(watched, seen, device)
                           : sampled_change(since_s, &seen->sample, seen->sample.live_bytes,
                                            device->figures.live_bytes);
    grown.tensors =
        is_traced && device->tensors_at_end.known && (seen->earlier.known || seen->later.known)
            ? tensor_change(since_s, seen, device, process->ended == VP_ENDED_EXIT)
            : sampled_change(since_s, &seen->sample, seen->sample.tensor_bytes,
                             device->figures.tensor_bytes);
    return grown;
}

void vp_device_growth_free(struct vp_device_growth *grown)
{
    vp_holders_free(&grown->tensors.grown);
    vp_holders_free(&grown->live.grown);
}

void vp_growth_free(struct vp_growth *growth)
{
    for (struct watched *watched = growth->processes, *later; watched; watched = later) {
        later = watched->next;
        for (struct watched_device *device = watched->devices, *next; device; device = next) {
            next = device->next;
            clear(&device->net_live);
            clear(&device->earlier.stakes);
            clear(&device->later.stakes);
            vp_holders_free(&device->last_frees);
            free(device);
        }
        free(watched->time);
        free(watched->host);
        free(watched);
    }
    free(growth);
}
