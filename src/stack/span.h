#ifndef VP_STACK_SPAN_H
#define VP_STACK_SPAN_H

#include <stdbool.h>
#include <stdint.h>

#define VP_SMALLEST_PAGE ((uintptr_t)4096)

struct vp_host_range {
    uintptr_t start, end;
};

static inline bool vp_host_range_holds(struct vp_host_range span, uintptr_t address)
{
    return address >= span.start && address < span.end;
}

#endif
