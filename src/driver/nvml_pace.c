#include "driver/nvml_pace.h"

#define TIME_PER_BUSY_TIME 100
#define FIRST_EXTRA_GAP (VP_NVML_TICK / 2)

/* A full reading comes this long before the sample that will carry it. */
#define LEAD (VP_NVML_TICK / 2)

static int64_t later(int64_t a, int64_t b)
{
    return a > b ? a : b;
}

static int64_t period_of(const struct vp_nvml_pace *pace)
{
    return later(pace->interval, VP_NVML_TICK);
}

bool vp_nvml_pace_full(struct vp_nvml_pace *pace, int64_t now)
{
    if (now < pace->due)
        return false;
    /* A reading that is late leaves the next one out, rather than have two close together. */
    int64_t first = pace->origin - LEAD, period = period_of(pace);
    pace->due = first + ((now + LEAD - first) / period + 1) * period;
    pace->memory_read_at = now;
    return true;
}

bool vp_nvml_pace_extra(struct vp_nvml_pace *pace, int64_t now, bool is_wanted)
{
    int64_t gap = later(pace->extra_gap, FIRST_EXTRA_GAP), period = period_of(pace);
    if (now < pace->memory_read_at + gap)
        return false;
    pace->extra_gap = !is_wanted ? 0 : 2 * gap < period ? 2 * gap : period;
    if (is_wanted)
        pace->memory_read_at = now;
    return is_wanted;
}

int64_t vp_nvml_pace_pcie(const struct vp_nvml_pace *pace, const struct vp_nvml_card *card)
{
    return later(vp_nvml_pcie_due(card), pace->due - VP_SECOND);
}

int64_t vp_nvml_pace_rested(int64_t start, int64_t busy_ns)
{
    return start + TIME_PER_BUSY_TIME * busy_ns;
}
