#include "analyze/tensors/leaks.h"

#include "analyze/tensors/categories.h"
#include "analyze/tensors/leaks_findings.h"

#include <stdlib.h>
#include <sys/param.h>

#define FIRST_CAPACITY 4
#define ERRORS_ALWAYS_JUDGED 8
#define LEAST_TO_BLAME 20 /* a twentieth of the cache at an error */
#define LEAST_LATER_OPERATIONS 20

struct vp_tensor_leaks {
    struct vp_model *model;
    const struct vp_process *process;
    const struct vp_model_device *device;

    struct vp_leak_site *sites;
    struct vp_region *regions;
    const struct vp_leak_site *previous; /* that allocated last */

    struct vp_odometer now;
    int64_t live_bytes, peak_bytes, reserved_bytes;
    int64_t rise_count; /* of all staircases */
    bool in_pass;
    bool has_run_forward; /* since the last pass was counted */
    bool knows_passes;    /* else an optimizer's step stands for one */
    bool has_gap;         /* events are missing before the present stretch */
    int64_t errors, judged_at, bytes_at_error;
    double last_alloc_s;
};

struct vp_tensor_leaks *vp_tensor_leaks_begin(struct vp_model *model,
                                              const struct vp_process *process,
                                              const struct vp_model_device *device)
{
    struct vp_tensor_leaks *leaks = vp_model_allocate(sizeof *leaks);
    *leaks = (struct vp_tensor_leaks){.model = model, .process = process, .device = device};
    return leaks;
}

static bool builds(const struct vp_leak_site *site)
{
    return site->errand == VP_ERRAND_BUILD_MODEL || site->errand == VP_ERRAND_BUILD_OTHER;
}

static struct vp_region *region_of(struct vp_tensor_leaks *leaks, const void *key)
{
    struct vp_region *region;
    HASH_FIND_PTR(leaks->regions, &key, region);
    if (!region) {
        region = vp_model_allocate(sizeof *region);
        region->key = key;
        HASH_ADD_PTR(leaks->regions, key, region);
    }
    return region;
}

static struct vp_leak_site *site_of(struct vp_tensor_leaks *leaks, const struct vp_stack *stack)
{
    struct vp_leak_site *site;
    HASH_FIND_PTR(leaks->sites, &stack, site);
    if (site)
        return site;
    size_t call = 0;
    site = vp_model_allocate(sizeof *site);
    site->stack = stack;
    site->errand = vp_errand_of(stack, &call);
    site->fell_at = -1;
    const void *key = builds(site) ? (const void *)leaks : site;
    if (site->errand == VP_ERRAND_FORWARD) {
        size_t callers = stack->count - call - 1;
        key = callers ? vp_model_keep(leaks->model, stack->frames + call + 1,
                                      callers * sizeof *stack->frames)
                      : NULL;
    }
    site->region = region_of(leaks, key);
    HASH_ADD_PTR(leaks->sites, stack, site);
    return site;
}

static void hold(struct vp_tensor_leaks *leaks, struct vp_leak_site *site, int64_t count,
                 int64_t bytes)
{
    site->count += count;
    site->bytes = MAX(vp_sum(site->bytes, bytes), 0);
    leaks->now.live += count;
    leaks->now.live_in_model += site->errand == VP_ERRAND_BUILD_MODEL ? count : 0;
    leaks->live_bytes = MAX(vp_sum(leaks->live_bytes, bytes), 0);
    leaks->peak_bytes = MAX(leaks->peak_bytes, leaks->live_bytes);
}

static void resize(struct vp_leak_site *site, size_t capacity)
{
    struct vp_rise *rises = realloc(site->rises, capacity * sizeof *rises);
    if (!rises)
        vp_model_out_of_memory();
    site->rises = rises;
    site->capacity = capacity;
}

/* Takes the rises of the tensors that have been freed off the staircase. */
static void descend(struct vp_tensor_leaks *leaks, struct vp_leak_site *site)
{
    if (site->count >= vp_leak_top(site))
        return;
    site->crest = MAX(site->crest, vp_leak_top(site));
    site->deepest_drop = MAX(site->deepest_drop, site->highest - site->count);
    if (site->count <= site->drop.to_count ||
        (site->crest - site->count) * 2 >= site->deepest_drop) {
        site->drop = (struct vp_drop){site->count, site->bytes, site->top_bytes - site->bytes};
        site->crest = site->count;
    }
    site->base = MIN(site->base, site->count);
    size_t left = (size_t)(site->count - site->base);
    leaks->rise_count -= (int64_t)(site->rise_count - left);
    site->rise_count = left;
    if (site->capacity > 4 * (left + FIRST_CAPACITY))
        resize(site, 2 * (left + FIRST_CAPACITY));
}

