#include "analyze/plan/problem.h"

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

static void number_buffers(const struct vp_workload *workload, struct vp_plan_problem *problem)
{
    const struct vp_buffer *sources = workload->buffers;
    for (uint32_t at = 0; at < workload->buffer_count; at++) {
        uint32_t *buffer = &problem->index_of[sources[at].canonical];
        problem->index_of[at] = VP_NO_PLAN_BUFFER;
        if (sources[at].size && *buffer == VP_NO_PLAN_BUFFER)
            *buffer = problem->buffer_count++;
    }
    for (uint32_t at = 0; at < workload->buffer_count; at++)
        problem->index_of[at] = problem->index_of[sources[at].canonical];
}

static void add_span(struct vp_plan_problem *problem, struct vp_plan_buffer *buffer,
                     struct vp_plan_span span)
{
    if (!buffer->span_count)
        buffer->hull = span;
    buffer->hull.size = vp_max(buffer->hull.size, span.size);
    buffer->hull.end = span.end > buffer->hull.end ? span.end : buffer->hull.end;
    problem->spans[buffer->first_span + buffer->span_count++] = span;
}

struct vp_plan_problem vp_plan_problem_make(const struct vp_workload *workload, uint64_t alignment)
{
    uint32_t count = workload->buffer_count;
    struct vp_plan_problem problem = {.index_of = vp_plan_array(count, sizeof *problem.index_of)};
    struct vp_plan_span *spans = spans_by_buffer(workload, alignment, &problem.section_count);
    number_buffers(workload, &problem);

    problem.buffers = vp_plan_array(problem.buffer_count, sizeof *problem.buffers);
    for (uint32_t at = 0; at < count; at++) {
        if (spans[at].size)
            problem.buffers[problem.index_of[at]].span_count++;
    }
    for (uint32_t at = 0; at < problem.buffer_count; at++) {
        problem.buffers[at].first_span = problem.span_count;
        problem.span_count += problem.buffers[at].span_count;
        problem.buffers[at].span_count = 0;
    }
    problem.spans = vp_plan_array(problem.span_count, sizeof *problem.spans);
    for (uint32_t at = 0; at < count; at++) {
        if (spans[at].size)
            add_span(&problem, &problem.buffers[problem.index_of[at]], spans[at]);
    }
    free(spans);
    return problem;
}

void vp_plan_problem_free(struct vp_plan_problem *problem)
{
    free(problem->buffers);
    free(problem->spans);
    free(problem->index_of);
}

uint64_t vp_plan_problem_height(const struct vp_plan_problem *problem, const uint64_t *offsets)
{
    uint64_t height = 0;
    for (uint32_t at = 0; at < problem->buffer_count; at++)
        height = vp_max(height, offsets[at] + problem->buffers[at].hull.size);
    return height;
}
