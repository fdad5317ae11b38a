#include "analyze/history/site_totals.h"

#include "analyze/history/history.h"

#include <stdlib.h>

#define SHARED_FRAMES 4 /* from the place outwards; each is a level that every event visits */

static struct vp_site_totals *descend(struct vp_history *history, struct vp_site_totals_key *key,
                                      const void *name)
{
    struct vp_site_totals *totals;
    key->name = name;
    HASH_FIND(hh, history->all_totals, key, sizeof *key, totals);
    if (!totals) {
        totals = vp_model_allocate(sizeof *totals);
        totals->key = *key;
        HASH_ADD(hh, history->all_totals, key, sizeof *key, totals);
    }
    key->parent = totals;
    key->level++;
    return totals;
}

/* A frame reads "function (file...)", or is an address. */
static bool is_among(const char *frame, const char *const *frames, size_t count)
{
    const char *file = strstr(frame, " (");
    for (size_t at = 0; at < count; at++) {
        if (file ? strncmp(frames[at], frame, (size_t)(file - frame) + 2) == 0
                 : frames[at] == frame)
            return true;
    }
    return false;
}

/* Each function counts once, so that the depth of a recursion does not matter. */
static void descend_to_call(struct vp_history *history, struct vp_site_totals_key *key,
                            const struct vp_stack *stack)
{
    const char **frames = vp_model_allocate(stack->count * sizeof *frames);
    size_t count = 0;
    for (size_t at = stack->where_index; at < stack->count; at++) {
        if (!is_among(stack->frames[at], frames, count))
            frames[count++] = stack->frames[at];
    }
    for (size_t at = 0; at < SHARED_FRAMES && at < count; at++)
        descend(history, key, frames[at]);
    const void *call = vp_model_keep(history->model, frames, count * sizeof *frames);
    descend(history, key, call)->is_one_call = true;
    free(frames);
}

static void move(struct vp_site_totals *leaf, const struct vp_stake *from,
                 const struct vp_stake *to)
{
    leaf->mapped_bytes += to->mapped_bytes - from->mapped_bytes;
    for (struct vp_site_totals *totals = leaf; totals; totals = totals->key.parent) {
        totals->now.bytes += to->now.bytes - from->now.bytes;
        totals->now.count += to->now.count - from->now.count;
    }
}

struct vp_site_totals *vp_site_totals_of(struct vp_history *history, struct vp_past_site *site)
{
    if (site->totals)
        return site->totals;
    const struct vp_stack *stack = vp_history_stack(history, site);
    struct vp_site_totals_key key = {
        .device = site->device, .cache = stack->cache, .kind = site->kind};
    if (stack->count)
        descend_to_call(history, &key, stack);
    site->totals = descend(history, &key, stack);
    site->totals->stack = stack;
    move(site->totals, &(struct vp_stake){0}, &site->stake);
    return site->totals;
}

void vp_site_totals_leave(struct vp_past_site *site)
{
    if (site->totals)
        move(site->totals, &site->stake, &(struct vp_stake){0});
    site->totals = NULL;
}

static void note_step(struct vp_site_growth *growth, struct vp_held held, struct vp_instant now)
{
    if (vp_sane(held.bytes) <= (int64_t)growth->highest.bytes ||
        held.count <= growth->highest.count)
        return;
    if (!growth->steps) {
        growth->stride = 1;
        growth->first = growth->last = now;
    }
    if (growth->steps == growth->stride * VP_GROWTH_TIMES) {
        for (int at = 0; at < VP_GROWTH_TIMES / 2; at++)
            growth->times_s[at] = growth->times_s[2 * at];
        growth->stride *= 2;
    }
    if (growth->steps % growth->stride == 0)
        growth->times_s[growth->steps / growth->stride] = now.time_s;
    growth->steps++;
    growth->steps_after_frees += now.frees > growth->last.frees;
    growth->highest = held;
    growth->last = now;
}

static void note_fall(struct vp_site_totals *totals, struct vp_instant now)
{
    struct vp_site_growth *growth = &totals->growth;
    bool is_low = vp_sane(totals->now.bytes) < (int64_t)(growth->highest.bytes / 4 * 3);
    if (is_low && !growth->has_fallen)
        growth->fall = now;
    growth->has_fallen = is_low;
}

static void note_unmapped(struct vp_site_totals *leaf, double time_s)
{
    struct vp_unmapped_time *stretch = &leaf->unmapped;
    uint64_t bytes = vp_excess((uint64_t)vp_sane(leaf->now.bytes), leaf->mapped_bytes);
    if (!stretch->least_bytes) {
        *stretch = (struct vp_unmapped_time){time_s, 0, bytes};
        return;
    }
    stretch->length_s = time_s - stretch->start_s;
    if (stretch->length_s > leaf->longest_unmapped.length_s)
        leaf->longest_unmapped = *stretch;
    stretch->least_bytes = vp_min(stretch->least_bytes, bytes);
}

void vp_site_totals_change(const struct vp_past_site *site, const struct vp_stake *before,
                           const struct vp_change *change, double time_s)
{
    struct vp_site_totals *leaf = site->totals;
    struct vp_past_device *past = site->device;
    uint64_t taken = change->cause == VP_CAUSE_UNDO ? 0 : vp_held_bytes(&change->after);
    bool frees = vp_held_bytes(&change->before) != 0;
    move(leaf, before, &site->stake);
    if (change->cause == VP_CAUSE_SLEEP)
        return;
    past->allocs += taken != 0;
    past->frees += frees;
    leaf->allocs += taken != 0;
    leaf->frees += frees;
    leaf->hits += taken && change->cause == VP_CAUSE_POOL_HIT;
    leaf->allocated_bytes += taken;

    struct vp_instant now = {time_s, past->allocs, past->frees};
    for (struct vp_site_totals *totals = leaf; totals; totals = totals->key.parent) {
        if (taken)
            note_step(&totals->growth, totals->now, now);
        note_fall(totals, now);
    }
    if (site->kind == VP_KIND_HANDLE)
        note_unmapped(leaf, time_s);
}

void vp_site_totals_advance(struct vp_history *history, double time_s)
{
    for (struct vp_site_totals *totals = history->all_totals; totals; totals = totals->hh.next) {
        const struct vp_past_device *past = totals->key.device;
        note_fall(totals, (struct vp_instant){time_s, past->allocs, past->frees});
        if (totals->stack && totals->key.kind == VP_KIND_HANDLE)
            note_unmapped(totals, time_s);
    }
}

void vp_site_totals_free(struct vp_history *history)
{
    struct vp_site_totals *totals = history->all_totals;
    HASH_CLEAR(hh, history->all_totals);
    for (struct vp_site_totals *next; totals; totals = next) {
        next = totals->hh.next;
        free(totals);
    }
}
