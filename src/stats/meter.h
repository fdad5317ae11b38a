/* Adds up one device's work into windows, and windows into the run. The caller locks.
 * Times are nanoseconds on the monotonic clock. */
#ifndef VP_STATS_METER_H
#define VP_STATS_METER_H

#include "base/figures.h"
#include "stats/cover.h"

/* What one call moves. A batch can go in several directions. */
struct vp_traffic {
    uint64_t count[VP_DIRECTIONS];
    uint64_t bytes[VP_DIRECTIONS];
};

struct vp_rate {
    uint64_t bytes;
    int64_t ns;
};

struct vp_mean {
    double sum;
    double weight;
};

struct vp_window {
    int64_t start, end;
    struct vp_memory_counts memory;
    struct vp_peaks peaks;
    uint64_t operations, captured, untimed;
    int64_t busy_ns;
    struct vp_traffic traffic;
    struct vp_rate rates[VP_DIRECTIONS + 1]; /* the last is for all directions together */
    struct vp_mean card[VP_CARD_FIGURES];
};

/* Large and mostly untouched: allocate it zeroed. */
struct vp_meter {
    struct vp_window window;
    struct vp_window run;
    struct vp_mean latest_card[VP_CARD_FIGURES];
    struct vp_cover busy;
    struct vp_cover moving[VP_DIRECTIONS + 1];
};

void vp_meter_start(struct vp_meter *meter, int64_t now);
void vp_meter_submitted(struct vp_meter *meter, const struct vp_traffic *traffic);

/* The device was at work over [start, end). Saying so twice changes nothing. */
void vp_meter_busy(struct vp_meter *meter, int64_t start, int64_t end);
void vp_meter_moved(struct vp_meter *meter, const struct vp_traffic *traffic, int64_t start,
                    int64_t end);
void vp_meter_card(struct vp_meter *meter, const double reading[VP_CARD_FIGURES]);

/* Ends the window, which the caller has completed with the ledger's figures, and opens the next. */
void vp_meter_close_window(struct vp_meter *meter, int64_t now, struct vp_window *closed);

uint64_t vp_traffic_bytes(const struct vp_traffic *traffic);

#endif
