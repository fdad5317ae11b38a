#define VRAMPOOL_BUILDING_LIBRARY
#include "runtime/service/sleep.h"

#include "runtime/alloc/quarantine.h"
#include "runtime/alloc/reclaim.h"
#include "runtime/pools/offload.h"
#include "runtime/service/host.h"
#include "runtime/sync/call_gate.h"
#include "runtime/sync/capture.h"
#include "runtime/sync/quiesce.h"
#include "runtime/track/driver_pools.h"

#include <vrampool.h>

/* Left to the program and its neighbours. */
#define HOST_MARGIN (64 * VP_MIB)

#define SIZE(bytes) vp_size_label(bytes).text

/* The C++ ABI's atexit, whose entries can be taken back. */
int __cxa_atexit(void (*function)(void *), void *argument, void *owner); /* NOLINT: libc's name */
void __cxa_finalize(void *owner);                                        /* NOLINT: likewise */

static atomic_bool turn, exit_has_begun;
static VP_THREAD_LOCAL bool has_turn;
static bool is_asleep;

static void take_turn(void)
{
    while (atomic_exchange(&turn, true))
        vp_clock_sleep(VP_MS);
    has_turn = true;
}

static int end_turn(int status)
{
    if (!is_asleep && !exit_has_begun)
        __cxa_finalize(&turn);
    has_turn = false;
    turn = false;
    return status;
}

static uint64_t devices_with_arenas(void)
{
    uint64_t devices = 0;
    VP_EACH_DEVICE (device, VP_ALL_DEVICES)
        devices |= vp_arena_serves(device) ? device->bit : 0;
    return devices;
}

static int say(struct vp_text *report, int status, const char *line)
{
    vp_text_add(report, "%s\n", line);
    return status;
}

static struct vp_gauges gauges_of(struct vp_device *device)
{
    vp_lock(&device->lock);
    struct vp_gauges gauges = device->account.gauges;
    vp_unlock(&device->lock);
    return gauges;
}

static bool has_exported_block(struct vp_device *device)
{
    bool found = false;
    vp_lock(&device->lock);
    for (struct vp_block *block = device->blocks.all; block && !found; block = block->next)
        found =
            block->is_suballocated && !VP_CONTAINER(block, struct vp_allocation, block)->reusable;
    vp_unlock(&device->lock);
    return found;
}

static int check_for_obstacles(struct vp_text *report)
{
    char path[256];
    if (vp_host_has_pinning_device(path, sizeof path)) {
        vp_text_add(report, "RDMA may hold the device's pages: the process has %s open\n", path);
        return VRAMPOOL_REFUSED;
    }
    uint64_t needed = 0, room = vp_excess(vp_host_room(), HOST_MARGIN + VP_BOUNCE_BYTES);
    VP_EACH_DEVICE (device, devices_with_arenas()) {
        needed += vp_offload_bytes(device->arena);
        if (has_exported_block(device))
            return say(report, VRAMPOOL_REFUSED,
                       "RDMA may hold the device's pages: a block was exported for another device");
    }
    if (needed <= room)
        return VRAMPOOL_OK;
    vp_text_add(report, "the host has too little memory: %s is needed, and it can spare %s\n",
                SIZE(needed), SIZE(room));
    return VRAMPOOL_NO_MEMORY;
}

static int explain(struct vp_device *device, enum vp_move move, struct vp_text *report)
{
    size_t free_bytes = 0, total;
    struct vp_size_label needed = vp_size_label(vp_offload_bytes(device->arena));
    vp_text_add(report, "device %d: ", device->facts.ordinal);
    if (move == VP_MOVE_LACKS_HOST_MEMORY)
        vp_text_add(report, "the host refused the memory for moving %s\n", needed.text);
    else if (move == VP_MOVE_LACKS_DEVICE_MEMORY &&
             vp_device_ask_memory(device, &free_bytes, &total))
        vp_text_add(report, "too little memory: %s is needed, and %s is free\n", needed.text,
                    SIZE(free_bytes));
    else
        vp_text_add(report, "a driver call failed while %s was being moved\n", needed.text);
    return move == VP_MOVE_FAILED ? VRAMPOOL_BUSY : VRAMPOOL_NO_MEMORY;
}

static int save_all(struct vp_text *report)
{
    VP_EACH_DEVICE (device, VP_ALL_DEVICES) {
        vp_quarantine_flush(device);
        vp_give_back_bytes(device, UINT64_MAX);
        while (device->arena && device->arena->batches)
            vp_pause();
        vp_driver_pools_trim(device);
    }
    int status = check_for_obstacles(report);
    VP_EACH_DEVICE (device, devices_with_arenas()) {
        if (status != VRAMPOOL_OK)
            break;
        /* Recycling one later would clear unmapped memory, and change which pages were saved. */
        bool is_settled = !device->pending_blocks && !device->arena->unready_blocks;
        enum vp_move move = is_settled ? vp_offload_save(device->arena) : VP_MOVE_FAILED;
        status = move == VP_MOVED ? status : explain(device, move, report);
    }
    return status;
}

