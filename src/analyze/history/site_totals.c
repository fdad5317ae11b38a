#include "analyze/history/site_totals.h"

#include "analyze/history/history.h"
#include "base/hot.h"

#include <stdlib.h>

#define SHARED_FRAMES 4 /* from the place outwards */

/* Brings the totals up to date from the leaf or the fork below that they equal, and returns that.
 */
static struct vp_site_totals *catch_up(struct vp_site_totals *totals)
{
    struct vp_site_totals *same = totals;
    while (same->only_child)
        same = same->only_child;
    totals->now = same->now;
    totals->growth = same->growth;
    totals->fork = same->fork;
    return same;
}

static void add_child(struct vp_site_totals *parent, struct vp_site_totals *child)
{
    if (parent->only_child)
        catch_up(parent)->fork = parent;
    parent->only_child = parent->has_children ? NULL : child;
    child->fork = parent->has_children ? parent : parent->fork;
    parent->has_children = true;
}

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
        if (key->parent)
            add_child(key->parent, totals);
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
    for (struct vp_site_totals *totals = leaf; totals; totals = totals->fork) {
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

static struct vp_instant instant_on(const struct vp_site_totals *totals, double time_s)
{
    return (struct vp_instant){time_s, totals->key.device->allocs, totals->key.device->frees};
}

VP_APART static void note_step(struct vp_site_totals *totals, double time_s)
{
    struct vp_site_growth *growth = &totals->growth;
    struct vp_instant now = instant_on(totals, time_s);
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
    growth->highest = totals->now;
    growth->last = now;
}

static bool is_past_highest(const struct vp_site_totals *totals)
{
    return totals->now.count > totals->growth.highest.count &&
           vp_sane(totals->now.bytes) > (int64_t)totals->growth.highest.bytes;
}

static inline void note_fall(struct vp_site_totals *totals, double time_s)
{
    struct vp_site_growth *growth = &totals->growth;
    bool is_low = vp_sane(totals->now.bytes) < (int64_t)(growth->highest.bytes / 4 * 3);
    if (is_low == growth->has_fallen)
        return;
    if (is_low)
        growth->fall = instant_on(totals, time_s);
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
                           enum vp_cause cause, uint64_t risen_bytes, uint64_t fallen_bytes,
                           double time_s)
{
    struct vp_site_totals *leaf = site->totals;
    struct vp_past_device *past = site->device;
    uint64_t taken = cause == VP_CAUSE_UNDO ? 0 : risen_bytes;
    bool frees = fallen_bytes != 0;
    if (cause == VP_CAUSE_SLEEP) {
        move(leaf, before, &site->stake);
        return;
    }
    leaf->mapped_bytes += site->stake.mapped_bytes - before->mapped_bytes;
    past->allocs += taken != 0;
    past->frees += frees;
    leaf->allocs += taken != 0;
    leaf->frees += frees;
    leaf->hits += taken && cause == VP_CAUSE_POOL_HIT;
    leaf->allocated_bytes += taken;

    /* As move does, but in one walk with the notes, since every event comes this way. */
    struct vp_held added = {site->stake.now.bytes - before->now.bytes,
                            site->stake.now.count - before->now.count};
    for (struct vp_site_totals *totals = leaf; totals; totals = totals->fork) {
        totals->now.bytes += added.bytes;
        totals->now.count += added.count;
        if (is_past_highest(totals) && taken)
            note_step(totals, time_s);
        note_fall(totals, time_s);
    }
    if (site->kind == VP_KIND_HANDLE)
        note_unmapped(leaf, time_s);
}

void vp_site_totals_advance(struct vp_history *history, double time_s)
{
    for (struct vp_site_totals *totals = history->all_totals; totals; totals = totals->hh.next) {
        /* Its child comes later, and then notes the same fall. */
        if (totals->only_child)
            catch_up(totals);
        note_fall(totals, time_s);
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
