#include "analyze/plan/partial.h"

#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

struct vp_partial vp_partial_make(const struct vp_plan_problem *problem)
{
    struct vp_partial partial = {
        problem, vp_plan_array(problem->buffer_count, sizeof *partial.buffers),
        vp_plan_array(problem->section_count, sizeof *partial.sections),
        .by_least = vp_plan_array(problem->buffer_count, sizeof *partial.by_least)};
    vp_partial_clear(&partial);
    return partial;
}

void vp_partial_free(struct vp_partial *partial)
{
    free(partial->buffers);
    free(partial->sections);
    free(partial->by_least);
    free(partial->trail);
}

void vp_partial_clear(struct vp_partial *partial)
{
    for (uint32_t at = 0; at < partial->problem->buffer_count; at++) {
        partial->buffers[at] = (struct vp_partial_buffer){0};
        partial->by_least[at] = at;
    }
    partial->trail_length = partial->stale_begin = 0;
    partial->stale_end = partial->problem->section_count;
}

static const struct vp_plan_span *hull_of(const struct vp_partial *partial, uint32_t buffer)
{
    return &partial->problem->buffers[buffer].hull;
}

static void make_stale(struct vp_partial *partial, uint32_t buffer)
{
    partial->stale_begin = MIN(partial->stale_begin, hull_of(partial, buffer)->begin);
    partial->stale_end = MAX(partial->stale_end, hull_of(partial, buffer)->end);
}

/* Records the buffer's state on the trail, and returns it to be changed. */
static struct vp_partial_buffer *change(struct vp_partial *partial, uint32_t buffer)
{
    partial->trail = vp_model_grow(partial->trail, partial->trail_length, &partial->trail_capacity,
                                   sizeof *partial->trail);
    partial->trail[partial->trail_length++] =
        (struct vp_partial_change){buffer, partial->buffers[buffer]};
    make_stale(partial, buffer);
    return &partial->buffers[buffer];
}

void vp_partial_undo(struct vp_partial *partial, size_t trail_length)
{
    while (partial->trail_length > trail_length) {
        const struct vp_partial_change *last = &partial->trail[--partial->trail_length];
        partial->buffers[last->buffer] = last->before;
        make_stale(partial, last->buffer);
    }
}

/* An insertion sort, since few buffers have moved since the last. */
static void sort_by_least(struct vp_partial *partial)
{
    const struct vp_partial_buffer *buffers = partial->buffers;
    uint32_t *order = partial->by_least;
    for (uint32_t from = 1; from < partial->problem->buffer_count; from++) {
        uint32_t buffer = order[from], to = from;
        for (; to && buffers[order[to - 1]].least < buffers[buffer].least; to--)
            order[to] = order[to - 1];
        order[to] = buffer;
        partial->work += 1 + from - to;
    }
}

/* In each section, the buffers that cannot start below some offset must fit above it. Going through
 * the buffers from the highest down checks that for every offset that matters. */
uint32_t vp_partial_infer(struct vp_partial *partial, uint64_t capacity)
{
    struct vp_partial_section *sections = partial->sections;
    uint32_t first = partial->stale_begin, last = partial->stale_end;
    if (first >= last)
        return VP_NO_SECTION;
    sort_by_least(partial);
    memset(sections + first, 0, (last - first) * sizeof *sections);
    for (uint32_t at = 0; at < partial->problem->buffer_count; at++) {
        const struct vp_partial_buffer buffer = partial->buffers[partial->by_least[at]];
        const struct vp_plan_span hull = *hull_of(partial, partial->by_least[at]);
        uint32_t begin = MAX(hull.begin, first), end = MIN(hull.end, last);
        if (buffer.is_placed || begin >= end)
            continue;
        partial->work += end - begin;
        for (uint32_t section = begin; section < end; section++) {
            sections[section].floor = buffer.least;
            sections[section].load += hull.size;
            if (buffer.least + sections[section].load > capacity)
                return section;
        }
    }
    partial->stale_begin = VP_NO_SECTION;
    partial->stale_end = 0;
    return VP_NO_SECTION;
}

static bool is_unplaced_neighbour(const struct vp_partial *partial, uint32_t other, uint32_t buffer)
{
    const struct vp_plan_span *a = hull_of(partial, other), *b = hull_of(partial, buffer);
    return a->begin < b->end && b->begin < a->end && other != buffer &&
           !partial->buffers[other].is_placed;
}

void vp_partial_fix(struct vp_partial *partial, uint32_t buffer, uint64_t offset)
{
    struct vp_partial_buffer *placed = change(partial, buffer);
    placed->least = offset;
    placed->is_placed = true;
}

void vp_partial_place(struct vp_partial *partial, uint32_t buffer, const uint32_t *ranks)
{
    const struct vp_plan_span *hull = hull_of(partial, buffer);
    uint64_t top = partial->buffers[buffer].least + hull->size;
    change(partial, buffer)->is_placed = true;
    for (uint32_t other = 0; other < partial->problem->buffer_count; other++) {
        if (!is_unplaced_neighbour(partial, other, buffer) || top <= partial->buffers[other].ground)
            continue;
        struct vp_partial_buffer *above = change(partial, other);
        above->ground = top;
        if (top < above->least)
            continue;
        above->least = top;
        above->needs_support = ranks && ranks[other] < ranks[buffer] &&
                               hull_of(partial, other)->begin == hull->begin &&
                               hull_of(partial, other)->end == hull->end;
    }
}

bool vp_partial_lift(struct vp_partial *partial, uint32_t buffer)
{
    uint64_t lowest_bottom = UINT64_MAX, lowest_top = UINT64_MAX;
    for (uint32_t other = 0; other < partial->problem->buffer_count; other++) {
        if (!is_unplaced_neighbour(partial, other, buffer))
            continue;
        uint64_t least = partial->buffers[other].least;
        lowest_bottom = vp_min(lowest_bottom, least);
        lowest_top = vp_min(lowest_top, least + hull_of(partial, other)->size);
    }
    /* Dominance: nothing else can reach the space on its ground, so it could move down there. */
    if (partial->buffers[buffer].ground + hull_of(partial, buffer)->size <= lowest_bottom)
        return false;
    struct vp_partial_buffer *lifted = change(partial, buffer);
    lifted->least = lowest_top;
    lifted->needs_support = true;
    return true;
}
