#include "analyze/tensors/chart.h"

#include "analyze/model/model.h"

#include <stdlib.h>
#include <sys/param.h>

#define FIRST_SLOT_S 1e-6
#define IN_A_GAP (-1)

struct top {
    uint64_t event;
    int64_t bytes; /* or IN_A_GAP */
};

struct vp_tensor_chart {
    struct vp_tensor_timeline *timeline; /* its last slot is open */
    struct top tops[VP_TENSOR_SLOTS];
    uint64_t closed_bytes[VP_CATEGORIES]; /* of the last closed slot. Damaged input may wrap them */
    struct top latest;
    int64_t latest_reserved_bytes;
};

struct vp_tensor_chart *vp_tensor_chart_begin(void)
{
    struct vp_tensor_chart *chart = vp_model_allocate(sizeof *chart);
    chart->timeline = vp_model_allocate(sizeof *chart->timeline);
    return chart;
}

static void add_to(int64_t *figure, uint64_t bytes)
{
    *figure = (int64_t)((uint64_t)*figure + bytes);
}

static void make_absolute(struct vp_tensor_timeline *timeline)
{
    for (int at = 1; at < timeline->count - 1; at++) {
        for (int kind = 0; kind < VP_CATEGORIES; kind++)
            add_to(&timeline->slots[at].bytes[kind], (uint64_t)timeline->slots[at - 1].bytes[kind]);
    }
}

static void close_slot(struct vp_tensor_chart *chart, struct vp_tensor_slot *slot)
{
    for (int kind = 0; kind < VP_CATEGORIES; kind++) {
        add_to(&slot->bytes[kind], -chart->closed_bytes[kind]);
        chart->closed_bytes[kind] += (uint64_t)slot->bytes[kind];
    }
}

static void widen(struct vp_tensor_chart *chart)
{
    struct vp_tensor_timeline *timeline = chart->timeline;
    make_absolute(timeline);
    for (int at = 0; at < timeline->count; at += 2) {
        int other = MIN(at + 1, timeline->count - 1);
        int higher = chart->tops[other].bytes > chart->tops[at].bytes ? other : at;
        int64_t reserved_bytes =
            MAX(timeline->slots[at].reserved_bytes, timeline->slots[other].reserved_bytes);
        timeline->slots[at / 2] = timeline->slots[higher];
        timeline->slots[at / 2].reserved_bytes = reserved_bytes;
        chart->tops[at / 2] = chart->tops[higher];
    }
    timeline->count = (timeline->count + 1) / 2;
    timeline->slot_s *= 2;
    memset(chart->closed_bytes, 0, sizeof chart->closed_bytes);
    for (int at = 0; at < timeline->count - 1; at++)
        close_slot(chart, &timeline->slots[at]);
}

void vp_tensor_chart_note(struct vp_tensor_chart *chart, double time_s, uint64_t event,
                          int64_t tensor_bytes, int64_t reserved_bytes, bool follows_gap)
{
    struct vp_tensor_timeline *timeline = chart->timeline;
    if (!timeline->count) {
        timeline->start_s = time_s;
        timeline->slot_s = FIRST_SLOT_S;
    }
    if (!timeline->count || follows_gap) {
        chart->latest = (struct top){event, IN_A_GAP};
        chart->latest_reserved_bytes = VP_UNKNOWN;
    }
    while (time_s - timeline->start_s >= timeline->slot_s * VP_TENSOR_SLOTS)
        widen(chart);
    while (timeline->count < VP_TENSOR_SLOTS &&
           time_s - timeline->start_s >= timeline->slot_s * timeline->count) {
        if (timeline->count)
            close_slot(chart, &timeline->slots[timeline->count - 1]);
        timeline->slots[timeline->count] =
            (struct vp_tensor_slot){.reserved_bytes = chart->latest_reserved_bytes};
        chart->tops[timeline->count++] = chart->latest;
    }

    struct vp_tensor_slot *open = &timeline->slots[timeline->count - 1];
    chart->latest = (struct top){event, tensor_bytes};
    chart->latest_reserved_bytes = reserved_bytes;
    open->reserved_bytes = MAX(open->reserved_bytes, reserved_bytes);
    if (tensor_bytes > chart->tops[timeline->count - 1].bytes) {
        chart->tops[timeline->count - 1] = chart->latest;
        memset(open->bytes, 0, sizeof open->bytes); /* those have all ended */
    }
}

void vp_tensor_chart_open_with_gap(struct vp_tensor_chart *chart)
{
    if (!chart->timeline->count)
        vp_tensor_chart_note(chart, 0, 0, IN_A_GAP, VP_UNKNOWN, true);
}

void vp_tensor_chart_add(struct vp_tensor_chart *chart, uint64_t born_at, enum vp_category category,
                         int64_t bytes)
{
    struct vp_tensor_timeline *timeline = chart->timeline;
    int open = timeline->count - 1, low = 0, high = open;
    if (open < 0 || chart->tops[open].event < born_at)
        return;
    add_to(&timeline->slots[open].bytes[category], (uint64_t)bytes);
    while (low < high) {
        int middle = (low + high) / 2;
        if (chart->tops[middle].event < born_at)
            low = middle + 1;
        else
            high = middle;
    }
    if (low < open) {
        add_to(&timeline->slots[low].bytes[category], (uint64_t)bytes);
        chart->closed_bytes[category] += (uint64_t)bytes;
    }
}

struct vp_tensor_timeline *vp_tensor_chart_finish(struct vp_tensor_chart *chart, vp_gap_fn *fill,
                                                  const void *self)
{
    struct vp_tensor_timeline *timeline = chart->timeline;
    make_absolute(timeline);
    for (int at = 0; at < timeline->count; at++) {
        double from_s = timeline->start_s + at * timeline->slot_s;
        if (chart->tops[at].bytes == IN_A_GAP) {
            timeline->slots[at] = (struct vp_tensor_slot){.reserved_bytes = VP_UNKNOWN};
            fill(self, from_s, from_s + timeline->slot_s, &timeline->slots[at]);
        }
    }
    free(chart);
    if (timeline->count)
        return timeline;
    free(timeline);
    return NULL;
}