static void visit(struct vp_tensor_leaks *leaks, const struct vp_leak_site *site)
{
    struct vp_region *region = site->region;
    const struct vp_leak_site *previous = leaks->previous;
    bool enters = !previous || previous->region != region;
    if (enters)
        region->opener = site;
    region->entries += enters;
    region->returns +=
        enters || (site->errand == VP_ERRAND_FORWARD && site == region->opener && site != previous);
    leaks->previous = site;
}

static void note_size(const struct vp_tensor_leaks *leaks, struct vp_leak_site *site, int64_t bytes)
{
    struct vp_sizes *sizes = &site->sizes;
    if (site->bytes < sizes->largest / 2)
        sizes->streak = 0;
    sizes->vectors += bytes <= sizes->largest / VP_VECTORS_TO_A_MATRIX;
    if (bytes <= sizes->largest)
        return;
    sizes->largest = bytes;
    sizes->records++;
    sizes->record_at = site->allocs;
    if (++sizes->streak <= 3)
        sizes->first_peak_bytes = leaks->peak_bytes;
}

static void take_alloc(struct vp_tensor_leaks *leaks, struct vp_leak_site *site, int64_t bytes)
{
    struct vp_odometer *now = &leaks->now;
    descend(leaks, site);
    visit(leaks, site);
    note_size(leaks, site, bytes);
    if (site->rise_count == site->capacity)
        resize(site, MAX(2 * site->capacity, FIRST_CAPACITY));
    site->rises[site->rise_count++] =
        (struct vp_rise){*now, {site->region->entries, site->region->returns, site->allocs}};
    leaks->rise_count++;
    if (site->count >= site->highest) {
        site->highest = site->count + 1;
        site->highest_at = *now;
    }
    hold(leaks, site, 1, bytes);
    site->top_bytes = site->bytes;
    site->fell_at = -1;
    site->last_alloc = now->allocs;
    if (!site->allocs++)
        site->first_alloc = now->allocs;
    now->allocs += site->errand != VP_ERRAND_PRINT;
    now->forward_allocs += site->errand == VP_ERRAND_FORWARD;
    now->build_allocs += builds(site);
    leaks->has_run_forward |= !leaks->in_pass;
}

static void take_free(struct vp_tensor_leaks *leaks, struct vp_leak_site *site, int64_t bytes)
{
    if (!site->count)
        return;
    hold(leaks, site, -1, -bytes);
    leaks->now.frees++;
    if (site->fell_at < 0 && site->count < vp_leak_top(site) / 2)
        site->fell_at = leaks->now.allocs;
}

/* Passes with no forward pass between them, as reentrant checkpointing makes, are one repeat. */
static void count_pass(struct vp_tensor_leaks *leaks)
{
    leaks->now.passes += leaks->has_run_forward;
    leaks->has_run_forward = false;
}

/* Judging visits every stack and rise, so a program that catches errors in a loop is judged again
 * only after as many allocations. */
static void take_error(struct vp_tensor_leaks *leaks, const struct vp_tensor_event *event)
{
    int64_t cost = HASH_COUNT(leaks->sites) + leaks->rise_count;
    if (++leaks->errors > ERRORS_ALWAYS_JUDGED && leaks->now.allocs - leaks->judged_at < cost)
        return;
    leaks->judged_at = leaks->now.allocs;
    leaks->bytes_at_error = MAX(leaks->live_bytes, leaks->reserved_bytes);
    struct vp_leak_error error = {event->stack, event->bytes, leaks->live_bytes,
                                  vp_leak_growing_temporaries(leaks->sites)};
    for (struct vp_leak_site *site = leaks->sites; site; site = site->hh.next) {
        if (site->at_error.repeat || !site->count)
            continue;
        site->at_error = vp_leak_judge_pile(site, &leaks->now, true);
        if (!site->at_error.repeat)
            site->at_error = vp_leak_judge_size(site, &error);
        if (site->at_error.repeat || site->fell_at < 0) {
            site->met_error = true;
            site->error_s = event->time_s;
            site->error_at = leaks->now;
        }
    }
}

