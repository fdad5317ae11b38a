#include "analyze/plan/puzzle.h"

#include <stdlib.h>

/* Empty buffers take no part, so they open no section. */
static struct vp_plan_span *spans_by_buffer(const struct vp_workload *workload, uint64_t alignment,
                                            uint32_t *section_count)
{
    struct vp_plan_span *spans = vp_plan_array(workload->buffer_count, sizeof *spans);
    uint32_t sections = 0;
    bool growing = false;
    for (uint32_t at = 0; at < workload->step_count; at++) {
        const struct vp_step *step = &workload->steps[at];
        uint64_t size = vp_aligned(workload->buffers[step->buffer].size, alignment);
        if (!size)
            continue;
        sections += !step->frees && !growing;
        growing = !step->frees;
        if (step->frees)
            spans[step->buffer].end = sections;
        else
            spans[step->buffer] = (struct vp_plan_span){size, sections - 1, VP_NEVER};
    }
    for (uint32_t at = 0; at < workload->buffer_count; at++) {
        if (spans[at].end == VP_NEVER)
            spans[at].end = sections;
    }
    *section_count = sections;
    return spans;
}

static void number_pieces(const struct vp_workload *workload, struct vp_puzzle *puzzle)
{
    const struct vp_buffer *buffers = workload->buffers;
    for (uint32_t at = 0; at < workload->buffer_count; at++) {
        uint32_t *piece = &puzzle->piece_of[buffers[at].canonical];
        puzzle->piece_of[at] = VP_NO_PIECE;
        if (buffers[at].size && *piece == VP_NO_PIECE)
            *piece = puzzle->piece_count++;
    }
    for (uint32_t at = 0; at < workload->buffer_count; at++)
        puzzle->piece_of[at] = puzzle->piece_of[buffers[at].canonical];
}

static void add_span(struct vp_puzzle *puzzle, struct vp_piece *piece, struct vp_plan_span span)
{
    if (!piece->span_count)
        piece->hull = span;
    piece->hull.size = vp_max(piece->hull.size, span.size);
    piece->hull.end = span.end > piece->hull.end ? span.end : piece->hull.end;
    puzzle->spans[piece->first_span + piece->span_count++] = span;
}

struct vp_puzzle vp_puzzle_make(const struct vp_workload *workload, uint64_t alignment)
{
    uint32_t count = workload->buffer_count;
    struct vp_puzzle puzzle = {.piece_of = vp_plan_array(count, sizeof *puzzle.piece_of)};
    struct vp_plan_span *spans = spans_by_buffer(workload, alignment, &puzzle.section_count);
    number_pieces(workload, &puzzle);

    puzzle.pieces = vp_plan_array(puzzle.piece_count, sizeof *puzzle.pieces);
    for (uint32_t at = 0; at < count; at++) {
        if (spans[at].size)
            puzzle.pieces[puzzle.piece_of[at]].span_count++;
    }
    for (uint32_t at = 0; at < puzzle.piece_count; at++) {
        puzzle.pieces[at].first_span = puzzle.span_count;
        puzzle.span_count += puzzle.pieces[at].span_count;
        puzzle.pieces[at].span_count = 0;
    }
    puzzle.spans = vp_plan_array(puzzle.span_count, sizeof *puzzle.spans);
    for (uint32_t at = 0; at < count; at++) {
        if (spans[at].size)
            add_span(&puzzle, &puzzle.pieces[puzzle.piece_of[at]], spans[at]);
    }
    free(spans);
    return puzzle;
}

void vp_puzzle_free(struct vp_puzzle *puzzle)
{
    free(puzzle->pieces);
    free(puzzle->spans);
    free(puzzle->piece_of);
}

uint64_t vp_puzzle_height(const struct vp_puzzle *puzzle, const uint64_t *offsets)
{
    uint64_t height = 0;
    for (uint32_t at = 0; at < puzzle->piece_count; at++)
        height = vp_max(height, offsets[at] + puzzle->pieces[at].hull.size);
    return height;
}
