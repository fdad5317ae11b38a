#define VRAMPOOL_BUILDING_LIBRARY
#include "runtime/sleep.h"

#include <vrampool.h>

int vp_sleep(int64_t patience_ns, struct vp_text *report)
{
    (void)patience_ns;
    vp_text_add(report, "only the vmm pool can sleep; start the program with VRAMPOOL_POOL=vmm\n");
    return VRAMPOOL_REFUSED;
}

int vp_wake(struct vp_text *report)
{
    vp_text_add(report, "already awake\n");
    return VRAMPOOL_OK;
}