void vp_tensor_leaks_take(struct vp_tensor_leaks *leaks, const struct vp_tensor_event *event)
{
    switch (event->action) {
    case VP_TENSOR_ALLOC:
        take_alloc(leaks, site_of(leaks, event->stack), MAX(event->bytes, 0));
        leaks->last_alloc_s = event->time_s;
        break;
    case VP_TENSOR_FREE:
        take_free(leaks, site_of(leaks, event->stack), MAX(event->bytes, 0));
        break;
    case VP_TENSOR_PASS_BEGIN:
        count_pass(leaks);
        leaks->in_pass = leaks->knows_passes = true;
        break;
    case VP_TENSOR_PASS_END:
        leaks->now.live_after_pass = leaks->now.live;
        leaks->in_pass = false;
        break;
    case VP_TENSOR_STEP:
        if (!leaks->knows_passes) {
            count_pass(leaks);
            leaks->now.live_after_pass = leaks->now.live;
        }
        leaks->in_pass = false;
        break;
    case VP_TENSOR_RESERVED:
        leaks->reserved_bytes = event->bytes;
        break;
    case VP_TENSOR_ERROR:
        take_error(leaks, event);
        break;
    default:
        break;
    }
}

/* What each stack has dropped before is remembered, and so are the verdicts at errors. */
void vp_tensor_leaks_restart(struct vp_tensor_leaks *leaks, const struct vp_tensor_state *state)
{
    leaks->has_gap = state->knows_births && state->sequence > 0;
    leaks->in_pass = state->knows_births && state->progress.in_pass;
    leaks->knows_passes |= state->knows_births && state->progress.passes > 0;
    leaks->previous = NULL;
    leaks->rise_count = 0;
    for (struct vp_leak_site *site = leaks->sites; site; site = site->hh.next)
        hold(leaks, site, -site->count, -site->bytes);
    for (size_t at = 0; at < state->tensor_count; at++) {
        const struct vp_older_tensor *tensor = &state->tensors[at];
        if (tensor->is_live && tensor->count > 0)
            hold(leaks, site_of(leaks, tensor->stack), MIN(tensor->count, INT32_MAX),
                 MAX(tensor->bytes, 0));
    }
    for (struct vp_leak_site *site = leaks->sites; site; site = site->hh.next) {
        site->rise_count = 0;
        site->base = site->crest = site->count;
        site->top_bytes = site->bytes;
        site->fell_at = -1;
        site->highest = MAX(site->highest, site->count);
        site->deepest_drop = MAX(site->deepest_drop, site->highest - site->count);
        site->drop = (struct vp_drop){site->count, site->bytes, 0};
    }
}

/* Work that is done in place allocates nothing, and shows only in the samples. */
static bool device_worked_on(const struct vp_tensor_leaks *leaks)
{
    const struct vp_model_device *device = leaks->device;
    if (!(device->last_operation_s > leaks->last_alloc_s))
        return false;
    const struct vp_timeline *samples = &device->sampled;
    double after =
        vp_timeline_total(samples, VP_RATE_OPERATIONS, device->last_operation_s, samples->end_s);
    return after > LEAST_LATER_OPERATIONS;
}

/* An arena is filled until it is refused too, and then the program goes on. */
static bool leaked_into_an_error(const struct vp_tensor_leaks *leaks,
                                 const struct vp_leak_site *site)
{
    return site->at_error.repeat &&
           !(site->at_error.is_bare && leaks->now.allocs > site->error_at.allocs);
}

static struct vp_leak_verdict judge_at_the_end(const struct vp_tensor_leaks *leaks,
                                               const struct vp_leak_site *site)
{
    struct vp_leak_verdict verdict = vp_leak_judge_pile(site, &leaks->now, false);
    /* The last minutes of a long run may lie within one epoch or one evaluation, so its levels must
     * show that the pile has lasted. */
    bool may_be_a_phase = leaks->has_gap && (site->levels_fell || site->by_levels.count < 2);
    if (may_be_a_phase ||
        (verdict.repeat == VP_BY_TURN &&
         (device_worked_on(leaks) || vp_leak_was_used(leaks->sites, site, verdict))))
        verdict.repeat = VP_NO_REPEAT;
    if (verdict.repeat || !site->by_levels.repeat)
        return verdict;
    verdict = site->by_levels;
    verdict.bytes = MAX(verdict.bytes, vp_leak_kept_bytes(site, false));
    return verdict;
}

