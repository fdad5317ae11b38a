#include "analyze/timeline.h"

#include <math.h>
#include <sys/param.h>

#define FIRST_SLOT_S 1e-6

static struct vp_levels higher(struct vp_levels a, struct vp_levels b)
{
    return (struct vp_levels){MAX(a.live, b.live), MAX(a.owned, b.owned), MAX(a.mapped, b.mapped)};
}

static void widen(struct vp_timeline *timeline)
{
    struct vp_levels *slots = timeline->slots;
    for (int i = 0; i < VP_TIMELINE_SLOTS; i++) {
        slots[i] = 2 * i < VP_TIMELINE_SLOTS ? higher(slots[2 * i], slots[2 * i + 1])
                                             : (struct vp_levels){0};
    }
    timeline->slot_s *= 2;
}

static int slot_at(const struct vp_timeline *timeline, double time_s)
{
    double slot = (time_s - timeline->start_s) / timeline->slot_s;
    return (int)fmin(fmax(slot, 0), VP_TIMELINE_SLOTS - 1);
}

void vp_timeline_add(struct vp_timeline *timeline, double from_s, double to_s,
                     struct vp_levels levels)
{
    if (timeline->slot_s == 0) {
        timeline->start_s = from_s;
        timeline->slot_s = FIRST_SLOT_S;
    }
    timeline->end_s = fmax(timeline->end_s, to_s);
    while (timeline->end_s - timeline->start_s >= timeline->slot_s * VP_TIMELINE_SLOTS)
        widen(timeline);
    for (int i = slot_at(timeline, from_s); i <= slot_at(timeline, to_s); i++)
        timeline->slots[i] = higher(timeline->slots[i], levels);
}

struct vp_levels vp_timeline_part(const struct vp_timeline *timeline, int index, int parts)
{
    if (timeline->slot_s == 0)
        return (struct vp_levels){0};
    int used = slot_at(timeline, timeline->end_s) + 1;
    int first = index * used / parts;
    struct vp_levels levels = timeline->slots[first];
    for (int i = first + 1; i < (index + 1) * used / parts; i++)
        levels = higher(levels, timeline->slots[i]);
    return levels;
}
