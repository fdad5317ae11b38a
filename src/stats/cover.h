/* The union of time intervals, so that overlapping work counts once. */
#ifndef VP_STATS_COVER_H
#define VP_STATS_COVER_H

#include <stddef.h>
#include <stdint.h>

#define VP_COVER_INTERVALS 16384

/* Starts zeroed. When full, it forgets its older half, which new work does not reach. */
struct vp_cover {
    size_t count;
    struct vp_interval {
        int64_t start, end;
    } intervals[VP_COVER_INTERVALS]; /* sorted and apart */
};

/* Adds [start, end), and returns how much of it was not yet covered. */
int64_t vp_cover_add(struct vp_cover *cover, int64_t start, int64_t end);

#endif
