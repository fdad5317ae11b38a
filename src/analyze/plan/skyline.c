#include "analyze/plan/placers.h"
#include "analyze/plan/waiting.h"

#include <stdlib.h>

#define WALL UINT64_MAX

/* A level run of sections. It is kept at the index of its first, and its neighbours differ from it
 * in height. */
struct ledge {
    uint64_t height;
    uint32_t previous, end;
};

struct vp_skyline {
    const struct vp_plan_problem *problem;
    struct vp_waiting *waiting;
    struct ledge *ledges; /* with a wall after the last, which also stands before the first */
};

struct vp_skyline *vp_skyline_make(const struct vp_plan_problem *problem)
{
    struct vp_skyline *skyline = vp_model_allocate(sizeof *skyline);
    *skyline = (struct vp_skyline){problem, vp_waiting_make(problem),
                                   vp_plan_array(problem->section_count, sizeof(struct ledge))};
    return skyline;
}

static void link_ledges(struct ledge *ledges, uint32_t first, uint32_t second)
{
    ledges[first].end = second;
    ledges[second].previous = first;
}

static void split(struct ledge *ledges, uint32_t ledge, uint32_t section)
{
    if (section == ledge || section == ledges[ledge].end)
        return;
    ledges[section].height = ledges[ledge].height;
    link_ledges(ledges, section, ledges[ledge].end);
    link_ledges(ledges, ledge, section);
}

/* Returns the ledge that it is then part of. */
static uint32_t raise_to(struct ledge *ledges, uint32_t ledge, uint64_t height)
{
    uint32_t before = ledges[ledge].previous, after = ledges[ledge].end;
    ledges[ledge].height = height;
    if (ledges[after].height == height)
        link_ledges(ledges, ledge, ledges[after].end);
    if (ledges[before].height != height)
        return ledge;
    link_ledges(ledges, before, ledges[ledge].end);
    return before;
}

/* What a valley gets depends on nothing outside it, so any will do as well as the lowest. */
static uint32_t nearest_valley(const struct ledge *ledges, uint32_t ledge)
{
    while (ledges[ledges[ledge].previous].height < ledges[ledge].height)
        ledge = ledges[ledge].previous;
    while (ledges[ledges[ledge].end].height < ledges[ledge].height)
        ledge = ledges[ledge].end;
    return ledge;
}

bool vp_place_on_skyline(struct vp_skyline *skyline, const uint32_t *order, int64_t deadline,
                         uint64_t *offsets)
{
    const struct vp_plan_problem *problem = skyline->problem;
    struct ledge *ledges = skyline->ledges;
    uint32_t wall = problem->section_count, ledge = 0;
    ledges[0] = (struct ledge){0, wall, wall};
    ledges[wall].height = WALL;
    vp_waiting_fill(skyline->waiting, order);

    for (uint32_t turn = 0, left = problem->buffer_count; left; turn++) {
        if (vp_is_late(deadline, turn))
            return false;
        ledge = nearest_valley(ledges, ledge);
        struct ledge valley = ledges[ledge];
        uint32_t buffer = vp_waiting_take(skyline->waiting, ledge, valley.end);
        if (buffer == VP_NO_PLAN_BUFFER) {
            ledge = raise_to(ledges, ledge,
                             vp_min(ledges[valley.previous].height, ledges[valley.end].height));
            continue;
        }
        const struct vp_plan_span *hull = &problem->buffers[buffer].hull;
        split(ledges, ledge, hull->end);
        split(ledges, ledge, hull->begin);
        ledge = raise_to(ledges, hull->begin, valley.height + hull->size);
        offsets[buffer] = valley.height;
        left--;
    }
    return true;
}

void vp_skyline_free(struct vp_skyline *skyline)
{
    vp_waiting_free(skyline->waiting);
    free(skyline->ledges);
    free(skyline);
}
