/* Figures over time in a fixed space. Slots widen as the run grows. Each keeps the highest levels
 * that it covers, so no peak is lost, and the mean of each rate. */
#ifndef VP_ANALYZE_MODEL_TIMELINE_H
#define VP_ANALYZE_MODEL_TIMELINE_H

#include <stdbool.h>
#include <stdint.h>
#include <sys/param.h>

#define VP_TIMELINE_SLOTS 2048

struct vp_levels {
    int64_t live, owned, mapped;
};

static inline void vp_levels_raise(struct vp_levels *levels, struct vp_levels other)
{
    levels->live = MAX(levels->live, other.live);
    levels->owned = MAX(levels->owned, other.owned);
    levels->mapped = MAX(levels->mapped, other.mapped);
}

enum vp_rate_kind {
    VP_RATE_UTILIZATION,
    VP_RATE_BANDWIDTH,
    VP_RATE_OPERATIONS,
    VP_RATE_KINDS
};

struct vp_slot {
    struct vp_levels levels;
    int64_t tensor_bytes; /* known from samples alone */
    float sums[VP_RATE_KINDS], weights[VP_RATE_KINDS];
};

/* Starts zeroed. */
struct vp_timeline {
    double start_s, end_s, slot_s;
    double last_slot_ends_s; /* known only after an extension */
    int last_slot;
    struct vp_slot slots[VP_TIMELINE_SLOTS];
};

/* The levels were reached at some time from `from_s` to `to_s`. Add windows in order. `rates` may
 * be NULL, and each NaN. */
void vp_timeline_add(struct vp_timeline *timeline, double from_s, double to_s,
                     struct vp_levels levels, const double rates[VP_RATE_KINDS]);

/* Whether an extension until then would stay in the slot that the last one reached. */
static inline bool vp_timeline_is_near(const struct vp_timeline *timeline, double to_s)
{
    return to_s >= timeline->end_s && to_s < timeline->last_slot_ends_s;
}

/* The rare case of the next function. The levels come one by one, so that they stay in registers.
 */
void vp_timeline_extend_far(struct vp_timeline *timeline, double to_s, int64_t live, int64_t owned,
                            int64_t mapped);

/* The levels have held from its end until then. It is quick enough for each event. */
static inline void vp_timeline_extend(struct vp_timeline *timeline, double to_s,
                                      struct vp_levels levels)
{
    if (!vp_timeline_is_near(timeline, to_s)) {
        vp_timeline_extend_far(timeline, to_s, levels.live, levels.owned, levels.mapped);
        return;
    }
    timeline->end_s = to_s;
    vp_levels_raise(&timeline->slots[timeline->last_slot].levels, levels);
}

/* For a window that has been added: the most that tensors held in it. And the most that they held
 * in the slots that a span touches, or 0. */
void vp_timeline_raise_tensors(struct vp_timeline *timeline, double from_s, double to_s,
                               int64_t bytes);
int64_t vp_timeline_tensors(const struct vp_timeline *timeline, double from_s, double to_s);

int vp_timeline_used_slots(const struct vp_timeline *timeline);

/* Part `index` of `parts` equal parts of the run. */
struct vp_slot vp_timeline_part(const struct vp_timeline *timeline, int index, int parts);

/* A rate times its time, over the slots that the span touches. */
double vp_timeline_total(const struct vp_timeline *timeline, enum vp_rate_kind kind, double from_s,
                         double to_s);

/* NaN if it was never known. */
double vp_slot_rate(const struct vp_slot *slot, enum vp_rate_kind kind);

#endif