static int by_stack(const void *left, const void *right)
{
    uintptr_t a = (uintptr_t)((const struct vp_stack_levels *)left)->stack;
    uintptr_t b = (uintptr_t)((const struct vp_stack_levels *)right)->stack;
    return (a > b) - (a < b);
}

static void judge_levels(struct vp_tensor_leaks *leaks, const struct vp_tensor_levels *levels)
{
    size_t count = levels->stack_count;
    struct vp_stack_levels *sorted = vp_model_allocate(count * sizeof *sorted);
    memcpy(sorted, levels->stacks, count * sizeof *sorted);
    qsort(sorted, count, sizeof *sorted, by_stack);
    for (struct vp_stack_levels *one = sorted; one < sorted + count; one++) {
        if (one + 1 < sorted + count && one[1].stack == one->stack) {
            for (int window = 0; window < VP_MOST_LEVELS; window++) {
                one[1].bytes[window] = vp_sum(one[1].bytes[window], one->bytes[window]);
                one[1].count[window] = vp_sum(one[1].count[window], one->count[window]);
            }
            continue;
        }
        struct vp_leak_site *site = site_of(leaks, one->stack);
        site->by_levels = vp_leak_judge_levels(one, levels->window_count);
        site->levels_fell = vp_leak_levels_fell(one, levels->window_count);
    }
    free(sorted);
}

static void free_all(struct vp_tensor_leaks *leaks)
{
    struct vp_leak_site *site = leaks->sites;
    struct vp_region *region = leaks->regions;
    HASH_CLEAR(hh, leaks->sites);
    HASH_CLEAR(hh, leaks->regions);
    for (struct vp_leak_site *next; site; site = next) {
        next = site->hh.next;
        free(site->rises);
        free(site);
    }
    for (struct vp_region *next; region; region = next) {
        next = region->hh.next;
        free(region);
    }
    free(leaks);
}

/* Small leaks beside an error did not cause it, so it is no evidence for them. */
static size_t weigh_against_the_error(const struct vp_tensor_leaks *leaks,
                                      struct vp_leaking_stack *found, size_t count)
{
    int64_t bytes = 0;
    for (size_t at = 0; at < count; at++)
        bytes = vp_sum(bytes, found[at].ran_out ? found[at].verdict.bytes : 0);
    if (bytes >= leaks->bytes_at_error / LEAST_TO_BLAME)
        return count;
    size_t left = 0;
    for (size_t at = 0; at < count; at++) {
        found[at].ran_out = false;
        if (found[at].verdict.repeats >= VP_FEWEST_REPEATS &&
            found[at].verdict.repeat != VP_BY_SIZE)
            found[left++] = found[at];
    }
    return left;
}

void vp_tensor_leaks_finish(struct vp_tensor_leaks *leaks, const struct vp_tensor_levels *levels)
{
    if (levels && levels->stack_count && leaks->has_gap)
        judge_levels(leaks, levels);
    struct vp_leaking_stack *found =
        vp_model_allocate((HASH_COUNT(leaks->sites) + 1) * sizeof *found);
    size_t count = 0;
    for (const struct vp_leak_site *site = leaks->sites; site; site = site->hh.next) {
        bool at_error = leaked_into_an_error(leaks, site);
        struct vp_leak_verdict verdict = at_error ? site->at_error : judge_at_the_end(leaks, site);
        bool ran_out =
            at_error || (site->met_error && site->error_at.allocs > site->highest_at.allocs);
        if (verdict.repeat && verdict.bytes > 0)
            found[count++] = (struct vp_leaking_stack){site->stack, verdict, site->errand, ran_out,
                                                       site->error_s};
    }
    count = weigh_against_the_error(leaks, found, count);
    vp_leak_add_findings(leaks->model, leaks->process, leaks->device->ordinal, found, count);
    free(found);
    free_all(leaks);
}
