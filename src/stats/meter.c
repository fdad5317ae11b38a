#include "stats/meter.h"

#include <math.h>

void vp_meter_start(struct vp_meter *meter, int64_t now)
{
    meter->window.start = meter->run.start = now;
}

uint64_t vp_traffic_bytes(const struct vp_traffic *traffic)
{
    uint64_t bytes = 0;
    for (int direction = 0; direction < VP_DIRECTIONS; direction++)
        bytes += traffic->bytes[direction];
    return bytes;
}

static void add_traffic(struct vp_traffic *sum, const struct vp_traffic *traffic)
{
    for (int direction = 0; direction < VP_DIRECTIONS; direction++) {
        sum->count[direction] += traffic->count[direction];
        sum->bytes[direction] += traffic->bytes[direction];
    }
}

void vp_meter_submitted(struct vp_meter *meter, const struct vp_traffic *traffic)
{
    add_traffic(&meter->window.traffic, traffic);
}

void vp_meter_busy(struct vp_meter *meter, int64_t start, int64_t end)
{
    int64_t earliest = meter->window.start;
    meter->window.busy_ns += vp_cover_add(&meter->busy, start > earliest ? start : earliest, end);
}

void vp_meter_moved(struct vp_meter *meter, const struct vp_traffic *traffic, int64_t start,
                    int64_t end)
{
    uint64_t bytes = vp_traffic_bytes(traffic);
    for (int index = 0; bytes && index <= VP_DIRECTIONS; index++) {
        /* A mixed batch has one time, which no single direction can claim. */
        if (index < VP_DIRECTIONS && traffic->bytes[index] != bytes)
            continue;
        meter->window.rates[index].bytes += bytes;
        meter->window.rates[index].ns += vp_cover_add(&meter->moving[index], start, end);
    }
}

void vp_meter_card(struct vp_meter *meter, const double reading[VP_CARD_FIGURES])
{
    for (int figure = 0; figure < VP_CARD_FIGURES; figure++) {
        struct vp_mean one = {0};
        if (!isnan(reading[figure]))
            one = (struct vp_mean){reading[figure], 1};
        meter->latest_card[figure] = one;
        meter->window.card[figure].sum += one.sum;
        meter->window.card[figure].weight += one.weight;
    }
}

static void add_card(struct vp_window *run, const struct vp_window *window)
{
    double span = (double)(window->end - window->start);
    for (int figure = 0; figure < VP_CARD_FIGURES; figure++) {
        struct vp_mean *total = &run->card[figure];
        if (window->card[figure].weight == 0)
            continue;
        double value = window->card[figure].sum / window->card[figure].weight;
        if (figure != VP_CARD_USED_BYTES)
            *total = (struct vp_mean){total->sum + value * span, total->weight + span};
        else if (value >= total->sum)
            *total = (struct vp_mean){value, 1};
    }
}

static void add_window(struct vp_window *run, const struct vp_window *window)
{
    run->end = window->end;
    run->memory.allocs += window->memory.allocs;
    run->memory.frees += window->memory.frees;
    run->memory.pool_hits += window->memory.pool_hits;
    run->memory.driver_allocs += window->memory.driver_allocs;
    run->memory.ooms += window->memory.ooms;
    run->memory.oom_errors += window->memory.oom_errors;
    run->memory.additional_owned_bytes += window->memory.additional_owned_bytes;
    run->memory.newly_mapped_bytes += window->memory.newly_mapped_bytes;
#define RAISE(name, source) run->peaks.name = vp_max(run->peaks.name, window->peaks.name);
    VP_PEAKS(RAISE)
    run->operations += window->operations;
    run->captured += window->captured;
    run->untimed += window->untimed;
    run->busy_ns += window->busy_ns;
    add_traffic(&run->traffic, &window->traffic);
    for (int index = 0; index <= VP_DIRECTIONS; index++) {
        run->rates[index].bytes += window->rates[index].bytes;
        run->rates[index].ns += window->rates[index].ns;
    }
    add_card(run, window);
}

void vp_meter_close_window(struct vp_meter *meter, int64_t now, struct vp_window *closed)
{
    *closed = meter->window;
    closed->end = now > closed->start ? now : closed->start;
    if (closed->busy_ns > closed->end - closed->start)
        closed->busy_ns = closed->end - closed->start;
    for (int figure = 0; figure < VP_CARD_FIGURES; figure++) {
        /* NVML is slower than a short window. */
        if (closed->card[figure].weight == 0 || figure == VP_CARD_USED_BYTES)
            closed->card[figure] = meter->latest_card[figure];
    }
    add_window(&meter->run, closed);
    meter->window = (struct vp_window){.start = closed->end};
}
