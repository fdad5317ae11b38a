#include "runtime/pools/handle_table.h"

#include "runtime/core/device.h"

static void book(void *self, int ordinal, const struct vp_change *change)
{
    (void)self;
    vp_device_book(vp_device_find(ordinal), change);
}

struct vp_lock vp_physical_lock = VP_LOCK_INIT(VP_RANK_HANDLES);
struct vp_handles vp_physical_handles = {.book = book, .now = vp_clock_now};
