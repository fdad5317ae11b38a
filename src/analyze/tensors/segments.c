#include "analyze/tensors/segments.h"

#include "analyze/model/model.h"

#include <stdlib.h>

struct segment {
    struct vp_range range;
    bool is_expandable;
};

static void insert(struct vp_ranges *segments, uint64_t start, uint64_t end, bool is_expandable)
{
    if (start >= end)
        return;
    struct segment *segment = vp_model_allocate(sizeof *segment);
    *segment = (struct segment){{.base = start, .size = end - start}, is_expandable};
    vp_ranges_insert(segments, &segment->range);
}

void vp_segments_add(struct vp_ranges *segments, struct vp_older_segment segment)
{
    vp_segments_remove(segments, segment.address, (uint64_t)segment.bytes);
    insert(segments, segment.address, segment.address + (uint64_t)segment.bytes,
           segment.is_expandable);
}

void vp_segments_remove(struct vp_ranges *segments, uint64_t address, uint64_t bytes)
{
    bytes = vp_min(bytes, UINT64_MAX - address);
    for (struct vp_range *range; bytes && (range = vp_ranges_overlap(segments, address, bytes));) {
        struct segment *segment = VP_CONTAINER(range, struct segment, range);
        vp_ranges_remove(segments, range);
        insert(segments, range->base, address, segment->is_expandable);
        insert(segments, address + bytes, range->base + range->size, segment->is_expandable);
        free(segment);
    }
}

void vp_segments_capture(const struct vp_ranges *segments, struct vp_moment_capture *capture)
{
    struct vp_range *range;
    for (uint64_t at = 0;
         at < UINT64_MAX && (range = vp_ranges_overlap(segments, at, UINT64_MAX - at));
         at = range->base + range->size)
        vp_capture_add_segment(
            capture,
            (struct vp_older_segment){range->base, (int64_t)range->size,
                                      VP_CONTAINER(range, struct segment, range)->is_expandable});
}
