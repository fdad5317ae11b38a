#include "analyze/plan/placers.h"

#include <stdlib.h>
#include <string.h>

/* A span that has been placed. */
struct block {
    uint64_t bottom, top;
    uint32_t begin, end;
};

struct arena {
    struct block *blocks; /* by rising bottom */
    uint32_t count;
};

static bool any_lives_with(const struct vp_plan_span *spans, uint32_t count,
                           const struct block *block)
{
    for (const struct vp_plan_span *span = spans; span < spans + count; span++) {
        if (span->begin < block->end && block->begin < span->end)
            return true;
    }
    return false;
}

static uint64_t find_gap(const struct arena *arena, const struct vp_plan_buffer *buffer,
                         const struct vp_plan_span *spans, enum vp_gap choice)
{
    const struct vp_plan_span hull = buffer->hull;
    uint64_t floor = 0, best = VP_NO_OFFSET, best_room = UINT64_MAX;
    for (const struct block *block = arena->blocks; block < arena->blocks + arena->count; block++) {
        if ((block->end <= hull.begin) | (hull.end <= block->begin))
            continue;
        if (buffer->span_count > 1 && !any_lives_with(spans, buffer->span_count, block))
            continue;
        if (block->bottom >= floor + hull.size && block->bottom - floor < best_room) {
            best = floor;
            best_room = block->bottom - floor;
            if (choice == VP_LOWEST_GAP || best_room == hull.size)
                break;
        }
        floor = vp_max(floor, block->top);
    }
    return best == VP_NO_OFFSET ? floor : best;
}

static void insert(struct arena *arena, uint64_t offset, const struct vp_plan_span *span)
{
    uint32_t low = 0;
    for (uint32_t high = arena->count; low < high;) {
        uint32_t middle = (low + high) / 2;
        if (arena->blocks[middle].bottom <= offset)
            low = middle + 1;
        else
            high = middle;
    }
    struct block *block = &arena->blocks[low];
    memmove(block + 1, block, (arena->count++ - low) * sizeof *block);
    *block = (struct block){offset, offset + span->size, span->begin, span->end};
}

bool vp_place_in_gaps(const struct vp_plan_problem *problem, const uint32_t *order,
                      enum vp_gap choice, int64_t deadline, uint64_t *offsets)
{
    struct arena arena = {vp_plan_array(problem->span_count, sizeof *arena.blocks), 0};
    uint32_t at = 0;
    for (; at < problem->buffer_count && !vp_is_late(deadline, at); at++) {
        const struct vp_plan_buffer *buffer = &problem->buffers[order[at]];
        const struct vp_plan_span *spans = vp_plan_buffer_spans(problem, order[at]);
        offsets[order[at]] = find_gap(&arena, buffer, spans, choice);
        for (const struct vp_plan_span *span = spans; span < spans + buffer->span_count; span++)
            insert(&arena, offsets[order[at]], span);
    }
    free(arena.blocks);
    return at == problem->buffer_count;
}
