/* When to ask about a card. NVML's calls hold the kernel driver's global locks, and so stall every
 * process on the machine. A card is read once an interval, and whatever is due, the thread that
 * asks rests after any work for 99 times as long as that took. */
#ifndef VP_DRIVER_NVML_PACE_H
#define VP_DRIVER_NVML_PACE_H

#include "base/clock.h"
#include "driver/nvml_card.h"

/* The shortest period. The thread also wakes this often to notice a new context, without a call. */
#define VP_NVML_TICK (100 * VP_MS)

/* One card's. Set the first two, and zero the rest. */
struct vp_nvml_pace {
    int64_t origin, interval; /* of the log's samples */
    int64_t due;              /* the next full reading; 0 before the first */
    int64_t memory_read_at, extra_gap;
};

/* Whether a full reading is due. If so, it is taken to be made. */
bool vp_nvml_pace_full(struct vp_nvml_pace *pace, int64_t now);

/* The same for an extra reading of the memory. While one after another is wanted, the gap between
 * them doubles, up to the period. */
bool vp_nvml_pace_extra(struct vp_nvml_pace *pace, int64_t now, bool is_wanted);

/* When the PCIe totals are to be read. They need several calls a second, so they are followed only
 * for the last second before a full reading. */
int64_t vp_nvml_pace_pcie(const struct vp_nvml_pace *pace, const struct vp_nvml_card *card);

/* The earliest time for more work, after a round that began at `start`. */
int64_t vp_nvml_pace_rested(int64_t start, int64_t busy_ns);

#endif
