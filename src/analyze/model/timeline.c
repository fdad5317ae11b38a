#include "analyze/model/timeline.h"

#include <math.h>
#include <sys/param.h>

#define FIRST_SLOT_S 1e-6

static void merge(struct vp_slot *into, const struct vp_slot *other)
{
    vp_levels_raise(&into->levels, other->levels);
    into->tensor_bytes = MAX(into->tensor_bytes, other->tensor_bytes);
    for (int kind = 0; kind < VP_RATE_KINDS; kind++) {
        into->sums[kind] += other->sums[kind];
        into->weights[kind] += other->weights[kind];
    }
}

static void widen(struct vp_timeline *timeline)
{
    for (int i = 0; i < VP_TIMELINE_SLOTS; i++) {
        struct vp_slot slot = timeline->slots[i];
        timeline->slots[i] = (struct vp_slot){0};
        merge(&timeline->slots[i / 2], &slot);
    }
    timeline->slot_s *= 2;
}

static int slot_at(const struct vp_timeline *timeline, double time_s)
{
    double slot = (time_s - timeline->start_s) / timeline->slot_s;
    return slot > 0 ? (int)MIN(slot, VP_TIMELINE_SLOTS - 1) : 0;
}

void vp_timeline_add(struct vp_timeline *timeline, double from_s, double to_s,
                     struct vp_levels levels, const double rates[VP_RATE_KINDS])
{
    if (timeline->slot_s == 0) {
        timeline->start_s = from_s;
        timeline->slot_s = FIRST_SLOT_S;
    }
    timeline->end_s = MAX(timeline->end_s, to_s);
    timeline->last_slot_ends_s = -INFINITY;
    while (timeline->end_s - timeline->start_s >= timeline->slot_s * VP_TIMELINE_SLOTS)
        widen(timeline);

    int first = slot_at(timeline, from_s), last = slot_at(timeline, to_s);
    struct vp_slot slot = {.levels = levels};
    for (int kind = 0; rates && kind < VP_RATE_KINDS; kind++) {
        if (!isnan(rates[kind])) {
            slot.weights[kind] = (float)((to_s - from_s) / (last - first + 1));
            slot.sums[kind] = (float)rates[kind] * slot.weights[kind];
        }
    }
    for (int i = first; i <= last; i++)
        merge(&timeline->slots[i], &slot);
}

void vp_timeline_extend_far(struct vp_timeline *timeline, double to_s, int64_t live, int64_t owned,
                            int64_t mapped)
{
    double from_s = timeline->slot_s > 0 ? timeline->end_s : to_s;
    vp_timeline_add(timeline, from_s, to_s, (struct vp_levels){live, owned, mapped}, NULL);
    timeline->last_slot = slot_at(timeline, timeline->end_s);
    timeline->last_slot_ends_s = timeline->start_s + (timeline->last_slot + 1) * timeline->slot_s;
}

void vp_timeline_raise_tensors(struct vp_timeline *timeline, double from_s, double to_s,
                               int64_t bytes)
{
    for (int i = slot_at(timeline, from_s); bytes > 0 && i <= slot_at(timeline, to_s); i++)
        timeline->slots[i].tensor_bytes = MAX(timeline->slots[i].tensor_bytes, bytes);
}

int64_t vp_timeline_tensors(const struct vp_timeline *timeline, double from_s, double to_s)
{
    int64_t most = 0;
    if (timeline->slot_s == 0 || to_s < timeline->start_s || from_s > timeline->end_s)
        return 0;
    for (int i = slot_at(timeline, from_s); i <= slot_at(timeline, to_s); i++)
        most = MAX(most, timeline->slots[i].tensor_bytes);
    return most;
}

int vp_timeline_used_slots(const struct vp_timeline *timeline)
{
    return timeline->slot_s == 0 ? 0 : slot_at(timeline, timeline->end_s) + 1;
}

struct vp_slot vp_timeline_part(const struct vp_timeline *timeline, int index, int parts)
{
    int used = vp_timeline_used_slots(timeline), first = index * used / parts;
    struct vp_slot part = timeline->slots[first];
    for (int i = first + 1; i < (index + 1) * used / parts; i++)
        merge(&part, &timeline->slots[i]);
    return part;
}

double vp_timeline_total(const struct vp_timeline *timeline, enum vp_rate_kind kind, double from_s,
                         double to_s)
{
    double total = 0;
    for (int i = slot_at(timeline, from_s); i <= slot_at(timeline, to_s); i++)
        total += timeline->slots[i].sums[kind];
    return total;
}

double vp_slot_rate(const struct vp_slot *slot, enum vp_rate_kind kind)
{
    return slot->weights[kind] > 0 ? slot->sums[kind] / slot->weights[kind] : NAN;
}
