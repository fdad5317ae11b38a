/* First fit over sorted holes. Small blocks have a space of their own, where they share pages. */
#include "sim/driver/memory.h"

#include <string.h>

#define SPACE_BYTES (UINT64_C(1) << 50)

struct hole {
    uint64_t base, end;
};

static struct space {
    struct hole *holes;
    size_t count, capacity;
} spaces[2];

static void insert(struct space *space, size_t index, struct hole hole)
{
    if (!space->holes || space->count == space->capacity) {
        space->capacity = 2 * space->capacity + 16;
        space->holes = sim_resize(space->holes, space->capacity * sizeof hole);
    }
    memmove(space->holes + index + 1, space->holes + index, (space->count++ - index) * sizeof hole);
    space->holes[index] = hole;
}

static void erase(struct space *space, size_t index)
{
    struct hole *hole = &space->holes[index];
    memmove(hole, hole + 1, (--space->count - index) * sizeof *hole);
}

static struct space *space_for(uint64_t size)
{
    int large = size > SIM_LARGEST_SMALL;
    uint64_t base = SIM_FIRST_ADDRESS + (large ? SPACE_BYTES : 0);
    if (!spaces[large].holes)
        insert(&spaces[large], 0, (struct hole){base, base + SPACE_BYTES});
    return &spaces[large];
}

uint64_t sim_addresses_take(uint64_t size, uint64_t alignment, uint64_t wanted)
{
    struct space *space = space_for(size);
    for (size_t i = 0; i < space->count; i++) {
        struct hole hole = space->holes[i];
        uint64_t base = wanted ? wanted : (hole.base + alignment - 1) & ~(alignment - 1);
        if (base < hole.base || base >= hole.end || size > hole.end - base || base % alignment)
            continue;
        if (base + size < hole.end)
            space->holes[i].base = base + size;
        else
            erase(space, i);
        if (hole.base < base)
            insert(space, i, (struct hole){hole.base, base});
        return base;
    }
    return wanted ? sim_addresses_take(size, alignment, 0) : 0;
}

void sim_addresses_give(uint64_t base, uint64_t size)
{
    struct space *space = space_for(size);
    size_t index = 0;
    for (size_t above = space->count; index < above;) {
        size_t middle = (index + above) / 2;
        if (space->holes[middle].base < base)
            index = middle + 1;
        else
            above = middle;
    }
    struct hole hole = {base, base + size};
    if (index < space->count && space->holes[index].base == hole.end) {
        hole.end = space->holes[index].end;
        erase(space, index);
    }
    if (index && space->holes[index - 1].end == base)
        space->holes[index - 1].end = hole.end;
    else
        insert(space, index, hole);
}
