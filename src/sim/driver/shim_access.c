/* Access to device memory for the Python shim, which computes what the empty kernels do not. It is
 * no driver call, so it needs no context, breaks no capture, and appears in no count or log. */
#include "sim/driver/memory.h"

static int transfer(uint64_t address, const void *host, uint64_t size, bool writes)
{
    sim_lock();
    int result = sim_driver_state() ? -1 : 0;
    /* A copy that is still queued would otherwise land after this access. */
    while (!result && sim_busy_streams)
        sim_work_wait(sim_busy_streams->last);
    struct sim_spot on_host = sim_host_spot(host);
    for (uint64_t step; !result && size; size -= step, address += step, on_host.at += step) {
        struct sim_region *region = sim_region_in(address, 1);
        if (!region) {
            result = -1;
            break;
        }
        struct sim_spot on_device = {NULL, address};
        if (region->memory)
            on_device = (struct sim_spot){&region->memory->store, address - region->range.base};
        step = SIM_MIN(size, sim_region_end(region) - address);
        sim_store_copy(writes ? on_device : on_host, writes ? on_host : on_device, step);
    }
    sim_unlock();
    return result;
}

SIM_EXPORT int vpsim_read(uint64_t address, void *out, uint64_t size)
{
    return transfer(address, out, size, false);
}

SIM_EXPORT int vpsim_write(uint64_t address, const void *bytes, uint64_t size)
{
    return transfer(address, bytes, size, true);
}