static void tell_what_stayed(struct vp_device *device, struct vp_text *report)
{
    struct vp_gauges gauges = gauges_of(device);
    vp_lock(&device->lock);
    struct vp_untracked untracked = device->untracked;
    vp_unlock(&device->lock);
    vp_text_add(report, "device %d: moved %s to the host; %s stays that is not the pool's",
                device->facts.ordinal, SIZE(gauges.offloaded), SIZE(gauges.owned - gauges.cached));
    if (gauges.cached)
        vp_text_add(report, ", %s that the driver would not take back", SIZE(gauges.cached));
    if (untracked.bytes != VP_UNMEASURED && untracked.of_process)
        vp_text_add(report, ", and %s of contexts and code\n", SIZE(untracked.bytes));
    else
        vp_text_add(report, ", and so do contexts and code\n");
}

static int fall_asleep(int64_t timeout_ns, struct vp_text *report)
{
    int status = check_for_obstacles(report);
    if (status != VRAMPOOL_OK)
        return status;
    enum vp_quiet quiet =
        vp_captures ? VP_QUIET_CAPTURING : vp_quiesce(timeout_ns, &exit_has_begun);
    if (quiet == VP_QUIET_CAPTURING)
        return say(report, VRAMPOOL_BUSY, "a stream capture is under way");
    if (quiet == VP_QUIET_BUSY)
        return say(report, VRAMPOOL_BUSY, "running work did not end in time");
    if (quiet == VP_QUIET_BROKEN)
        return say(report, VRAMPOOL_REFUSED, "a context of the program's has failed");

    status = save_all(report);
    is_asleep = status == VRAMPOOL_OK;
    VP_EACH_DEVICE (device, devices_with_arenas())
        (is_asleep ? vp_offload_release : vp_offload_end)(device->arena);
    if (!is_asleep) {
        vp_call_gate_open();
        return say(report, status, "still awake, and nothing is lost");
    }
    VP_EACH_DEVICE (device, VP_ALL_DEVICES)
        tell_what_stayed(device, report);
    return status;
}

/* All devices or none, so that a wake that fails keeps no memory from others. */
static int wake_up(struct vp_text *report)
{
    enum vp_move move = VP_MOVED;
    struct vp_device *failed = NULL;
    VP_EACH_DEVICE (device, devices_with_arenas()) {
        if (!failed && (move = vp_offload_load(device->arena)) != VP_MOVED)
            failed = device;
    }
    if (failed) {
        VP_EACH_DEVICE (device, devices_with_arenas())
            vp_offload_release(device->arena);
        return say(report, explain(failed, move, report),
                   "still asleep, and nothing is lost; try again");
    }
    VP_EACH_DEVICE (device, devices_with_arenas()) {
        vp_text_add(report, "device %d: brought %s back\n", device->facts.ordinal,
                    SIZE(gauges_of(device).offloaded));
        vp_offload_end(device->arena);
    }
    is_asleep = false;
    vp_call_gate_open();
    return VRAMPOOL_OK;
}

/* The newest exit handler, so it runs before any of the program's, whose calls would wait for ever.
 */
static void wake_for_exit(void *unused)
{
    (void)unused;
    if (has_turn || !vp_process_is_original())
        return;
    char unread[1];
    struct vp_text report = vp_text_over(unread, sizeof unread);
    exit_has_begun = true;
    vp_hook_depth++;
    take_turn();
    if (is_asleep && wake_up(&report) != VRAMPOOL_OK) {
        vp_say("warning: the program exits asleep, and its device memory cannot be brought back");
        vp_call_gate_open();
    }
    vp_hook_depth--;
    end_turn(VRAMPOOL_OK);
}

int vp_sleep(int64_t timeout_ns, struct vp_text *report)
{
    if (!vp_call_gate_is_used())
        return say(report, VRAMPOOL_REFUSED,
                   "only the vmm pool can sleep; start the program with VRAMPOOL_POOL=vmm");
    if (!devices_with_arenas())
        return say(report, VRAMPOOL_REFUSED,
                   "only the vmm pool can sleep, and the devices have had to use the cache pool");
    take_turn();
    if (exit_has_begun || vp_exiting)
        return end_turn(say(report, VRAMPOOL_REFUSED, "the process is exiting"));
    if (is_asleep)
        return end_turn(say(report, VRAMPOOL_OK, "already asleep"));
    if (__cxa_atexit(wake_for_exit, NULL, &turn) != 0)
        return end_turn(say(report, VRAMPOOL_NO_MEMORY, "the host has too little memory"));
    return end_turn(fall_asleep(timeout_ns, report));
}

int vp_wake(struct vp_text *report)
{
    take_turn();
    if (is_asleep && exit_has_begun)
        return end_turn(say(report, VRAMPOOL_REFUSED, "the process is exiting"));
    return end_turn(is_asleep ? wake_up(report) : say(report, VRAMPOOL_OK, "already awake"));
}
