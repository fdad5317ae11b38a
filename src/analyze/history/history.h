/* What one process's trace adds up to, in memory that grows with its sites and not its events. */
#ifndef VP_ANALYZE_HISTORY_HISTORY_H
#define VP_ANALYZE_HISTORY_HISTORY_H

#include "analyze/history/site_totals.h"
#include "analyze/model/listener.h"
#include "analyze/stacks/stacks.h"

struct vp_past_site {
    /* Every event reads these, so they lie together. */
    uint64_t id;
    struct vp_past_device *device;
    enum vp_kind kind;
    struct vp_site_totals *totals; /* once they have been asked for */
    struct vp_stake stake;
    struct vp_memory_of last_oom;

    size_t frame_count;
    struct vp_raw_frame **frames;
    const struct vp_stack *stack; /* once it has been asked for */
    struct vp_stake staged;       /* by a snapshot that has not ended */
    uint64_t staged_by;
    UT_hash_handle hh;
};

struct vp_past_device {
    struct vp_model_device *device;
    struct vp_books books, staged;
    uint64_t staged_by;
    struct vp_timeline *levels;
    struct vp_tensor_history *tensors; /* NULL if it has none */
    uint64_t allocs, frees;            /* that were read, of host memory too */

    struct vp_oom ooms[VP_MOST_OOMS];
    int listed_ooms;
    uint64_t oom_moment; /* of the list's last place */
    bool owes_holders;   /* to that place */
};

/* Set the first member; the rest starts zeroed. */
struct vp_history {
    struct vp_model *model;
    struct vp_process *process; /* NULL until it is known; nothing below is called before */
    double first_s, now_s;
    double end_s; /* of what the trace speaks for; known at the finish */
    uint64_t snapshots;
    uint32_t format; /* of the segment being read */
    bool has_begun, exited;
    bool has_gap, is_in_gap; /* the second: no whole snapshot has followed the lost events */
    double gap_start_s;
    struct vp_past_device *devices[VP_TRACE_DEVICES];
    struct vp_past_site *sites;
    struct vp_site_totals *all_totals;
    struct vp_tensor_records *tensor_records; /* NULL until there is one */
    uint64_t tensors_known_to_end;            /* a bit a device */
};

struct vp_past_device *vp_history_device(struct vp_history *history, int ordinal);
const struct vp_stack *vp_history_stack(struct vp_history *history, struct vp_past_site *site);

#define VP_GAUGE_PLACE(name, ...) VP_PLACE_OF_##name,
enum {
    VP_GAUGES(VP_GAUGE_PLACE) VP_GAUGE_PLACES
};

/* A change as the trace has it. */
struct vp_traced_change {
    enum vp_cause cause;
    uint64_t thread;
    uint64_t key;                     /* needed only if a listener wants memory events */
    uint64_t moved;                   /* a bit for each gauge's place */
    uint64_t deltas[VP_GAUGE_PLACES]; /* one for each bit that is set, in two's complement */
};

/* Thousands of sites take turns, so what a change will touch has left the nearest cache. This
 * fetches it while the record is decoded. */
static inline void vp_history_prefetch(const struct vp_past_site *site)
{
    __builtin_prefetch(&site->last_oom);
    if (site->totals) {
        __builtin_prefetch(&site->totals->allocs);
        __builtin_prefetch(&site->totals->key.cache);
        __builtin_prefetch(&site->totals->growth.has_fallen);
        __builtin_prefetch(&site->totals->growth.fall.frees);
    }
}

/* It happens at `now_s`. */
void vp_history_change(struct vp_history *history, struct vp_past_site *site,
                       const struct vp_traced_change *traced);

/* Fills the event in and passes it to the listener. */
void vp_history_tell(struct vp_history *history, struct vp_past_site *site,
                     struct vp_memory_event event);

enum vp_past_moment {
    VP_AT_PEAK,
    VP_AT_LAST_OOM,
    VP_NOW
};
struct vp_holders vp_history_holders(struct vp_history *history, const struct vp_past_device *past,
                                     enum vp_past_moment moment);

/* Puts what the latest snapshot has staged in the place of all that was known. */
void vp_history_restore(struct vp_history *history);

/* Extends the device's timeline. Its levels have held since the last call. */
void vp_history_chart_until(struct vp_past_device *past, double time_s);

/* Frees all but the devices' timelines and tensors, which the end of the trace has taken. */
void vp_history_free(struct vp_history *history);

/* Damage can make a sum wrap. */
static inline int64_t vp_sane(uint64_t figure)
{
    return figure > INT64_MAX ? 0 : (int64_t)figure;
}

#endif
