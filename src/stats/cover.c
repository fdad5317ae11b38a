#include "stats/cover.h"

#include <string.h>

int64_t vp_cover_add(struct vp_cover *cover, int64_t start, int64_t end)
{
    struct vp_interval *intervals = cover->intervals;
    if (end <= start)
        return 0;
    if (cover->count == VP_COVER_INTERVALS) {
        cover->count /= 2;
        memmove(intervals, intervals + cover->count, cover->count * sizeof *intervals);
    }

    /* Work arrives nearly in order, so search from the end. */
    size_t after = cover->count;
    while (after && intervals[after - 1].start > end)
        after--;
    size_t first = after;
    int64_t covered = 0;
    for (; first && intervals[first - 1].end >= start; first--) {
        const struct vp_interval *old = &intervals[first - 1];
        covered += old->end - old->start;
        start = old->start < start ? old->start : start;
        end = old->end > end ? old->end : end;
    }
    memmove(intervals + first + 1, intervals + after, (cover->count - after) * sizeof *intervals);
    cover->count = first + 1 + (cover->count - after);
    intervals[first] = (struct vp_interval){start, end};
    return end - start - covered;
}
