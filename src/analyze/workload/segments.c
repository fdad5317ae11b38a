#include "analyze/workload/segments.h"

#include "analyze/model/model.h"

#include <stdlib.h>

static uint64_t end_of(const struct vp_older_segment *segment)
{
    return segment->address + (uint64_t)segment->bytes;
}

static bool is_range(uint64_t address, int64_t bytes)
{
    return bytes > 0 && address <= (uint64_t)(INT64_MAX - bytes);
}

static size_t first_to_end_after(const struct vp_segment_set *set, uint64_t address)
{
    size_t low = 0, high = set->count;
    while (low < high) {
        size_t middle = low + (high - low) / 2;
        if (end_of(&set->of[middle]) > address)
            high = middle;
        else
            low = middle + 1;
    }
    return low;
}

static void insert(struct vp_segment_set *set, size_t at, struct vp_older_segment segment)
{
    if (set->count == set->capacity) {
        set->capacity = 2 * set->capacity + 16;
        set->of = reallocarray(set->of, set->capacity, sizeof segment);
        if (!set->of)
            vp_model_out_of_memory();
    }
    memmove(&set->of[at + 1], &set->of[at], (set->count++ - at) * sizeof segment);
    set->of[at] = segment;
    set->bytes += segment.bytes;
}

static struct vp_older_segment take(struct vp_segment_set *set, size_t at)
{
    struct vp_older_segment segment = set->of[at];
    memmove(&set->of[at], &set->of[at + 1], (--set->count - at) * sizeof segment);
    set->bytes -= segment.bytes;
    return segment;
}

static struct vp_older_segment between(uint64_t address, uint64_t end, bool is_expandable)
{
    return (struct vp_older_segment){address, (int64_t)(end - address), is_expandable};
}

void vp_segment_set_remove(struct vp_segment_set *set, uint64_t address, int64_t bytes)
{
    if (!is_range(address, bytes))
        return;
    uint64_t end = address + (uint64_t)bytes;
    size_t at = first_to_end_after(set, address);
    while (at < set->count && set->of[at].address < end) {
        struct vp_older_segment old = take(set, at);
        if (old.address < address)
            insert(set, at++, between(old.address, address, old.is_expandable));
        if (end_of(&old) > end)
            insert(set, at, between(end, end_of(&old), old.is_expandable));
    }
}

void vp_segment_set_add(struct vp_segment_set *set, struct vp_older_segment segment)
{
    if (!is_range(segment.address, segment.bytes))
        return;
    vp_segment_set_remove(set, segment.address, segment.bytes);
    size_t at = first_to_end_after(set, segment.address);
    uint64_t address = segment.address, end = end_of(&segment);
    if (segment.is_expandable && at < set->count && set->of[at].is_expandable &&
        set->of[at].address == end)
        end += (uint64_t)take(set, at).bytes;
    if (segment.is_expandable && at && set->of[at - 1].is_expandable &&
        end_of(&set->of[at - 1]) == address)
        address = take(set, --at).address;
    insert(set, at, between(address, end, segment.is_expandable));
}

const struct vp_older_segment *vp_segment_set_find(const struct vp_segment_set *set,
                                                   uint64_t address, int64_t bytes)
{
    size_t at = first_to_end_after(set, address);
    if (at == set->count || set->of[at].address > address ||
        (uint64_t)bytes > end_of(&set->of[at]) - address)
        return NULL;
    return &set->of[at];
}

void vp_segment_set_free(struct vp_segment_set *set)
{
    free(set->of);
    *set = (struct vp_segment_set){0};
}
